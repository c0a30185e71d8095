"""A network with its weights, ready to classify at one stage on one backend; and what its layers cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from experiments.networks import clock
from experiments.networks.backend import GRAPH_STAGES, Backend
from experiments.networks.catalogue import Network
from experiments.networks.executors import Executor, KernelExecutor, NumpyExecutor
from experiments.networks.kernels import Kernel
from experiments.networks.lowering import inference_schedule
from experiments.networks.parameters import Weights, to_buffers
from tuner.timing import graphs

CPU_BATCH = 100  # NumPy gains nothing from more


@dataclass(frozen=True)
class LayerCost:
    """For one batch. The emulator has no times."""

    part: str
    kernel: Kernel | None
    op_us: float | None = None
    layer_us: float | None = None


@dataclass(frozen=True)
class Runner:
    backend: Backend
    network: Network
    weights: Weights
    stage: str
    precision: str = "fp32"

    @property
    def is_emulated(self) -> bool:
        return self.backend.is_emulator and self.stage != "cpu"

    @property
    def default_batch(self) -> int:
        return CPU_BATCH if self.stage == "cpu" else self.network.batches[0]

    def build(self, batch: int, side: int | None = None) -> tuple[Callable[[], Executor], list[Kernel]]:
        """A factory of executors, and the kernels that they run."""
        schedule = inference_schedule(self.network, self.stage, batch, self.precision, side)
        kernels = self.backend.kernels(schedule, self.stage)
        # Random pixels until real ones come, because a card can run faster on zeros.
        pixels = np.random.default_rng(0).integers(
            256, size=schedule.calls[0].problem.tensors["x"].shape, dtype=np.uint8
        )
        given = {**to_buffers(self.network, self.weights), "pixels": pixels}
        return self.backend.executors(schedule, kernels, given), kernels

    def costs(
        self, make: Callable[[], Executor], used: Executor, kernels: Sequence[Kernel], batches: int
    ) -> list[LayerCost]:
        """`used` is an executor that has run `batches` batches."""
        calls, gpu = used.schedule.calls, self.backend.gpu
        if isinstance(used, NumpyExecutor):  # where nothing is copied, so the two times are one
            times_us = [spent_us / batches for spent_us in used.spent_us]
            return [LayerCost(call.part, None, us, us) for call, us in zip(calls, times_us, strict=True)]
        if not gpu or not isinstance(used, KernelExecutor):
            return [LayerCost(kernel.call.part, kernel) for kernel in kernels]
        if any(kernel.binary.source.host for kernel in kernels):
            return [LayerCost(k.call.part, k, *_own_times(used, index)) for index, k in enumerate(kernels)]
        _, executors = clock.cold_replay(gpu, make, True, calls[1].problem.bytes_moved)
        return [
            LayerCost(kernel.call.part, kernel, op_us, clock.layer_time(gpu, used, index))
            for index, (kernel, op_us) in enumerate(zip(kernels, clock.op_times(gpu, executors), strict=True))
        ]

    def time_us(self, make: Callable[[], Executor], kernels: Sequence[Kernel]) -> float:
        """Times what `build` returned, from the network's input to its output."""
        with self.backend.reserved():
            if not kernels or not (gpu := self.backend.gpu):
                executor = make()
                executor.call(0)
                return graphs.by_host_clock(lambda: executor.step(first_call=1)).time_us
            bytes_of_run = kernels[1].call.problem.bytes_moved
            replay, _kept_alive = clock.cold_replay(gpu, make, self.stage in GRAPH_STAGES, bytes_of_run)
            return graphs.side_by_side(gpu, [replay])[0].time_us


def _own_times(executor: KernelExecutor, index: int) -> tuple[float | None, float | None]:
    """Op Time and Layer Time. A graph cannot hold host code, so our layers around it go untimed."""
    executor.call(index)  # two layers may share one process
    times = executor.programs[index].module.own_times()
    return times.get("op_time_us"), times.get("layer_time_us")
