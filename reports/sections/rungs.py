"""Each rung's estimate beside its measurement."""

import math
from collections.abc import Iterator, Sequence

from reports.document import Block, Code, Figure, Paragraph, Strong, missing
from reports.estimates.rungs import EXPLAINED, Rung, rungs_of
from reports.evidence import Evidence
from reports.figures.ladder import estimated_and_measured
from reports.table import Column, Table
from reports.tables import file_stem
from reports.wording import counted, listed, options_for, times
from tuner import Standings

CLOSE = 0.25  # an estimate with a larger error is a miss
COLUMNS = (
    Column("variant", "Variant"),
    Column("parent", "Parent"),
    Column("model_us", "Model µs", "number"),
    Column("time_us", "Time µs", "number"),
    Column("estimated", "Estimated", "ratio"),
    Column("measured", "Measured", "ratio"),
    Column("error", "Error", "signed-share"),
    Column("limit", "Limited by"),
    *(Column(key, "") for key in ("arithmetic_us", "memory_us", "loads_us")),
)


def blocks(standings: Standings, explain: bool) -> Iterator[Block]:
    rungs, problem, stem = rungs_of(standings), standings.problem, file_stem(standings)
    if not (rungs and standings.ceilings):
        yield missing("Estimates need fresh times and the card's ceilings.", f"sweep {options_for(problem)}")
        return
    if explain:
        yield Paragraph(
            "The model knows a kernel's header and the card's ceilings, and no kernel's time. It takes the "
            "longest of three times: for the arithmetic, for the memory traffic, and for the loads that the "
            "header counts in the rung's best configuration. Loads from shared memory and through L1 share one "
            "pipeline, so they add up. The estimated speedup is the parent's model time over the rung's. "
            "The model is blind to index arithmetic, barriers and latency, so it misses the steps that change those."
        )
    if estimated := [rung for rung in rungs if rung.error is not None]:
        yield Paragraph(_score(estimated))
        caption = f"Each rung's speedup over its parent on {problem}, estimated and measured."
        yield Figure(f"estimates-{stem}", caption, estimated_and_measured(estimated))
    rows = [
        {**vars(rung), "variant": rung.name, "error": rung.error}
        | ({**vars(rung.model), "model_us": rung.model.time_us} if rung.model else {})
        for rung in rungs
    ]
    legend = (
        "Speedups are over the parent. The last column gives the nearest ceiling and how much of it is "
        f"reached; under {EXPLAINED:.0%} it does not count as the limit."
    )
    yield Table(f"estimates-{stem}", f"Estimates and limits for {problem}", COLUMNS, rows, legend)
    if unknown := [rung.name for rung in rungs if not rung.model]:
        yield Paragraph(
            f"There is no estimate for {listed(unknown)}: that takes ", Code("[loads]"), " in the header."
        )


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    every = [rung for standings in evidence.featured for rung in rungs_of(standings)]
    if estimated := [rung for rung in every if rung.error is not None]:
        yield Paragraph(Strong("Estimates:"), f" {_score(estimated)}")


def _score(rungs: Sequence[Rung]) -> str:
    hits = sum(abs(rung.error or 0) <= CLOSE for rung in rungs)
    score = (
        f"{hits} of {counted(len(rungs), 'estimated speedup')} came within {CLOSE:.0%} of the measurement."
    )
    if hits == len(rungs):
        return score
    worst = max(rungs, key=lambda rung: abs(math.log1p(rung.error or 0)))
    return (
        f"{score} The worst miss is {worst.name}: {times(worst.estimated or 0)} estimated, "
        f"{times(worst.measured or 0)} measured."
    )
