"""The sweep: a search for each variant, with enough trials under way to keep compilers and GPU busy."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tuner.results.freshness import source_hash
from tuner.results.records import Record
from tuner.sweep.trials import Trials
from variants import Config, Variant
from variants.cards import HOPPER

if TYPE_CHECKING:
    from tuner.search import Outcome, Storage

# A variant goes on to so many trials if it is within so many times of the fastest.
STAGES = ((12, math.inf), (48, 8.0), (200, 1.5))
PATIENCE_S = 0.2


@dataclass(frozen=True)
class Plan:
    """How to search. A budget counts distinct legal configurations, those of earlier runs included."""

    trials: int | None = None  # for each variant; by default, more for the faster ones
    seconds: float | None = None
    seed: int = 0
    sampler: str = "model"
    storage: str | None = None
    cold: bool = False  # whether to ignore the winners of other sweeps

    @property
    def stages(self) -> Sequence[tuple[int, float]]:
        if self.trials:
            return [(self.trials, math.inf)]
        return [*STAGES, (10**9, STAGES[-1][1])] if self.seconds else STAGES


@dataclass(frozen=True)
class Progress:
    variant: str
    done: int
    budget: int
    best_us: float | None
    latest: Record | None


class _Lane:
    """One variant's search."""

    def __init__(
        self, variant: Variant, trials: Trials, plan: Plan, storage: "Storage", first: Sequence[Config]
    ) -> None:
        from tuner.search import Search

        self.variant, self.budget = variant, 0
        self.space = trials.space(variant)
        self.records = {r.config: r for r in trials.known(variant) if self.space.allows(r.config)}
        problem, default = trials.problem, self.space.default() or Config()
        # An edited kernel gets a study of its own.
        edition = source_hash(variant, problem, default, HOPPER)
        subject = f"{problem.layer} B={problem.batch} {problem.precision.name}"
        self.search = Search(
            self.space,
            name=f"{subject} {variant.name} {edition} {trials.origin}",
            sampler=plan.sampler,
            seed=plan.seed,
            storage=storage,
            known=map(_outcome, self.records.values()),
            first=[*first, default],
        )

    def best_us(self) -> float | None:
        return min(filter(None, [record.time_us for record in list(self.records.values())]), default=None)

    def progress(self, latest: Record | None = None) -> Progress:
        budget = self.budget if self.space.is_sampled else min(self.budget, len(self.space.candidates))
        done = len(self.records)
        return Progress(self.variant.name, done, max(budget, done), self.best_us(), latest)


def run_sweep(
    variants: Sequence[Variant],
    trials: Trials,
    plan: Plan,
    first: Mapping[Variant, Sequence[Config]],
    on_progress: Callable[[Progress], None],
) -> list[Record]:
    """Returns every trial that counts, earlier ones included. Each variant starts from its `first`."""
    from tuner.search import open_storage

    deadline = time.monotonic() + (plan.seconds or math.inf)
    storage = open_storage(plan.storage)
    with ExitStack() as searches:
        lanes = []
        for variant in variants:
            lanes.append(_Lane(variant, trials, plan, storage, first.get(variant, ())))
            searches.enter_context(lanes[-1].search)
        for budget, margin in plan.stages:
            fastest = min(filter(None, [lane.best_us() for lane in lanes]), default=math.inf)
            for lane in lanes:
                if (lane.best_us() or math.inf) <= margin * fastest:
                    lane.budget = budget
                on_progress(lane.progress())
            _run_stage(lanes, trials, deadline, on_progress)
            _adopt_others(lanes, trials)
    return [record for lane in lanes for record in lane.records.values()]


def _run_stage(
    lanes: list[_Lane], trials: Trials, deadline: float, on_progress: Callable[[Progress], None]
) -> None:
    under_way: dict[Future[Record], _Lane] = {}
    asking = list(lanes)
    while True:
        has_time = time.monotonic() < deadline
        may_ask = has_time and asking and len(under_way) < trials.depth
        # Answers first: the next proposal is the better for them.
        for future in wait(under_way, timeout=0 if may_ask else None, return_when=FIRST_COMPLETED).done:
            lane, record = under_way.pop(future), future.result()
            lane.records[record.config] = record
            lane.search.tell(_outcome(record))
            on_progress(lane.progress(record))
        if may_ask:
            lane = asking.pop(0)
            if (config := lane.search.ask(lane.budget)) is not None:
                under_way[trials.start(lane.variant, config, lane.best_us)] = lane
                asking.append(lane)
        elif not under_way and not (has_time and asking):
            # Another worker may yet die and leave its trials to us.
            asking = [lane for lane in lanes if has_time and lane.search.awaits_others()]
            if not asking:
                return
            time.sleep(PATIENCE_S)


def _adopt_others(lanes: list[_Lane], trials: Trials) -> None:
    for lane in lanes:
        for outcome in lane.search.outcomes():
            if outcome.config not in lane.records:
                record = Record.from_json(outcome.details, "A trial in --storage")
                lane.records[outcome.config] = record
                trials.adopt(record)


def _outcome(record: Record) -> "Outcome":
    from tuner.search import Outcome

    return Outcome(record.config, record.time_us, record.to_json())
