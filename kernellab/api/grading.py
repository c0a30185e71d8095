"""The command that judges a class."""

from collections.abc import Sequence
from pathlib import Path

from kernellab.api import WATCHER, File, command
from kernellab.result import Result


@command
def grade(
    folder: File, layer: str | Sequence[str] = (), *, batch: int | None = None, pattern: str = "",
    out: File = "grades", device: str = "", timeout: float | None = None, unconfined: bool = False,
) -> Result:  # fmt: skip
    """Judge every course file in a folder or a zip. Write grades.csv, and a page of feedback for each."""
    from experiments.course import exports, grading, submissions
    from kernellab.api import options
    from reports.grades import grades_table, write_grades

    folder, out = Path(folder).expanduser().resolve(), Path(out).expanduser()
    layers = [layer] if isinstance(layer, str) else layer or [""]
    asked = [options.problem(each, batch, "") for each in layers]
    submissions.check_pattern(pattern)
    students = exports.find_students(folder, out)
    with options.judge(device, timeout=timeout) as judge, options.judge("emulator") as emulator:
        problems = grading.graded_problems(judge, asked, keep_batch=bool(batch))
        if not unconfined:
            submissions.require_confinement([folder, out, Path(judge.scratch)], emulated=not judge.card)
        grader, grades = grading.Grader(judge, emulator, problems, out, not unconfined, pattern), []
        for done, own in enumerate(grader.grade(students), start=1):
            grades += own
            WATCHER.get().advance("Graded", done, len(students), own[0].submission)
    grades.sort(key=lambda grade: grade.submission)
    grading.require_verdicts(grades)
    table, written = grades_table(grades, judge.name), write_grades(out, grades, judge.name)
    missing = list(dict.fromkeys(grade.submission for grade in grades if grade.status == grading.MISSING))
    data = {"file": str(written.files[0]), "results": table.data, "missing": missing}
    # It is ok whatever the grades are, unless the machine failed to give one.
    is_complete = not any(row["is_our_fault"] for row in table.rows)
    return Result(data, table.data, is_complete, (table, written.set_aside))
