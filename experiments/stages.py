"""What the records say of a whole network: where its time goes at each stage, and how it trained."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tuner import Record
from tuner.results import kinds
from tuner.results.freshness import Freshness
from tuner.timing.ceilings import Ceilings

STAGES = {
    "cpu": "NumPy on the CPU.",
    "naive": "Naive kernels, with a launch for each function.",
    "tuned": "The tuned winner for each function.",
    "graph": "The same kernels as one CUDA graph, with the data resident on the card.",
    "fused": "Neighbouring functions fused into fewer kernels, in a CUDA graph.",
    "whole": "The whole network, or its whole step, in one kernel.",
    "persistent": "The whole epoch in one launch.",
}


@dataclass(frozen=True)
class Part:
    """A function of one layer, such as `conv1` or `fc1.calc_grads`, or several that are fused."""

    name: str
    covers: tuple[str, ...]  # the unfused parts whose work it does
    variant: str
    time_us: float  # timed alone


@dataclass(frozen=True)
class Stage:
    record: Record
    stale: bool

    @property
    def name(self) -> str:
        return self.record.variant

    @property
    def time_us(self) -> float:
        """The time of a batch or a training step, with its input already in place."""
        return self.record.time_us or 0.0

    @property
    def parts(self) -> list[Part]:
        return [
            Part(p["name"], tuple(p["covers"]), p["variant"], p["time_us"])
            for p in self.record.details_as(kinds.Stage)["parts"]
        ]

    @property
    def gaps_us(self) -> float:
        """The time that the parts do not account for, which is the pauses between launches."""
        return max(0.0, self.time_us - sum(part.time_us for part in self.parts))

    @property
    def queueing_us(self) -> float | None:
        """How long the host takes to make the launches, at a stage that has no graph."""
        return self.record.details_as(kinds.Stage).get("queueing_us")

    @property
    def waits_for_the_host(self) -> bool:
        """Whether its launches take the host longer than its kernels take the card."""
        return (self.queueing_us or 0) > sum(part.time_us for part in self.parts)

    @property
    def host_to_host_us(self) -> float | None:
        """The time from raw pixels in host memory to results in host memory, copies included."""
        return self.record.details_as(kinds.Stage).get("host_to_host_us")


@dataclass(frozen=True)
class Profile:
    """The stages of one workload, in the order in which they are built, timed in one run."""

    workload: str  # lenet5, lenet86, simple-cnn.step or mlp.step
    batch: int
    precision: str
    gpu: str
    stages: Sequence[Stage]
    peer: Record | None
    floor_us: float | None

    @property
    def best(self) -> Stage:
        return min(self.stages, key=lambda stage: (stage.stale, stage.time_us))


def profiles(records: Sequence[Record], freshness: Freshness) -> Iterator[Profile]:
    """Yields the last profile of each workload, batch, precision and card."""
    last_runs = {(r.workload, r.batch, r.precision, r.gpu): r.run for r in records if r.kind == "stage"}
    ceilings = {r.gpu: Ceilings(**r.details) for r in records if r.kind == "ceilings"}
    for (workload, batch, precision, gpu), run in sorted(last_runs.items()):
        of_run = [record for record in records if record.run == run]
        stages = [Stage(r, not freshness.is_fresh(r)) for r in of_run if r.kind == "stage"]
        peer = next((record for record in of_run if record.kind == "peer"), None)
        work, limits = stages[0].record.details, ceilings.get(gpu)
        floor_us = limits.floor_of(work["flops"], work["bytes"], precision) if limits else None
        yield Profile(workload, batch, precision, gpu, stages, peer, floor_us)


def trainings(records: Sequence[Record]) -> list[Record]:
    """Returns the last training of each network, stage and card."""
    return list({(r.workload, r.variant, r.gpu): r for r in records if r.kind == "training"}.values())
