"""What `predict` and `calibrate` print."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from experiments.predicting import Predicted
from kernellab.cli.screen import COLUMNS, Shown, Styled, bold, caution, dim
from kernellab.result import Result
from reports.table import Column, Table, three_digits
from tuner.predict import Prediction
from variants.errors import option

MOST_ROWS, MOST_LINES, MOST_ADVICE, MOST_PROFILES = 24, 6, 3, 3
LONGEST_CONFIG, CODE_START, LEAST_CODE = 36, 8, 24
NUMBERS_WIDTH = 35  # of a line's profile, between the place and the code
RANKING = (
    Column("variant", "Variant"),
    Column("time_us", "Predicted µs", "number"),
    Column("low_us", "From", "number"),
    Column("high_us", "To", "number"),
    Column("limit", "Limited by"),
    Column("occupancy", "Occupancy", "share"),
    Column("config", "Configuration"),
)
LINES = (
    Column("place", "Line"),
    Column("share", "Time", "share"),
    Column("instructions", "Warp instructions", "count"),
    Column("active_lanes", "Lanes", "count"),
    Column("conflict_ways", "Bank ways", "number"),
    Column("sectors_a_request", "Sectors", "number"),
    Column("text", "Code"),
)


def predictions(result: Result, verbose: bool) -> Iterator[Shown]:
    predicted: list[Predicted] = sorted(result.outcome, key=lambda each: each.time_us)
    yield from ranking(predicted, verbose)
    fastest = {each.variant.name: each for each in reversed(predicted) if each.prediction}
    if len(fastest) > MOST_PROFILES and not verbose:
        yield dim(f"Name a {option('variant')} to see its profile by line.")
    for each in reversed(fastest.values()) if verbose or len(fastest) <= MOST_PROFILES else ():
        if each.prediction:
            yield from _line_profile(f"{each.variant.name} {each.config}".strip(), each.prediction, verbose)
    if fastest:
        first = predicted[0]
        claim = f"is predicted to take {three_digits(first.time_us)} µs on the {first.card.name}"
        yield bold(f"\n{first.variant.name} {claim}. Nothing was measured.")


def ranking(predicted: Sequence[Predicted], verbose: bool) -> Iterator[Shown]:
    rows = [
        each.prediction.summary() | {"variant": each.variant.name, "config": str(each.config)}
        for each in sorted(predicted, key=lambda each: each.time_us)
        if each.prediction
    ]
    if rows:
        first, shown = predicted[0], rows if verbose else rows[:MOST_ROWS]
        title = f"{first.problem} on the {first.card.name}: predicted, not measured"
        table = Table("", title, RANKING, shown)
        is_ambiguous = len({row["variant"] for row in shown}) < len(shown)
        fits = verbose or is_ambiguous or all(len(row["config"]) <= LONGEST_CONFIG for row in shown)
        yield table if fits else table.without("config")
        if len(shown) < len(rows):
            yield dim(f"{len(rows) - len(shown)} slower ones are left out. --verbose shows them.")
        if first.card.caveat:
            yield caution(first.card.caveat)
    yield from faults(predicted)


def faults(predicted: Sequence[Predicted]) -> Iterator[Shown]:
    for each in {e.verdict.message: e for e in reversed(predicted) if not e.prediction}.values():
        subject = f"{each.variant.name}  {each.problem}  {each.config}".rstrip()
        yield Styled(f"{each.verdict.status:7} {subject}", "bold red")
        yield indent(each.verdict.message, " " * 8)


def _line_profile(name: str, found: Prediction, verbose: bool) -> Iterator[Shown]:
    lines = found.lines if verbose else found.lines[:MOST_LINES]
    room = max(LEAST_CODE, COLUMNS - NUMBERS_WIDTH - max((len(line.place) for line in lines), default=0))

    def code(text: str) -> str:
        text = " ".join(text.split())
        if verbose or len(text) <= room:
            return text
        return f"{text[:CODE_START]}…{text[CODE_START + 1 - room :]}"  # a loop's body comes last

    rows = [
        vars(line) | {"place": line.place, "share": line.time_us / found.time_us, "text": code(line.text)}
        for line in lines
    ]
    counts = found.counts
    title = f"{name}: counted in {counts['counted_blocks']:,} of {counts['blocks']:,} blocks"
    table = Table("", title, LINES, rows)
    yield table if verbose else table.without("instructions")
    busiest = sorted(found.resources_us.items(), key=lambda each: -each[1])[: 4 if verbose else 3]
    yield f"If it were the only limit: {', '.join(f'{name} {three_digits(us)} µs' for name, us in busiest)}."
    yield from map(caution, found.advice if verbose else found.advice[:MOST_ADVICE])


def calibration(fit: Result, _: bool) -> Iterator[Shown]:
    yield bold(f"`predict` is now fitted to the {fit['gpu']}, by the times of {fit['kernels']} kernels.")
    yield (
        f"Their median error was {fit['error_before']:.0%}, and is {fit['error_after']:.0%} where a fit "
        f"leaves them out. Four of five are within a factor of {fit['error_factor']}."
    )
