"""The command that judges a class."""

from collections.abc import Sequence
from pathlib import Path

from kernellab.api import File, command
from kernellab.result import Result


@command
def grade(
    folder: File, layer: str | Sequence[str] = (), *, batch: int | None = None, pattern: str = "",
    out: File = "grades", device: str = "", timeout: float | None = None, unconfined: bool = False,
) -> Result:  # fmt: skip
    """Judge every course file below a folder. Write grades.csv, and a page of feedback for each."""
    from experiments.course import grading, submissions
    from kernellab.cli import course_output, options
    from reports import grades

    folder, out = Path(folder).expanduser().resolve(), Path(out).expanduser()
    layers = [layer] if isinstance(layer, str) else layer or [""]
    asked = [options.problem(each, batch, "") for each in layers]
    files = submissions.find_submissions(folder, pattern)
    with options.judge(device, timeout=timeout) as judge, options.judge("emulator") as emulator:
        problems = grading.graded_problems(judge, asked, keep_batch=bool(batch))
        if not unconfined:
            submissions.require_confinement([folder, out], emulated=not judge.card)
        found = []
        for own in grading.Grader(judge, emulator, folder, problems, out, not unconfined).grade(files):
            grades.write_feedback(out, own, judge.name)
            found.append(own)
            course_output.show_graded(own, len(found), len(files))
    table = grades.grades_table(
        [g for own in sorted(found, key=lambda o: o[0].submission) for g in own], judge.name
    )
    missing = submissions.without_submission(folder, files, out)
    return course_output.show_grades(table, grades.write_table(out, table), missing)
