"""Where a network runs: NumPy, the emulator or a GPU."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from experiments.networks.catalogue import Network
from experiments.networks.kernels import Kernel, build_kernels
from experiments.networks.lowering import check_stage, stages_of
from experiments.networks.machines import Cpu, Kernels, Machine
from experiments.networks.schedule import Schedule
from tuner import Judge, Store
from tuner.devices.base import Device
from tuner.devices.cuda.card import cards
from tuner.devices.emulator import Emulator
from tuner.devices.program import Program
from tuner.verdict import Rejected
from variants import UserError, Variant
from variants.operation import Array

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

CPU = "CPU"
GRAPH_STAGES = ("graph", "fused", "whole", "persistent")


@dataclass(frozen=True)
class Backend:
    """Open one with `opened`."""

    store: Store
    judge: Judge | None = None
    device: Device | None = None
    gpu: "Gpu | None" = None  # the same as `device`, where that is one

    @property
    def name(self) -> str:
        return self.judge.name if self.judge else CPU

    @property
    def is_emulator(self) -> bool:
        return bool(self.device and not self.gpu)

    def stage_for(self, network: Network, stage: str | None, training: bool, unfused: bool = False) -> str:
        """The stage that was asked for, or the fastest that can run here."""
        if not stage:
            return "cpu" if not self.device else "tuned" if unfused else stages_of(network, training)[-1]
        check_stage(network, stage, training)
        if stage != "cpu" and not self.device:
            raise UserError(
                f"The stage {stage} runs kernels, which NumPy cannot. Use a GPU, or --device emulator."
            )
        return stage

    def kernels(self, schedule: Schedule, stage: str, variant: Variant | None = None) -> list[Kernel]:
        if stage == "cpu" or not self.judge:
            return []
        return build_kernels(self.judge, schedule, stage, self.store.read(), variant)

    def machines(
        self, schedule: Schedule, kernels: Sequence[Kernel], given: Mapping[str, Array], steps: int = 1
    ) -> Callable[[], Machine]:
        """A maker of machines for this schedule. With no kernels, they are NumPy's."""
        if not kernels or not self.device:
            return partial(Cpu, schedule, given, steps)
        programs = [Program(self.device, kernel.binary) for kernel in kernels]
        return partial(Kernels, self.device, schedule, programs, given, steps)

    def runner(self, machine: Machine, stage: str, first_call: int = 0) -> Callable[[], None]:
        """Runs all the machine's steps: as one graph, at the stages that have one."""

        def launch_each() -> None:
            for step in range(machine.steps):
                machine.step(step, first_call)

        if not self.gpu or stage not in GRAPH_STAGES:
            return launch_each
        from tuner.timing.graphs import capture

        return capture(self.gpu, lambda _: launch_each(), 1).launch

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """While kernels run here. Compile first: the judge needs the card as well."""
        try:
            with self.gpu.card.reserved() if self.gpu else ExitStack():
                yield
        except MemoryError:
            raise UserError(
                f"The network does not fit the memory of the {self.name}. Use a smaller --batch."
            ) from None
        except Rejected as rejected:
            raise UserError(f"A kernel failed in the network: {rejected}") from None


@contextmanager
def opened(store: Store, device: str | None = None, needs_kernels: bool = False) -> Iterator[Backend]:
    """By default the GPU. Without one it is NumPy or, if kernels are asked for, the emulator."""
    if device not in (None, "cpu", "cuda", "emulator"):
        raise UserError(f"Unknown device {device!r}. Choose from cuda, emulator, cpu.")
    if device == "cpu" or (device is None and not needs_kernels and not cards()):
        yield Backend(store)
        return
    with Judge(device) as judge:
        if judge.card:
            from tuner.devices.cuda.device import Gpu

            gpu = Gpu(judge.card)
            yield Backend(store, judge, gpu, gpu)
        else:
            yield Backend(store, judge, Emulator())
