"""What `grade` writes: a table for the instructor, and a page for each student."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from textwrap import indent, shorten

from experiments.course.grading import Grade
from reports import gradescope
from reports.folder import Written, replace_files
from reports.formats import markdown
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
OF_AN_ASSIGNMENT = Column("case", "Case"), Column("points", "Points", "general")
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
        asdict(grade)
        | {"message": shorten(grade.message or " ".join(grade.notes), MESSAGE_LENGTH)}
        | {"batch": grade.batch or None}
        for grade in grades
    ]
    columns = (*COLUMNS, *OF_AN_ASSIGNMENT) if any(grade.case for grade in grades) else COLUMNS
    return Table("grades", f"Grades on the {device}", columns, rows)


def write_grades(out: Path, grades: Sequence[Grade], device: str, for_gradescope: bool = False) -> Written:
    """Writes grades that are sorted by submission, and removes the pages of any other submissions."""
    texts = {"grades.csv": grades_table(grades, device).to_csv()}
    for name, group in groupby(grades, key=lambda grade: grade.submission):
        texts[f"feedback/{name}.md"] = _feedback(own := list(group), device)
        if for_gradescope:
            texts[f"gradescope/{name}/results.json"] = gradescope.results(own)
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    pages = [*out.glob("feedback/**/*.md"), *out.glob("gradescope/**/*.json")]
    written = replace_files(out, files, must_go=pages)
    for folder in sorted(out.glob("feedback/**/"), reverse=True):
        if not any(folder.iterdir()):
            folder.rmdir()
    return written


def _feedback(grades: Sequence[Grade], device: str) -> str:
    """Returns one submission's page. What it wrote or printed is set as code, so none is taken for markup."""
    name = grades[0].submission
    parts, explained = ["# Feedback", _as_code(name), f"Judged on the {device}."], set()
    for grade in grades:
        fails_at_another = grade.status != "ok" and grade.right_at  # which its message names
        subject = grade.layer if fails_at_another else f"{grade.layer} at batch {grade.batch}"
        points = f", {grade.points:g} of {grade.most_points:g} points" if grade.case else ""
        parts.append(f"## {markdown.escape(grade.case) or subject}: {MEANINGS[grade.status]}{points}")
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
