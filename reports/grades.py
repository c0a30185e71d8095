"""What `grade` writes: a table for the instructor, and a page for each student."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from textwrap import indent, shorten

from experiments.course.grading import Grade
from reports.folder import Written, replace_files
from reports.table import Column, Table, three_digits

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
    "missing": "there is nothing to judge",
}


def grades_table(grades: Sequence[Grade], device: str) -> Table:
    rows = [
        asdict(grade) | {"message": shorten(grade.message or " ".join(grade.notes), MESSAGE_LENGTH)}
        for grade in grades
    ]
    return Table("grades", f"Grades on the {device}", COLUMNS, rows)


def write_grades(out: Path, grades: Sequence[Grade], device: str) -> Written:
    """The grades are in the order of their submissions. The pages of any others go."""
    texts = {"grades.csv": grades_table(grades, device).to_csv()}
    for name, own in groupby(grades, key=lambda grade: grade.submission):
        texts[f"feedback/{name}.md"] = _feedback(list(own), device)
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    written = replace_files(out, files, must_go=list(out.glob("feedback/**/*.md")))
    for folder in sorted(out.glob("feedback/**/"), reverse=True):
        if not any(folder.iterdir()):
            folder.rmdir()
    return written


def _feedback(grades: Sequence[Grade], device: str) -> str:
    """For one submission. All that it wrote or printed is set as code, so none of it is taken for markup."""
    name = grades[0].submission
    parts, explained = ["# Feedback", _as_code(name), f"Judged on the {device}."], set()
    for grade in grades:
        fails_at_another = grade.status != "ok" and grade.right_at  # which its message names
        batch = "" if fails_at_another else f" at batch {grade.batch}"
        parts.append(f"## {grade.layer}{batch}: {MEANINGS[grade.status]}")
        parts += ["For the same reason."] if grade.message in explained else _findings(grade)
        explained |= {grade.message} - {""}
    return "\n\n".join(parts) + "\n"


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
