"""What each rung gains over its parent, estimated and measured."""

import math
from collections.abc import Iterator, Sequence

from reports.counters import counters_table, limit_by_counters
from reports.document import Block, Figure, Paragraph, Strong, missing
from reports.estimates.rungs import Rung, rungs_of
from reports.evidence import Evidence
from reports.figures.ladder import estimated_and_measured
from reports.table import Column, Table
from reports.tables import file_stem
from reports.wording import command_for, counted, listed, naming_variants, times
from tuner import Record, Standings
from tuner.predict.model import WARP

CLOSE = 0.25  # an estimate with a larger error is a miss
TIE = 0.01  # a smaller change is neither a win nor a loss
FLAT = 0.1  # a smaller gain is worth explaining
ISSUE = "instruction issue"
SATURATED = 0.85  # of the issue slots, by the counters
COLUMNS = (
    Column("variant", "Variant"),
    Column("parent", "Parent"),
    Column("model_us", "Predicted µs", "number"),
    Column("time_us", "Measured µs", "number"),
    Column("estimated", "Estimated", "ratio"),
    Column("measured", "Measured", "ratio"),
    Column("error", "Error", "signed-share"),
    Column("limit", "Limited by"),
    Column("advice", ""),
)
MODEL = (
    "An estimate comes from a prediction, with no use of the time beside it. A few blocks of the rung's best "
    "configuration run on the emulator, which counts their instructions, bank conflicts and memory sectors. "
    "A model turns the counts and the card's ceilings into a time. The estimated speedup is the parent's "
    "predicted time over the rung's."
)
LEFT_OUT = "The model's constants were fitted anew for each rung, without that variant's times."
FITTED = (
    "The model's constants were fitted to an H200's times of the built-in kernels, so only other kernels "
    "put it to a fair test."
)
LEGEND = (
    "Speedups are over the parent. The limit is the busiest unit by the hardware counters or, without those, "
    "by the prediction."
)


def blocks(standings: Standings, evidence: Evidence, explain: bool) -> Iterator[Block]:
    rungs, counters = rungs_of(standings, evidence.predictions(standings)), evidence.counters(standings)
    problem, name = standings.problem, f"estimates-{file_stem(standings)}"
    if not (rungs and standings.ceilings):
        yield missing("Estimates need fresh times and the card's ceilings.", command_for("sweep", problem))
        return
    is_left_out = all(rung.prediction.get("left_out") for rung in rungs)
    if explain:
        yield Paragraph(f"{MODEL} {LEFT_OUT if is_left_out else FITTED}")
    elif not is_left_out:
        yield Paragraph(FITTED)
    estimated = [rung for rung in rungs if rung.error is not None]
    if text := " ".join([*wins_and_losses(standings), *_score(estimated)]):
        yield Paragraph(*naming_variants(text, standings))
    if estimated:
        caption = f"Each rung's speedup over its parent on {problem}, estimated and measured."
        yield Figure(name, caption, estimated_and_measured(estimated))
    if text := " ".join(flat_steps(rungs, counters, problem.flops / 2)):
        yield Paragraph(*naming_variants(text, standings))
    limits = {record.variant: limit_by_counters(record) for record in counters}
    rows = [
        {**vars(rung), "variant": rung.name, "error": rung.error, "model_us": rung.prediction.get("time_us")}
        | {"limit": limits.get(rung.name, rung.prediction.get("limit"))}
        | {"advice": " ".join(rung.prediction.get("advice", ()))}
        for rung in rungs
    ]
    yield Table(name, f"Estimates and limits for {problem}", COLUMNS, rows, LEGEND)
    if counters:
        yield counters_table(counters, f"counters-{file_stem(standings)}")
    else:
        yield missing("There are no hardware counters.", command_for("profile", problem, "--counters"))
    if unknown := [rung.name for rung in rungs if not rung.prediction]:
        yield missing(f"There is no estimate for {listed(unknown)}.", command_for("predict", problem))


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    every = [rung for each in evidence.featured for rung in rungs_of(each, evidence.predictions(each))]
    if score := " ".join(_score([rung for rung in every if rung.error is not None])):
        is_left_out = all(rung.prediction.get("left_out") for rung in every if rung.prediction)
        text = f" {score}" if is_left_out else f" {score} {FITTED}"
        yield Paragraph(Strong("Estimates."), *naming_variants(text, *evidence.featured))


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


def flat_steps(rungs: Sequence[Rung], counters: Sequence[Record], multiply_adds: float) -> Iterator[str]:
    """Explains why a rung gains little or loses, where instruction issue limits both it and its parent."""
    busy = {record.variant: record.details for record in counters}

    def is_limited(rung: Rung) -> bool:
        issue = busy.get(rung.name, {}).get("issue_share")
        return bool(rung.prediction["limit"] == ISSUE if issue is None else issue >= SATURATED)

    limited = {rung.name: rung for rung in rungs if "counts" in rung.prediction and is_limited(rung)}
    each = {
        name: WARP * rung.prediction["counts"]["warp_instructions"] / multiply_adds
        for name, rung in limited.items()
    }
    for name, rung in limited.items():
        if rung.parent not in limited or not rung.measured or rung.measured > 1 + FLAT:
            continue
        yield (
            f"The step from {rung.parent} to {name} gives {times(rung.measured)}, as both are limited by "
            f"{ISSUE}: the line profile counts {each[rung.parent]:.1f} and {each[name]:.1f} instructions "
            "for each multiply-add."
        )
        shares = busy.get(name, {})
        has_conflicts = any("bank conflict" in advice for advice in rung.prediction["advice"])
        if has_conflicts and {"issue_share", "l1_share"} <= shares.keys():
            l1, issue = shares["l1_share"], shares["issue_share"]
            verdict = "are a second limit" if l1 >= issue else "are not the limit"
            yield f"Its bank conflicts {verdict}: with them, L1 is {l1:.0%} busy, and issue {issue:.0%}."


def _score(rungs: Sequence[Rung]) -> Iterator[str]:
    misses = [rung for rung in rungs if abs(rung.error or 0) > CLOSE]
    if rungs:
        hits = len(rungs) - len(misses)
        yield f"Of {counted(len(rungs), 'estimated speedup')}, {hits} came within {CLOSE:.0%}."
    if misses:
        worst = max(misses, key=lambda rung: abs(math.log1p(rung.error or 0)))
        estimated, measured = times(worst.estimated or 0), times(worst.measured or 0)
        yield f"The worst miss is {worst.name}: {estimated} estimated, {measured} measured."
