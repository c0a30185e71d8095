"""What each rung gains over its parent, estimated and measured."""

import math
from collections.abc import Iterator, Sequence

from reports.counters import counters_table, limit_by_counters
from reports.document import Block, Code, Figure, Paragraph, Strong, missing
from reports.estimates.rungs import EXPLAINED, Rung, rungs_of
from reports.evidence import Evidence
from reports.figures.ladder import estimated_and_measured
from reports.table import Column, Table
from reports.tables import file_stem
from reports.wording import counted, listed, naming_variants, options_for, times
from tuner import Record, Standings

CLOSE = 0.25  # an estimate with a larger error is a miss
TIE = 0.01  # a smaller change is neither a win nor a loss
COLUMNS = (
    Column("variant", "Variant"),
    Column("parent", "Parent"),
    Column("model_us", "Model µs", "number"),
    Column("time_us", "Time µs", "number"),
    Column("estimated", "Estimated", "ratio"),
    Column("measured", "Measured", "ratio"),
    Column("error", "Error", "signed-share"),
    Column("ceiling", "Nearest ceiling"),
    Column("reached", "Reached", "share"),
    Column("limit", "Limited by"),
    *(Column(key, "") for key in ("arithmetic_us", "memory_us", "loads_us")),
)
MODEL = (
    "The model uses a kernel's header and the card's ceilings, and no measured time. It takes the longest "
    "of three times: for the arithmetic, for the traffic to memory, and for the loads that the header counts "
    "in the rung's best configuration. Loads from shared memory and through L1 share one pipeline, so they "
    "add up. The estimated speedup is the parent's model time over the rung's. The model ignores index "
    "arithmetic, padded tiles, barriers, latency and idle multiprocessors, so it is wrong where a step "
    "changes those."
)
LEGEND = (
    "Speedups are over the parent. The limit is the busiest unit by the hardware counters. Without those, it "
    f"is a ceiling of which {EXPLAINED:.0%} is reached, or overhead: what the model ignores."
)


def blocks(standings: Standings, counters: Sequence[Record], explain: bool) -> Iterator[Block]:
    rungs, problem, name = rungs_of(standings), standings.problem, f"estimates-{file_stem(standings)}"
    if not (rungs and standings.ceilings):
        yield missing("Estimates need fresh times and the card's ceilings.", f"sweep {options_for(problem)}")
        return
    if explain:
        yield Paragraph(MODEL)
    estimated = [rung for rung in rungs if rung.error is not None]
    if text := " ".join([*wins_and_losses(standings), *_score(estimated)]):
        yield Paragraph(*naming_variants(text, standings))
    if estimated:
        caption = f"Each rung's speedup over its parent on {problem}, estimated and measured."
        yield Figure(name, caption, estimated_and_measured(estimated))
    limits = {record.variant: limit_by_counters(record) for record in counters}
    rows = [
        {**vars(rung), "variant": rung.name, "error": rung.error, "limit": limits.get(rung.name, rung.limit)}
        | ({**vars(rung.model), "model_us": rung.model.time_us} if rung.model else {})
        for rung in rungs
    ]
    yield Table(name, f"Estimates and limits for {problem}", COLUMNS, rows, LEGEND)
    if counters:
        yield counters_table(counters, f"counters-{file_stem(standings)}")
    else:
        yield missing("There are no hardware counters.", f"profile {options_for(problem)} --counters")
    if unknown := [rung.name for rung in rungs if not rung.model]:
        lack = naming_variants(f"There is no estimate for {listed(unknown)}: that takes ", standings)
        yield Paragraph(*lack, Code("[loads]"), " in the header.")


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    every = [rung for standings in evidence.featured for rung in rungs_of(standings)]
    if score := " ".join(_score([rung for rung in every if rung.error is not None])):
        yield Paragraph(Strong("Estimates."), *naming_variants(f" {score}", *evidence.featured))


def wins_and_losses(standings: Standings) -> Iterator[str]:
    steps = [(rung.measured, rung.name, rung.parent) for rung in rungs_of(standings) if rung.measured]
    if wins := [step for step in steps if step[0] > 1 + TIE]:
        speedup, name, parent = max(wins)
        yield f"The largest step is from {parent} to {name}, {times(speedup)}."
    losses = [
        f"{name} takes {1 / speedup - 1:.0%} longer than {parent}"
        for speedup, name, parent in steps
        if 1 / speedup > 1 + TIE
    ]
    if losses:
        yield f"Some steps are slower: {listed(losses)}."


def _score(rungs: Sequence[Rung]) -> Iterator[str]:
    misses = [rung for rung in rungs if abs(rung.error or 0) > CLOSE]
    if rungs:
        hits = len(rungs) - len(misses)
        yield f"Of {counted(len(rungs), 'estimated speedup')}, {hits} came within {CLOSE:.0%}."
    if misses:
        worst = max(misses, key=lambda rung: abs(math.log1p(rung.error or 0)))
        estimated, measured = times(worst.estimated or 0), times(worst.measured or 0)
        yield f"The worst miss is {worst.name}: {estimated} estimated, {measured} measured."
