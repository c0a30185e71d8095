"""Where a network runs: NumPy, the emulator or a GPU."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from experiments.networks.catalogue import Network
from experiments.networks.executors import Executor, KernelExecutor, NumpyExecutor
from experiments.networks.kernels import Kernel, build_kernels, refuse_unused
from experiments.networks.lowering import inference_schedule, stages_of, training_schedule
from experiments.networks.schedule import Schedule
from tuner import Judge, Store
from tuner.devices.base import Device
from tuner.devices.cuda import open_gpu
from tuner.devices.cuda.card import Card, cards
from tuner.devices.emulator import Emulator
from tuner.devices.program import Program
from tuner.timing import graphs
from tuner.verdict import Rejected
from variants import UserError, Variant
from variants.errors import option, suggestion
from variants.model.operation import Array

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

CPU = "CPU"
GRAPH_STAGES = ("graph", "fused", "whole", "persistent")


@dataclass(frozen=True)
class Backend:
    """Open one with `opened`."""

    store: Store
    judge: Judge | None = None
    variants: Sequence[Variant] = ()  # they replace our kernels wherever they apply

    @property
    def card(self) -> Card | None:
        return self.judge.card if self.judge else None

    @cached_property
    def gpu(self) -> "Gpu | None":
        """Opens the card on first use. Let the judge finish first: the card may allow only one context."""
        if not self.judge or not self.card:
            return None
        self.judge.release_card()
        return open_gpu(self.card)

    @cached_property
    def device(self) -> Device:
        return self.gpu or Emulator()

    @property
    def name(self) -> str:
        return self.judge.name if self.judge else CPU

    @property
    def is_emulator(self) -> bool:
        return bool(self.judge and not self.card)

    def stage_for(
        self, network: Network, stage: str | None, training: bool, unfused: bool = False, batch: int = 1
    ) -> str:
        """Returns the stage that was asked for, or the fastest that can run here."""
        lower = training_schedule if training else inference_schedule
        stages = stages_of(network, training)
        if not stage and self.judge:
            schedules = {s: lower(network, s, batch, "fp32") for s in stages[2:]}
            if unfused or self.variants:  # the first that has the variants' operations
                ops = {variant.op for variant in self.variants}
                stage = next((s for s, each in schedules.items() if ops <= each.operations), "tuned")
            else:
                stage = next(s for s in reversed(schedules) if schedules[s].has_kernels_on(self.judge.arch))
        stage = stage or "cpu"
        if stage not in stages:
            job = "training" if training else "inference"
            raise UserError(f"{network.name} has no stage {stage!r} for {job}. {suggestion(stage, stages)}")
        if stage == "cpu" and self.variants:
            raise UserError(
                f"NumPy cannot run a {option('variant')}. Use a GPU, or {option('device', 'emulator')}."
            )
        if stage == "cpu":
            return stage
        if not self.judge:
            raise UserError(
                f"The stage {stage} runs kernels, which NumPy cannot. "
                f"Use a GPU, or {option('device', 'emulator')}."
            )
        if training and not lower(network, stage, batch, "fp32").has_kernels_on(self.judge.arch):
            raise UserError(
                f"At batch {batch:,}, a step in one kernel needs more multiprocessors or shared memory than "
                f"the {self.name} has. Use {option('stage', 'fused')}."
            )
        return stage

    def refuse_unused(self, *schedules: Schedule) -> None:
        if self.judge:
            refuse_unused(self.variants, [call for s in schedules for call in s.calls], self.judge.arch)

    def kernels(
        self, schedule: Schedule, stage: str, variants: Sequence[Variant] | None = None
    ) -> list[Kernel]:
        if stage == "cpu" or not self.judge:
            return []
        given = self.variants if variants is None else variants
        return build_kernels(self.judge, schedule, stage, self.store.read(), given)

    def executors(
        self, schedule: Schedule, kernels: Sequence[Kernel], given: Mapping[str, Array], steps: int = 1
    ) -> Callable[[], Executor]:
        """Returns a function that makes executors of this schedule. With no kernels, they are NumPy's."""
        if not kernels:
            return partial(NumpyExecutor, schedule, given, steps)
        programs = cache(lambda: [Program(self.device, kernel.binary) for kernel in kernels])
        return lambda: KernelExecutor(self.device, schedule, programs(), given, steps)

    def runner(self, executor: Executor, stage: str) -> Callable[[], object]:
        """Returns a function that runs all the executor's steps, as one graph at the stages that have one."""

        def launch_each() -> None:
            for step in range(executor.steps):
                executor.step(step)

        if not self.gpu or stage not in GRAPH_STAGES:
            return launch_each
        return graphs.capture(lambda _: launch_each(), 1).launch

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Reserves the card while kernels run here. Compile first, since the judge needs the card as well."""
        try:
            with self.card.reserved() if self.card else nullcontext():
                yield
        except MemoryError:
            raise UserError(
                f"The network does not fit the memory of the {self.name}. Use a smaller {option('batch')}."
            ) from None
        except Rejected as rejected:
            raise UserError(f"A kernel failed in the network: {rejected}") from None


@contextmanager
def opened(
    store: Store, device: str | None = None, needs_kernels: bool = False, variants: Sequence[Variant] = ()
) -> Iterator[Backend]:
    """Opens the GPU by default. Without one it yields NumPy or, if kernels are asked for, the emulator."""
    if device not in (None, "cpu", "cuda", "emulator"):
        raise UserError(f"Unknown device {device!r}. Choose from cuda, emulator, cpu.")
    if device == "cpu" or (device is None and not needs_kernels and not variants and not cards()):
        yield Backend(store, None, variants)
        return
    with Judge(device) as judge:
        yield Backend(store, judge, variants)
