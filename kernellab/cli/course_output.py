"""What is printed about course files."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments.course.grading import MISSING, Grade
from kernellab.cli.console import print_table, say
from kernellab.result import Result
from reports.folder import Written
from reports.table import Column, Table
from tuner import Standings, Status
from tuner.results.standings import Standing
from variants.course import CourseFile

TIME_COLUMNS = (
    Column("time_us", "Kernels µs", "number"),
    Column("op_time_us", "Op Time µs", "number"),
    Column("layer_time_us", "Layer Time µs", "number"),
)


def course_facts(row: Standing | None) -> dict[str, Any]:
    """What a course file's row has besides the usual."""
    if not row or row.stale or not isinstance(row.variant, CourseFile):
        return {}
    facts = {
        key: row.record.details.get(key) for key in ("precision", "op_time_us", "layer_time_us", "notes")
    }
    changes = row.variant.changed_lines(row.record.config) if row.record.status is Status.OK else {}
    return facts | {"lines": [{"file": n.file, "line": n.number, "text": n.text} for n in changes.values()]}


def show_course_times(standings: Standings) -> None:
    """A line for each course file, or for each configuration that --param has tried."""
    rows = [row for row in standings.rows if course_facts(row)]
    records = []
    for row in rows:  # the winner of its final, and then the other trials
        others = [trial for trial in row.trials if _is_tuned(row) and trial.config != row.record.config]
        records += [row.record, *sorted(others, key=lambda trial: trial.time_us or math.inf)]
    columns = [Column("variant", "File"), Column("config", "With"), Column("status", "Status")]
    columns += [Column("precision", "Class"), *TIME_COLUMNS]
    if records:
        cells = [{**r.to_json(), **r.details, "config": str(r.config)} for r in records]
        print_table(Table("", "Course files", columns, cells))
    for row in rows:
        for note in row.record.details.get("notes", ()):
            say(f"{row.record.variant}: {note}", "yellow")


def show_lines_to_paste(standings: Standings) -> None:
    for row in standings.rows:
        if _is_tuned(row) and (lines := course_facts(row).get("lines")):
            why = "The fastest" if row.time_us else "Only a GPU can tell the fastest. One that is right"
            places = ", ".join(f"{Path(line['file']).name}:{line['line']}" for line in lines)
            say(f"\n{why} for {row.record.variant}, to paste over {places}:", "bold")
            say("\n".join(line["text"] for line in lines))


def _is_tuned(row: Standing) -> bool:
    return bool(row.variant and row.variant.params)


def show_graded(grades: Sequence[Grade], done: int, total: int) -> None:
    say(f"{done}/{total} {grades[0].submission}: {', '.join(g.status for g in grades)}", "dim", stderr=True)


def show_grades(table: Table, written: Written) -> Result:
    """It is ok whatever the grades are, unless the machine failed to give one."""
    print_table(table)
    path = written.files[0]
    rows = [{column.key: row[column.key] for column in table.columns} for row in table.rows]
    names = {row["submission"] for row in rows}
    right = names - {row["submission"] for row in rows if row["status"] != Status.OK}
    missing = list(dict.fromkeys(row["submission"] for row in rows if row["status"] == MISSING))
    for kept in written.set_aside:
        say(f"Your edited file is now {kept}.", "yellow")
    say(f"\n{len(right)} of {len(names)} are right. Wrote {path}, and {path.with_name('feedback')}/.", "bold")
    is_complete = not any(row["is_our_fault"] for row in table.rows)
    return Result({"file": str(path), "results": rows, "missing": missing}, rows, ok=is_complete)
