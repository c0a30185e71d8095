"""The command that judges a class."""

from collections.abc import Sequence
from pathlib import Path

from kernellab.api import WATCHER, File, command
from kernellab.result import Result


@command
def grade(
    folder: File, layer: str | Sequence[str] = (), *, batch: int | None = None, pattern: str = "",
    out: File = "grades", device: str = "", timeout: float | None = None, unconfined: bool = False,
    assignment: File = "", gradescope: bool = False, autograder: File = "",
) -> Result:  # fmt: skip
    """Judge a class in a folder or a zip, on layers or an assignment. Write grades.csv, and feedback."""
    from experiments.course import exports, grading, submissions
    from experiments.programs.assignment import read_assignment
    from experiments.programs.grading import AssignmentGrader
    from kernellab.api import options
    from reports import gradescope as for_gradescope
    from reports.grades import grades_table, write_grades
    from variants.errors import option
    from variants.files import write_output

    folder, out = Path(folder).expanduser().resolve(), Path(out).expanduser()
    options.refuse_beside("assignment", assignment, layer=layer, batch=batch, pattern=pattern)
    if autograder:
        options.required(assignment, f"an {option('assignment')} for the autograder")
    assignment_file = options.path(assignment)
    tasks = read_assignment(assignment_file) if assignment_file else None
    layers = [] if tasks else [layer] if isinstance(layer, str) else layer or [""]
    asked = [options.problem(each, batch, "") for each in layers]
    for each in [case.file for case in tasks.case] if tasks else [pattern]:
        submissions.check_pattern(each)
    students, grades = exports.find_students(folder, out), list[grading.Grade]()
    with options.judge(device, timeout=timeout) as judge, options.judge("emulator") as emulator:
        problems = grading.graded_problems(judge, asked, keep_batch=bool(batch))
        if not unconfined:
            submissions.require_confinement([folder, out, Path(judge.scratch)], emulated=not judge.card)
        grader = grading.Grader(judge, emulator, problems, out, not unconfined, pattern)
        if tasks:
            grader = AssignmentGrader(judge, emulator, tasks, out, not unconfined)
        for done, own in enumerate(grader.grade(students), start=1):
            grades += own
            WATCHER.get().advance("Graded", done, len(students), own[0].submission)
    grades.sort(key=lambda grade: grade.submission)
    grading.require_verdicts(grades, allows_missing=bool(tasks))
    device_name = judge.name if any(grade.layer for grade in grades) else emulator.name
    table, written = grades_table(grades, device_name), write_grades(out, grades, device_name, gradescope)
    if autograder and assignment_file:
        archive = for_gradescope.autograder(assignment_file, not unconfined)
        write_output(Path(autograder).expanduser(), archive)
    missing = list(dict.fromkeys(grade.submission for grade in grades if grade.status == grading.MISSING))
    data = {"file": str(written.files[0]), "results": table.data, "missing": missing}
    # It is ok whatever the grades are, unless the machine failed to give one.
    is_complete = not any(grade.is_our_fault for grade in grades)
    return Result(data, table.data, is_complete, (table, written.set_aside))
