"""What `predict` prints, and `sweep` where it has no GPU."""

from collections.abc import Sequence
from textwrap import indent, shorten
from typing import Any

from experiments.predicting import Predicted
from kernellab.cli.console import print_table, say
from kernellab.result import Result
from reports.table import Column, Table, three_digits
from tuner import Record, Status
from tuner.predict import Prediction

MOST_LINES, MOST_ADVICE, MOST_PROFILES = 8, 6, 3
RANKING = (
    Column("variant", "Variant"),
    Column("time_us", "Predicted µs", "number"),
    Column("low_us", "From", "number"),
    Column("high_us", "To", "number"),
    Column("limit", "Limited by"),
    Column("occupancy", "Occupancy", "share"),
    Column("settings", "Configuration"),
)
LINES = (
    Column("place", "Line"),
    Column("share", "Time", "share"),
    Column("instructions", "Warp instructions", "count"),
    Column("active_lanes", "Active lanes", "count"),
    Column("conflict_ways", "Ways a bank", "number"),
    Column("sectors_a_request", "Sectors a request", "number"),
    Column("text", "Code"),
)


def show_predictions(predicted: Sequence[Predicted]) -> Result:
    """It is ok if something was predicted, and no counted block has faulted."""
    show_ranking(predicted)
    rows, first = ranked_rows(predicted), predicted[0]
    fastest = {each.variant.name: each for each in reversed(_in_order(predicted)) if each.prediction}
    for each in reversed(fastest.values()) if len(fastest) <= MOST_PROFILES else ():
        if each.prediction:
            _show_profile(f"{each.variant.name} {each.config}".strip(), each.prediction)
    if len(fastest) > MOST_PROFILES:
        say("Name a --variant to see its profile by line.", "dim")
    if fastest:
        time_us, variant = three_digits(rows[0]["time_us"]), rows[0]["variant"]
        say(
            f"\n{variant} is predicted to take {time_us} µs on the {first.card.name}. Nothing was measured.",
            "bold",
        )
    ok = bool(fastest) and not has_fault(predicted)
    about = {"workload": first.problem.workload, "batch": first.problem.batch, "gpu": first.card.name}
    table = [row | {"origin": "predicted"} for row in rows]
    return Result(
        {"ok": ok, "predicted": True, **about, "caveat": first.card.caveat, "results": rows}, table, ok
    )


def show_calibration(record: Record) -> Result:
    fit = record.details
    say(f"`predict` is now fitted to the {record.gpu}, by the times of {fit['kernels']} kernels.", "bold")
    say(
        f"Their median error was {fit['error_before']:.0%}, and is {fit['error_after']:.0%} where a fit "
        f"leaves them out. Four of five are within a factor of {fit['error_factor']}."
    )
    return Result({"ok": True, "gpu": record.gpu, **fit})


def ranked_rows(predicted: Sequence[Predicted]) -> list[dict[str, Any]]:
    return list(map(_row, _in_order(predicted)))


def show_ranking(predicted: Sequence[Predicted]) -> None:
    rows, first = ranked_rows(predicted), predicted[0]
    if timed := [
        row | {"settings": ",".join(f"{k}={v}" for k, v in row["config"].items())}
        for row in rows
        if row["time_us"]
    ]:
        title = f"{first.problem} on the {first.card.name}: predicted, not measured"
        print_table(Table("predictions", title, RANKING, timed))
        if first.card.caveat:
            say(first.card.caveat, "yellow")
    for each in {e.verdict.message: e for e in reversed(predicted) if not e.prediction}.values():
        say(
            f"{each.verdict.status:7} {each.variant.name}  {each.problem}  {each.config}".rstrip(), "bold red"
        )
        say(indent(each.verdict.message, " " * 8))


def has_fault(predicted: Sequence[Predicted]) -> bool:
    return any(each.verdict.status in (Status.CRASH, Status.WRONG) for each in predicted)


def _in_order(predicted: Sequence[Predicted]) -> list[Predicted]:
    return sorted(predicted, key=lambda each: each.prediction.time_us if each.prediction else float("inf"))


def _row(each: Predicted) -> dict[str, Any]:
    found = each.prediction
    return {
        "variant": each.variant.name,
        "config": dict(each.config),
        "status": each.verdict.status.value,
        "message": each.verdict.message,
        **(found.summary() if found else {"time_us": None, "limit": None, "counts": {}}),
        "lines": [vars(line) for line in found.lines] if found else [],
    }


def _show_profile(name: str, found: Prediction) -> None:
    rows = [
        vars(line)
        | {
            "place": line.place,
            "share": line.time_us / found.time_us,
            "text": shorten(line.text, 60, placeholder=" …"),
        }
        for line in found.lines[:MOST_LINES]
    ]
    counts = found.counts
    title = f"{name}: counted in {counts['counted_blocks']:,} of {counts['blocks']:,} blocks"
    print_table(Table("lines", title, LINES, rows))
    busiest = sorted(found.resources_us.items(), key=lambda each: -each[1])[:4]
    say(
        "If it were the only limit: "
        + ", ".join(f"{name} {three_digits(us)} µs" for name, us in busiest)
        + "."
    )
    for advice in found.advice[:MOST_ADVICE]:
        say(advice, "yellow")
