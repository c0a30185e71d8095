"""The sweep: a search for each variant, with enough trials under way to keep compilers and GPU busy."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tuner.results.freshness import source_hash
from tuner.results.records import Record
from tuner.sweep.trials import Trials
from variants import Config, Variant
from variants.cards import HOPPER
from variants.errors import option

if TYPE_CHECKING:
    from tuner.search import Outcome, Storage
    from tuner.search.lookahead import Step

# A variant goes on to so many trials if it is within so many times of the fastest.
STAGES = ((12, math.inf), (48, 8.0), (200, 1.5))
QUEUED = 3  # compiled trials, which keep a card busy
POLL_S = 0.2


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


class _VariantSweep:
    """One variant's search."""

    def __init__(
        self, variant: Variant, trials: Trials, plan: Plan, storage: "Storage", first: Sequence[Config]
    ) -> None:
        from tuner.search import Search
        from tuner.search.lookahead import Lookahead

        self.variant, self.budget = variant, 0
        self.space = trials.space(variant)
        self.records = {r.config: r for r in trials.known(variant) if self.space.allows(r.config)}
        problem, default = trials.problem, self.space.default() or Config()
        # An edited kernel gets a study of its own.
        code_hash = source_hash(variant, problem, default, HOPPER)
        subject = f"{problem.layer} B={problem.batch} {problem.precision.name}"
        self.search = Search(
            self.space,
            name=f"{subject} {variant.name} {code_hash} {trials.origin}",
            sampler=plan.sampler,
            seed=plan.seed,
            storage=storage,
            known=(_outcome(record, trials) for record in self.records.values()),
            first=[*first, default],
        )
        self.lookahead = Lookahead(self.search, 1, card_may_wait=bool(plan.trials and not plan.seconds))

    @property
    def is_done(self) -> bool:
        return len(self.records) >= self.budget

    def best_us(self) -> float | None:
        return min(filter(None, [record.time_us for record in list(self.records.values())]), default=None)

    def progress(self, latest: Record | None = None) -> Progress:
        budget = self.budget if self.space.is_sampled else min(self.budget, len(self.space.candidates))
        done = len(self.records)
        return Progress(self.variant.name, done, max(budget, done), self.best_us(), latest)


Running = dict[Future[Any], tuple[_VariantSweep, "Step"]]


def run_sweep(
    variants: Sequence[Variant],
    trials: Trials,
    plan: Plan,
    first: Mapping[Variant, Sequence[Config]],
    on_progress: Callable[[Progress], None],
    opening: Mapping[Variant, int] | None = None,
) -> list[Record]:
    """Returns every trial that counts, earlier ones included. Each variant starts from its `first`.

    The `opening` gives the most promising variants so many trials before the others have any.
    """
    from tuner.search import open_storage

    deadline = time.monotonic() + (plan.seconds or math.inf)
    storage = open_storage(plan.storage)
    with ExitStack() as searches:
        sweeps: list[_VariantSweep] = []
        running: Running = {}  # compilations go on from one stage into the next
        for variant in variants:
            sweeps.append(_VariantSweep(variant, trials, plan, storage, first.get(variant, ())))
            searches.enter_context(sweeps[-1].search)
        if opening:
            for sweep in sweeps:
                sweep.budget = min(opening.get(sweep.variant, 0), plan.stages[-1][0])
            _run_stage(sweeps, running, trials, deadline, on_progress)
        for budget, margin in plan.stages:
            fastest = min(filter(None, [sweep.best_us() for sweep in sweeps]), default=math.inf)
            for sweep in sweeps:
                if (sweep.best_us() or math.inf) <= margin * fastest:
                    sweep.budget = budget
                on_progress(sweep.progress())
            _run_stage(sweeps, running, trials, deadline, on_progress)
            _import_shared_trials(sweeps, trials)
    return [record for sweep in sweeps for record in sweep.records.values()]


def _run_stage(
    sweeps: list[_VariantSweep],
    running: Running,
    trials: Trials,
    deadline: float,
    on_progress: Callable[[Progress], None],
) -> None:
    asking, unfinished = list(sweeps), [sweep for sweep in sweeps if not sweep.is_done]
    for sweep in unfinished if trials.cards else ():
        sweep.lookahead.pending = trials.depth // len(unfinished)
    while True:
        has_time = time.monotonic() < deadline
        may_ask = has_time and asking and len(running) < trials.depth
        wants_more = has_time and (asking or any(not sweep.is_done for sweep, _ in running.values()))
        goes_on = wants_more or any(step.is_trial for _, step in running.values())
        # Finished trials first, so that the next suggestion uses their times.
        for future in wait(running, None if goes_on and not may_ask else 0, FIRST_COMPLETED).done:
            (sweep, ended), record = running.pop(future), future.result()
            if ended.is_trial:
                sweep.records[ended.config] = record
                sweep.search.tell(_outcome(record, trials))
                on_progress(sweep.progress(record))
            else:
                sweep.lookahead.compiled(ended.config, is_sound=record)
            asking += [each for each in unfinished if each.lookahead.is_on and each not in asking]
            may_ask = has_time and asking
        if may_ask:
            sweep = asking.pop(0)
            queued = sum(each.is_compiled for _, each in running.values())
            if step := sweep.lookahead.step(sweep.budget, queued >= QUEUED * trials.cards):
                what = sweep.variant, step.config
                started = trials.start(*what, sweep.best_us) if step.is_trial else trials.compile(*what)
                running[started] = sweep, step
                asking.append(sweep)
        elif not goes_on:
            # If another worker's heartbeat expires, its trials become ours.
            asking = [sweep for sweep in sweeps if has_time and sweep.search.awaits_others()]
            if not asking:
                return
            time.sleep(POLL_S)


def _import_shared_trials(sweeps: list[_VariantSweep], trials: Trials) -> None:
    for sweep in sweeps:
        for outcome in sweep.search.outcomes():
            if outcome.config not in sweep.records:
                record = Record.from_json(outcome.details, f"A trial in {option('storage')}")
                sweep.records[outcome.config] = record
                trials.adopt(record)


def _outcome(record: Record, trials: Trials) -> "Outcome":
    from tuner.search import Outcome

    return Outcome(record.config, trials.cost_of(record), record.to_json())
