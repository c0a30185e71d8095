"""What a profile times: a batch of inference, or a step of training, on random pixels and fresh weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from experiments.networks import clock
from experiments.networks.backend import GRAPH_STAGES, Backend
from experiments.networks.catalogue import Network
from experiments.networks.executors import Executor, NumpyExecutor
from experiments.networks.kernels import comparable
from experiments.networks.lowering import inference_schedule, stages_of, training_schedule
from experiments.networks.parameters import initial_weights, to_buffers, weight_sizes
from experiments.networks.pytorch import TorchNetwork
from experiments.networks.schedule import Schedule
from experiments.networks.training import TrainingOptions, steps_at_once
from experiments.peers import replayer, torch_graph
from tuner.timing import graphs
from variants import Problem, UserError
from variants.cards import HOPPER, Architecture
from variants.errors import option
from variants.model.operation import Array
from variants.model.precision import DTYPES, PRECISIONS

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu


@dataclass(frozen=True)
class PeerRun:
    """PyTorch's entry."""

    replay: graphs.Replay
    description: str
    rel_error: float | None = None
    details: dict[str, Any] = field(default_factory=dict)


class Workload(ABC):
    name: str
    stages: Sequence[str]
    first_call: int  # those before it are not timed
    tolerance: float

    def __init__(self, network: Network, batch: int, steps: int, precision: str) -> None:
        self.network, self.batch, self.steps, self.precision = network, batch, steps, precision
        generator = np.random.default_rng(0)
        self.weights = initial_weights(network, generator)
        self.given: dict[str, Array] = {
            **to_buffers(network, self.weights),
            "pixels": generator.integers(256, size=(steps, batch, *network.image), dtype=np.uint8),
            "labels": generator.integers(10, size=(steps, batch), dtype=np.uint8),
            "key": generator.integers(2**32, size=steps, dtype=np.uint32),
        }
        self.flops = sum(
            call.problem.flops
            for call in self.schedule("cpu").calls
            if call.problem.operation.terms(call.problem.shape) > 1
        )
        elements = self.given["pixels"][0].size + sum(values.size for values in self.weights.values())
        self.least_bytes = elements * DTYPES[PRECISIONS[precision].default_dtype].itemsize

    @abstractmethod
    def schedule(self, stage: str, precision: str | None = None) -> Schedule: ...

    @abstractmethod
    def error_of(self, executor: Executor) -> float:
        """Returns the error against NumPy in float64, in relative norm, after the executor's first run."""

    @abstractmethod
    def replay(
        self, backend: Backend, make: Callable[[], Executor], stage: str
    ) -> tuple[graphs.Replay, list[Executor]]: ...

    @abstractmethod
    def in_pytorch(self, torch: Any, gpu: "Gpu") -> PeerRun: ...

    def host_to_host(self, backend: Backend, executor: Executor, stage: str) -> dict[str, Any]:
        return {}

    def steps_of(self, schedule: Schedule) -> int:
        return self.steps * self.batch // schedule.batch

    def stages_on(self, arch: Architecture) -> list[str]:
        return [s for s in self.stages if s != "whole" or self.schedule(s).has_kernels_on(arch)]

    def problems(self) -> list[Problem]:
        """Returns all that its stages with tuned kernels call, which is what `sweep --net` tunes."""
        calls = [call for stage in self.stages_on(HOPPER)[2:] for call in self.schedule(stage).calls]
        return list(map(comparable, dict.fromkeys(call.problem for call in calls)))

    @cached_property
    def _reference(self) -> NumpyExecutor:
        executor = NumpyExecutor(self.schedule("cpu", "fp64"), self.given, self.steps)
        for step in range(self.steps):
            executor.step(step)
        return executor

    def _torch_parts(self, torch: Any) -> tuple[TorchNetwork, Callable[[Array], Any], str]:
        """Returns the network, a function from pixels to its input on the card, and a description."""
        dtype = getattr(torch, PRECISIONS[self.precision].default_dtype)
        scale, shift = self.network.affine
        description = (
            f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}, TF32 off, CUDA graph"
        )
        peer = TorchNetwork(torch, self.network, self.weights, dtype)
        return peer, lambda pixels: torch.from_numpy(pixels).cuda().to(dtype) * scale + shift, description


def _relative(got: Array, expected: Array) -> float:
    return float(np.linalg.norm(got.ravel() - expected) / np.linalg.norm(expected))


class InferenceWorkload(Workload):
    """From the network's input, already on the card, to its probabilities."""

    first_call = 1

    def __init__(self, network: Network, batch: int, precision: str) -> None:
        super().__init__(network, batch, 1, precision)
        self.name, self.stages = network.name, stages_of(network, False)
        self._output = network.layers[-1].name
        self.tolerance = PRECISIONS[precision].tolerance

    def schedule(self, stage: str, precision: str | None = None) -> Schedule:
        return inference_schedule(self.network, stage, self.batch, precision or self.precision)

    def error_of(self, executor: Executor) -> float:
        return _relative(executor.read(self._output), self._reference.read(self._output))

    def replay(
        self, backend: Backend, make: Callable[[], Executor], stage: str
    ) -> tuple[graphs.Replay, list[Executor]]:
        assert backend.gpu
        replay, executors = clock.cold_replay(backend.gpu, make, stage in GRAPH_STAGES, self.least_bytes)
        executors[-1].write(self._output, np.zeros(1))  # so that only the timed replay can pass the check
        return replay, executors

    def host_to_host(self, backend: Backend, executor: Executor, stage: str) -> dict[str, Any]:
        run = backend.runner(executor, stage)

        def round_trip() -> None:
            executor.write("pixels", self.given["pixels"])
            run()
            executor.read(self._output)

        return {"host_to_host_us": round(graphs.by_host_clock(round_trip).time_us, 1)}

    def in_pytorch(self, torch: Any, gpu: "Gpu") -> PeerRun:
        peer, upload, description = self._torch_parts(torch)
        pixels = self.given["pixels"][0]
        x, outputs = upload(pixels), []
        peer.classify(x)  # cuDNN chooses its algorithms now
        once = torch_graph(torch, lambda: outputs.append(peer.classify(x)))
        once.replay()
        runs, copies = graphs.rotation(gpu, self.least_bytes, graphs.time_once(gpu, once.replay))
        peers = [(self._torch_parts(torch)[0], x.clone()) for _ in range(copies)]
        graph = torch_graph(
            torch, lambda: [peers[i % copies][0].classify(peers[i % copies][1]) for i in range(runs)]
        )

        def round_trip() -> Any:
            x.copy_(upload(pixels))
            once.replay()
            return outputs[0].cpu()

        error = _relative(round_trip().numpy(), self._reference.read(self._output))
        details = {"host_to_host_us": round(graphs.by_host_clock(round_trip).time_us, 1)}
        return PeerRun(graphs.Replay(replayer(graph, peers), runs), description, error, details)


class TrainingWorkload(Workload):
    """From raw pixels on the card to updated weights. The weights stay in L2, as they do in real training."""

    first_call = 0
    tolerance = 1e-3  # rounding may tip a ReLU or a maximum the other way, and the steps build on each other

    def __init__(self, network: Network, batch: int | None, precision: str) -> None:
        if precision != "fp32":
            raise UserError(f"{network.name} is trained in fp32 only. Leave out {option('precision')}.")
        batch = TrainingOptions(batch=batch).recipe(network).batch
        super().__init__(network, batch, steps_at_once("graph", batch), precision)
        self.name, self.stages = f"{network.name}.step", stages_of(network, True)

    def schedule(self, stage: str, precision: str | None = None) -> Schedule:
        batch = self.steps if stage == "persistent" else self.batch
        return training_schedule(self.network, stage, batch, precision or self.precision)

    def error_of(self, executor: Executor) -> float:
        names = ("errors", *weight_sizes(self.network))
        return max(_relative(executor.read(name), self._reference.read(name)) for name in names)

    def replay(
        self, backend: Backend, make: Callable[[], Executor], stage: str
    ) -> tuple[graphs.Replay, list[Executor]]:
        executor = make()
        return graphs.Replay(backend.runner(executor, stage), self.steps), [executor]

    def in_pytorch(self, torch: Any, gpu: "Gpu") -> PeerRun:
        """PyTorch gets its inputs already normalised, and does not work out the error."""
        peer, upload, description = self._torch_parts(torch)
        x, labels = upload(self.given["pixels"]), torch.from_numpy(self.given["labels"]).cuda().long()
        data = list(zip(x, labels, torch.nn.functional.one_hot(labels, 10).to(x.dtype), strict=True))

        def take_steps(count: int) -> None:
            for batch in data[:count]:
                peer.step(*batch)

        take_steps(3)  # cuDNN chooses its algorithms now
        graph = torch_graph(torch, lambda: take_steps(self.steps))
        return PeerRun(graphs.Replay(replayer(graph, (peer, data)), self.steps), description)


def workloads_of(network: Network, batch: int | None = None, precision: str = "fp32") -> list[Workload]:
    """Returns what the network's lab measures: a step of training, or inference at each of its batches."""
    if network.lab_trains:
        return [TrainingWorkload(network, batch, precision)]
    return [InferenceWorkload(network, size, precision) for size in ([batch] if batch else network.batches)]
