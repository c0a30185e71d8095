"""What `report`, `estimate` and `grade` print."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from kernellab.cli.screen import Shown, bold, caution
from kernellab.result import Result
from reports.estimates.questions import WhatIf
from reports.wording import clipped, counted, duration, times
from tuner import Status

MOST_CAUSES, LONGEST_CAUSE = 3, 200


def report(result: Result, _: bool) -> Iterator[Shown]:
    if result["recorded"]:
        yield caution("You have no times of your own yet, so the report shows the recorded ones that ship.")
    yield from map(caution, result["warnings"])
    if result["commands"]:
        yield "\n  ".join(["To add what is missing or stale, run", *result["commands"]])
    first, *others = result["files"]
    yield f"Wrote {first}, with {len(others)} more files beside it."


def what_if(result: Result, _: bool) -> Iterator[Shown]:
    if "program" in result.data:
        yield result.outcome
        return
    answer: WhatIf = result.outcome
    place = f"recorded on the {answer.gpu}" if answer.recorded else f"on the {answer.gpu}"
    yield (
        f"{answer.workload} at batch {answer.batch}, stage {answer.stage}, {place}: "
        f"{duration(answer.time_us)}, of which {answer.share:.1%} is {answer.part}."
    )
    if answer.stale:
        yield caution("This profile is stale: a kernel has changed since it was made.")
    outcome = f"{duration(answer.estimated_us)}: {times(answer.overall_speedup)} overall"
    yield bold(f"With {answer.part} {answer.speedup:g}× as fast it would take {outcome}.")
    if answer.limit:
        yield f"No speedup of {answer.part} alone can give more than {times(answer.limit)}."


def grades(result: Result, _: bool) -> Iterator[Shown]:
    table, set_aside = result.outcome
    yield table
    # Where nothing is right, or a command cannot start, the fault may well be the instructor's.
    is_all_wrong = all(row["status"] != Status.OK for row in result.rows)
    doubted = (row for row in result.rows if is_all_wrong or row["status"] == Status.INVALID)
    for message, count in Counter(row["message"] for row in doubted).most_common(MOST_CAUSES):
        yield caution(f"In {counted(count, 'row')}: {clipped(message, LONGEST_CAUSE)}")
    yield from (caution(f"Your edited file is now {kept}.") for kept in set_aside)
    names, path = {row["submission"] for row in result.rows}, Path(result["file"])
    right = names - {row["submission"] for row in result.rows if row["status"] != Status.OK}
    is_by_case = len(result.rows) > len(names)
    verdict = f"{len(right)} of {len(names)} are right{' in every case' if is_by_case else ''}"
    yield bold(f"\n{verdict}. Wrote {path}, and {path.with_name('feedback')}/.")
