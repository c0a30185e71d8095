"""`sweep` and `bench`, from the layer's name to its standings."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path

from experiments.layers import catalogue_order
from experiments.peers import peers_for
from experiments.predicting import Predicted, rank_validated
from experiments.recorded import recorded, recorded_on
from experiments.winners import (
    applicable_variants,
    reasons_against,
    required_variants,
    starting_points,
    variant_choice,
)
from tuner import Judge, Plan, Record, Standings, Status, Store
from tuner.judge import EMULATOR
from tuner.results.freshness import Freshness
from tuner.results.standings import by_energy, ranked, standings_of
from tuner.sweep.finals import run_final
from tuner.sweep.recorder import Recorder
from tuner.sweep.schedule import Progress, run_sweep
from tuner.sweep.trials import LiveTrials, RecordedTrials, fresh_trials
from variants import Config, Problem, UserError, Variant, render
from variants.errors import option
from variants.model.described import Described

FINALISTS, NEAR_WINNER_FINALISTS = 2, 6
NEAR = 1.1
EMULATED_TRIALS, EMULATED_OWN_TRIALS = 2, 12  # with nothing to time, a search has little to gain


@dataclass(frozen=True)
class Result:
    standings: Standings
    is_recorded: bool = False  # the times were not measured by this command
    asked: Sequence[str] = ()  # the variants that the command was about
    skipped: dict[str, str] = field(default_factory=dict)  # variants that do not apply, and why
    predicted: Sequence[Predicted] = ()  # where nothing could be timed
    least_energy: Record | None = None  # of a sweep for energy

    @cached_property
    def predicted_us(self) -> dict[tuple[str, Config], float]:
        """The predicted times, by variant's name and configuration."""
        return {(each.variant.name, each.config): each.time_us for each in self.predicted if each.prediction}


def tune(
    judge: Judge,
    store: Store,
    problem: Problem,
    variants: Sequence[Variant] = (),
    plan: Plan | None = None,
    on_progress: Callable[[Progress], None] = lambda _: None,
    on_wait: Callable[[], None] = lambda: None,
    only: bool = False,
) -> Result:
    """Sweeps the variants; by default every built-in one that applies. Run it again, and it resumes.

    The others take part in the final, unless `only` is set.
    """
    plan, recorder = plan or Plan(), Recorder(judge, store)
    chosen = _chosen(judge, problem, variants, only)
    asked, skipped = [v.name for v in chosen], {} if variants else reasons_against(problem, judge.arch)
    own = store.read()  # now, so that a damaged folder is refused before any work
    with ExitStack() as locks:
        # A shared storage divides the trials. Without one, wait for the same sweep in another process.
        for name in sorted(variant.name for variant in chosen if not plan.storage):
            lock = store.exclusively(f"{problem.layer} {problem.batch} {name} {judge.name}", on_wait)
            locks.enter_context(lock)
        if not judge.card:
            result = _tune_without_gpu(recorder, problem, chosen, plan, on_progress)
            return _narrowed(replace(result, asked=asked, skipped=skipped), only)
        assert recorder.ceilings  # measured before the first trial, which is compared with them
        first, opening = (
            ({}, None) if plan.cold else starting_points(chosen, problem, judge.name, judge.arch, own)
        )
        run_sweep(chosen, LiveTrials(recorder, problem), plan, first, on_progress, opening)
        standings = _final(recorder, problem, chosen, again=False, only=only)
        last = standings.winner.record.run if standings.winner and judge.for_energy else None
        frugal = by_energy([record for record in store.read(["final"]) if record.run == last])
        return _narrowed(
            Result(standings, False, asked, skipped, least_energy=next(iter(frugal), None)), only
        )


def bench(
    judge: Judge, store: Store, problem: Problem, variants: Sequence[Variant] = (), only: bool = False
) -> Result:
    """Times each variant's winner again, beside the peers. Without a GPU, shows the last such run."""
    recorder = Recorder(judge, store)
    chosen = _chosen(judge, problem, variants, only)
    asked = [variant.name for variant in chosen]
    if judge.card:
        assert recorder.ceilings
        return _narrowed(Result(_final(recorder, problem, chosen, again=True, only=only), asked=asked), only)
    own_variants = [variant for variant in chosen if not variant.is_built_in]
    run_sweep(own_variants, LiveTrials(recorder, problem), Plan(trials=1), {}, lambda _: None)
    own, freshness = store.read(), Freshness(*chosen)
    if gpu := _card_that_timed(own, problem):
        return _narrowed(Result(standings_of(own, problem, gpu, freshness), True, asked), only)
    shipped = recorded_on(problem.layer)
    gpu = _card_that_timed(shipped, problem)
    if not gpu and not own_variants:
        raise UserError(f"There is no GPU to time {problem}, and no recording of it. `check` needs neither.")
    # As on a card, a file with host code of its own is taken as it is, whatever a sweep has tried.
    as_they_are = {variant.name for variant in chosen if variant.has_own_host_code}
    own = [r for r in own if r.kind != "prediction" and not (r.variant in as_they_are and r.config)]
    result = _with_predictions(store, [*shipped, *own], problem, gpu or EMULATOR, chosen, bool(gpu))
    return _narrowed(result, only)


def swept_problems(store: Store) -> list[Problem]:
    """Returns the problems that the user has times for or, if there are none, those that ship."""
    timed = store.read(["final"]) or recorded("final")
    problems = {(r.layer, r.batch, r.precision): r for r in timed}.values()
    runnable = (r.problem for r in problems if not isinstance(r.problem.operation, Described))
    return sorted(runnable, key=catalogue_order)


def write_trials(path: Path, result: Result) -> None:
    """A T4 file holds one space, so with several variants each gets its name put before the file's."""
    from tuner.search import Outcome, write_t4

    for row in result.standings.rows:
        if row.variant and row.record.variant in result.asked:
            trials = [] if row.stale else row.trials
            name = row.record.variant.replace("/", "-")
            target = path.with_name(f"{name}-{path.name}") if len(result.asked) > 1 else path
            write_t4(target, [Outcome(record.config, record.time_us, record.to_json()) for record in trials])


def _narrowed(result: Result, only: bool) -> Result:
    if not only:
        return result
    rows = [row for row in result.standings.rows if row.record.variant in result.asked]
    standings = replace(result.standings, rows=rows)
    if not standings.winner:  # so nothing of a recorded card is left to compare with
        gpu = rows[0].record.gpu if rows else standings.gpu
        alone = Standings(standings.problem, gpu, rows, (), None, None)
        return replace(result, standings=alone, is_recorded=False)
    return replace(result, standings=standings)


def _chosen(judge: Judge, problem: Problem, variants: Sequence[Variant], only: bool) -> list[Variant]:
    if only and not variants:
        raise UserError(
            f"{option('only', True)} keeps the variants that you name. Give at least one {option('variant')}."
        )
    if judge.card:
        judge.admit(problem)
    for one, other in combinations(dict.fromkeys(variants), 2):
        if one.name == other.name:
            raise UserError(
                f"{one.shown_path} and {other.shown_path} have the same name. Rename one of them."
            )
    for variant in variants:
        render(variant, problem, arch=judge.arch)  # raises if it does not apply, or its header is at fault
    return list(dict.fromkeys(variants)) or required_variants(problem, judge.arch)


def _final(
    recorder: Recorder, problem: Problem, chosen: Sequence[Variant], again: bool, only: bool
) -> Standings:
    """Every variant takes part, swept now or not, so that each row can be compared with every other."""
    judge, freshness = recorder.judge, Freshness(*chosen)
    own = recorder.store.read()
    before = standings_of(own, problem, judge.name, freshness)
    earlier = [row.variant for row in before.rows if row.variant and row.time_us]
    others = [] if only else [*applicable_variants(problem, judge.arch), *earlier]
    candidates = {variant.name: variant for variant in (*others, *chosen)}
    trials = {variant: fresh_trials(own, problem, judge.name, variant) for variant in candidates.values()}
    fastest = min((r.time_us for records in trials.values() for r in records if r.time_us), default=0)
    finalists: dict[Variant, list[Config]] = {}
    for variant, records in trials.items():
        best, row = ranked(records), before.row(variant.name)
        best = (judge.for_energy and by_energy(best)) or best
        if again and variant.has_own_host_code:
            configs = [Config()]  # the file as it is
        elif again and row and row.time_us:
            configs = [row.record.config]
        elif records:
            count = NEAR_WINNER_FINALISTS if best and (best[0].time_us or 0) <= NEAR * fastest else FINALISTS
            configs = [record.config for record in best[:count]]
        else:
            configs = [variant_choice(variant, problem, judge.arch, own).config]
        finalists[variant] = list(map(variant.in_order, configs))
    run_final(recorder, problem, finalists, peers_for(problem), again or judge.for_energy)
    return standings_of(recorder.store.read(), problem, judge.name, freshness)


def _tune_without_gpu(
    recorder: Recorder,
    problem: Problem,
    chosen: Sequence[Variant],
    plan: Plan,
    on_progress: Callable[[Progress], None],
) -> Result:
    """Searches what was recorded, and validates its winners here. The rest is only validated."""
    on_layer = recorded_on(problem.layer)
    gpu, freshness = _card_that_timed(on_layer, problem), Freshness(*chosen)
    live = LiveTrials(recorder, problem)
    playback = RecordedTrials(on_layer, problem, gpu or EMULATOR, [v for v in chosen if v.is_built_in])
    found = run_sweep(playback.variants, playback, plan, {}, on_progress)
    unrecorded = [variant for variant in chosen if variant not in playback.variants]
    budget = EMULATED_TRIALS if all(v.is_built_in for v in unrecorded) else EMULATED_OWN_TRIALS
    run_sweep(unrecorded, live, replace(plan, trials=plan.trials or budget), {}, on_progress)

    # The recorded final counts for the configurations that this search has reached.
    reached, searched = {(r.variant, r.config) for r in found}, {v.name for v in playback.variants}
    shipped = [
        r
        for r in on_layer
        if r.variant not in searched or (r.kind == "final" and (r.variant, r.config) in reached)
    ]
    standings = standings_of([*found, *shipped], problem, gpu or EMULATOR, freshness)
    winners = [row for row in standings.rows if row.record.variant in searched]
    failures = _validate_here(live, [(r.variant, r.record.config) for r in winners if r.variant])
    here = [record for record in recorder.store.read() if record.gpu == EMULATOR]
    records = [*found, *shipped, *(replace(failure, gpu=standings.gpu) for failure in failures), *here]
    return _with_predictions(recorder.store, records, problem, standings.gpu, chosen, bool(gpu))


def _with_predictions(
    store: Store, records: Sequence[Record], problem: Problem, gpu: str, chosen: Sequence[Variant],
    is_recorded: bool,
) -> Result:  # fmt: skip
    """Predicts what nothing could time. Each such row then shows its best predicted configuration."""
    freshness, asked = Freshness(*chosen), [variant.name for variant in chosen]
    predicted = rank_validated(store, standings_of(records, problem, gpu, freshness), asked)
    standings = standings_of([*records, *store.read(["prediction"])], problem, gpu, freshness)
    return Result(standings, is_recorded, asked, predicted=predicted)


def _validate_here(live: LiveTrials, winners: Sequence[tuple[Variant, Config]]) -> list[Record]:
    """Checks the winners on the emulator, and returns the failures."""
    done = {(r.variant, r.config): r for variant, _ in winners for r in live.known(variant)}
    waiting = [live.start(v, config, lambda: None) for v, config in winners if (v.name, config) not in done]
    done |= {(record.variant, record.config): record for record in (future.result() for future in waiting)}
    records = [done[variant.name, config] for variant, config in winners]
    return [record for record in records if record.status is not Status.OK]


def _card_that_timed(records: Sequence[Record], problem: Problem) -> str | None:
    """Returns the card that timed the most variants, and then the most configurations."""
    timed: dict[str, list[str]] = {}
    for record in records:
        if record.kind in ("trial", "final") and record.time_us and record.is_about(problem):
            timed.setdefault(record.gpu, []).append(record.variant)
    return max(timed, key=lambda gpu: (len(set(timed[gpu])), len(timed[gpu])), default=None)
