"""`profile --counters`: hardware counters for each rung's winner."""

from collections.abc import Sequence

from experiments.recorded import recorded
from experiments.winners import applicable_variants, variant_choice
from tuner import Judge, Record, Status, Store
from tuner.counters import NoCounters, read_counters
from tuner.results.freshness import Freshness
from tuner.results.standings import standings_of
from tuner.sweep.recorder import Recorder
from variants import Problem, Variant, render


def profile_counters(
    judge: Judge, store: Store, problem: Problem, only: Variant | None = None
) -> list[Record] | str:
    """Returns the counters, or why there are none. Without a GPU they are the user's or the recorded ones."""
    own = store.read()
    if not judge.card:
        found = last_counters(own, problem) or last_counters(recorded("counters"), problem)
        found = [record for record in found if not only or record.variant == only.name]
        return found or f"No counters of {problem} are recorded."
    swept = [
        row.variant
        for row in standings_of(own, problem, judge.name, Freshness()).rows
        if row.variant and row.time_us
    ]
    candidates = []
    every = {v.name: v for v in (*applicable_variants(problem, judge.arch), *swept)}
    for variant in [only] if only else every.values():
        config = variant_choice(variant, problem, judge.arch, own).config
        source = render(variant, problem, config, judge.arch)
        if (verdict := judge.check(source)).status is Status.OK:
            candidates.append((variant, config, source, verdict))
    try:
        counted = read_counters(judge, [judge.compile(source) for _, _, source, _ in candidates])
    except NoCounters as reason:
        return str(reason)
    recorder = Recorder(judge, store)
    return [
        recorder.add_kernel("counters", problem, variant, config, source.digest, verdict, details=details)
        for (variant, config, source, verdict), details in zip(candidates, counted, strict=True)
    ]


def last_counters(records: Sequence[Record], problem: Problem) -> list[Record]:
    """Returns each variant's newest counters that are not stale, from the card that was profiled last."""
    found, freshness = [r for r in records if r.kind == "counters" and r.is_about(problem)], Freshness()
    return list({r.variant: r for r in found if r.gpu == found[-1].gpu and freshness.is_fresh(r)}.values())
