"""What the commands print about whole programs."""

import os
from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest
from operator import itemgetter
from textwrap import indent

from experiments.programs.profiling import failure
from experiments.programs.tuning import Sweep
from kernellab.cli.screen import COLUMNS, Shown, Styled, Verbatim, bold, caution, dim, to_paste
from kernellab.result import Result
from reports import programs
from reports.table import Column, Table
from reports.why import shaded_source
from reports.wording import clipped, duration
from tuner import Record, Status

MOST_PARTS, MOST_LINES, MOST_ADVICE, MOST_PRINTED, WIDTH = 12, 4, 3, 3, 75
HEIGHTS = " ▁▂▃▄▅▆▇█"
TRIALS = (
    Column("config", "With"),
    Column("status", "Status"),
    Column("time_us", "Kernels and copies µs", "number"),
)


def emulation(result: Result, _: bool) -> Iterator[Shown]:
    yield Verbatim(result["output"])
    yield from (Styled(f"\n{fault['message']}", "red", is_diagnostic=True) for fault in result["faults"])
    yield from (Styled(f"\n{note}", is_diagnostic=True) for note in result["notes"])


def profile(record: Record, verbose: bool) -> Iterator[Shown]:
    details, table = record.details, programs.parts_table(record)
    yield from (Styled(fault, "red") for fault in (*details["faults"], failure(record)) if fault)
    printed = [line for line in details["output"].splitlines() if line.strip()]
    yield from (dim(f"> {line}") for line in (printed if verbose else printed[-MOST_PRINTED:]))
    longest = nlargest(len(table.rows) if verbose else MOST_PARTS, table.rows, key=itemgetter("time_us"))
    yield replace(table, rows=[row for row in table.rows if row in longest])
    if hidden := len(table.rows) - len(longest):
        yield dim(f"--verbose adds {hidden} shorter parts.")
    if timeline := details["timeline"]:
        yield bold(f"\nFrom the first call to the last, {duration(timeline['length_us'])}")
        for lane, shares in timeline["busy"].items():
            step = len(shares) // WIDTH
            means = (sum(shares[at : at + step]) / step for at in range(0, len(shares), step))
            yield f"{lane:11}|{''.join(HEIGHTS[max(bool(mean), round(8 * mean))] for mean in means)}|"
    kernels = [part for part in details["parts"] if part.get("prediction")]
    for kernel in kernels if verbose else kernels[:1]:
        if listing := shaded_source(kernel["prediction"]):
            yield bold(f"\nThe costliest lines of {kernel['name']}, by the emulator's counts")
            least = sorted(listing.heat, reverse=True)[:MOST_LINES][-1]
            pairs = zip(listing.lines, listing.heat, strict=True)
            costly = (clipped(line, COLUMNS) for line, heat in pairs if heat >= max(least, 0.02))
            yield from listing.lines if verbose else costly
        yield from map(caution, kernel["prediction"]["advice"][: None if verbose else MOST_ADVICE])
    yield ""
    yield from map(caution, details["advice"])
    yield from map(dim, details["notes"][: None if verbose else MOST_LINES])


def sweep(found: Sweep, verbose: bool) -> Iterator[Shown]:
    rows = [
        vars(trial) | {"config": str(trial.config), "status": trial.status.value} for trial in found.trials
    ]
    title = f"{found.unchanged.workload}, {programs.origin(found.unchanged)}"
    yield Table("", title, TRIALS, rows if verbose else rows[:MOST_PARTS])
    failures = [trial for trial in found.trials if trial.status is not Status.OK]
    for trial in failures if verbose else {trial.status: trial for trial in reversed(failures)}.values():
        yield Styled(f"{trial.config}: {trial.status}", "red")
        yield indent(trial.message if verbose else "\n".join(trial.message.splitlines()[:MOST_LINES]), "  ")
    if found.lines:
        places = ", ".join(f"{os.path.relpath(line.file)}:{line.number}" for line in found.lines)
        yield bold(f"\nThe fastest, to paste over {places}:")
        yield from (to_paste(line.text) for line in found.lines)
    else:
        yield bold("\nNo configuration is right.")
