"""What `grade` writes: a table for the instructor, and a page for each student."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from textwrap import indent, shorten

from experiments.course.grading import Grade
from reports.table import Column, Table, three_digits
from variants.files import write_output

COLUMNS = (
    Column("submission", "Submission"),
    Column("layer", "Layer"),
    Column("batch", "Batch", "count"),
    Column("status", "Status"),
    Column("precision", "Class"),
    Column("rel_error", "Error", "error"),
    Column("op_time_us", "Op Time µs", "number"),
    Column("layer_time_us", "Layer Time µs", "number"),
    Column("message", ""),
)
MESSAGE_LENGTH = 500
MEANINGS = {
    "ok": "right",
    "wrong": "wrong",
    "crash": "it crashes",
    "timeout": "it does not end in time",
    "invalid": "it cannot be launched",
    "compile-error": "it does not compile",
    "not-checked": "not checked",
}


def grades_table(grades: Sequence[Grade], device: str) -> Table:
    rows = [
        asdict(grade) | {"message": shorten(grade.message or " ".join(grade.notes), MESSAGE_LENGTH)}
        for grade in grades
    ]
    return Table("grades", f"Grades on the {device}", COLUMNS, rows)


def write_table(out: Path, table: Table) -> Path:
    write_output(path := out / "grades.csv", table.to_csv().encode(errors="replace"))
    return path


def write_feedback(out: Path, grades: Sequence[Grade], device: str) -> None:
    """For one submission. All that it wrote or printed is set as code, so none of it is taken for markup."""
    name = grades[0].submission
    parts, explained = ["# Feedback", _as_code(name), f"Judged on the {device}."], set()
    for grade in grades:
        fails_at_another = grade.status != "ok" and grade.right_at  # which its message names
        batch = f" at batch {grade.batch}" * (not fails_at_another)
        parts.append(f"## {grade.layer}{batch}: {MEANINGS[grade.status]}")
        parts += ["For the same reason."] if grade.message in explained else _findings(grade)
        explained |= {grade.message} - {""}
    write_output(out / "feedback" / f"{name}.md", "\n\n".join(parts).encode(errors="replace") + b"\n")


def _findings(grade: Grade) -> list[str]:
    parts = []
    if grade.rel_error is not None:
        parts.append(
            f"Every element is right at batches {', '.join(map(str, sorted(grade.right_at)))}. It compiles "
            f"to {grade.precision}, and its relative error is {grade.rel_error:.1e}."
        )
    times = {"Op Time": grade.op_time_us, "Layer Time": grade.layer_time_us, "Kernels": grade.kernel_time_us}
    if listed := [f"- {label}: {three_digits(us)} µs" for label, us in times.items() if us is not None]:
        parts.append("\n".join(listed))
    if grade.message:
        parts += ["The first fault:", _as_code(grade.message)]
    if grade.code:
        at = int(grade.place.rpartition(":")[2])
        lines = [f"{'>' if number == at else ' '} {number:4}  {text}" for number, text in grade.code]
        parts += ["Its line:", _as_code("\n".join([grade.place, *lines]))]
    if grade.notes:
        parts += ["Also:", _as_code("\n".join(grade.notes))]
    return parts


def _as_code(text: str) -> str:
    return indent(text, "    ")
