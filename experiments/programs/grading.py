"""`grade --assignment`: each student's program is built once, confined, and run on every case."""

import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from experiments.course.exports import Student
from experiments.course.grading import MISSING, Grade, Grader, graded_problems
from experiments.layers import find_problem
from experiments.programs import outputs
from experiments.programs.assignment import Assignment, Case
from tuner import Judge, Status, confine
from tuner.compile.course import tool_folders
from tuner.programs.building import BuildFailed, Built, LeftOut, built
from tuner.programs.program import CODE, MAKEFILES, NothingToBuild, Program
from tuner.programs.running import RunOptions, run
from tuner.programs.toolkit import Toolkit

MEMORY_BYTES = 12 * 2**30
BUILD_FILES = *MAKEFILES, "CMakeLists.txt"
NO_SOURCE = "No source file was handed in."
CANNOT_START = re.compile(
    r"(?m)^bash: (?:line \d+: )?"
    r"(.{1,200}: (?:No such file.*|command not found|Permission denied|Is a directory))"
)


class AssignmentGrader(Grader):
    """Commands run on the emulator, which sees the races and stray accesses that a card hides."""

    def __init__(
        self, judge: Judge, emulator: Judge, assignment: Assignment, out: Path, confined: bool
    ) -> None:
        super().__init__(judge, emulator, [], out, confined, "")
        self._assignment = assignment
        self._toolkit = Toolkit.of(emulator.arch, emulated=True)
        self._confinement = self._prefix if confined else None
        self._layers = {
            case: graded_problems(judge, [find_problem(case.layer, case.batch)], bool(case.batch))
            for case in assignment.case
            if case.layer
        }

    def _grade_folder(self, student: Student, root: Path, faults: Sequence[str]) -> list[Grade]:
        if not any(file.suffix.lower() in CODE and file.is_file() for file in root.rglob("*")):
            return self._rows(student.name, MISSING, " ".join(faults) or NO_SOURCE)
        grades = {case: self._on_layer(student, root, case) for case in self._layers}
        if commands := [case for case in self._assignment.case if case.run]:
            folder = self._laid_over(student, root)
            program = Program(folder, self._assignment.build, executable=self._assignment.executable)
            grades |= zip(commands, self._run_cases(student.name, program, commands), strict=True)
        return [_scored(grades[case], student.name, case) for case in self._assignment.case]

    def _rows(self, name: str, status: str, message: str) -> list[Grade]:
        return [
            _scored(Grade(name, "", 0, status, message=message), name, case) for case in self._assignment.case
        ]

    def _on_layer(self, student: Student, root: Path, case: Case) -> Grade:
        """If there are several files, the worst counts."""
        grader = self.for_layers(self._layers[case], case.file)
        grades = grader._grade_folder(student, root, ())
        worst = max(grades, key=lambda grade: grade.status != Status.OK)
        if len(grades) == 1 or worst.status == Status.OK:
            return worst
        which = f"Of the {len(grades)} files that were judged, {worst.submission} fails."
        return replace(worst, message=f"{which} {worst.message}")

    def _laid_over(self, student: Student, root: Path) -> Path:
        """Returns the program's folder: the one whose files fit the provided ones best."""
        for link in [link for link in root.rglob("*") if link.is_symlink()]:  # Canvas has changed their names
            link.resolve().rename(link) if link.resolve().is_file() else link.unlink()
        provided = Path(self._assignment.provided) if self._assignment.provided else None
        names = [path.relative_to(provided) for path in provided.rglob("*")] if provided else []

        def fit(folder: Path) -> tuple[int, bool, bool, int]:
            shared = sum((folder / name).exists() for name in names)
            is_built = any((folder / name).is_file() for name in BUILD_FILES)
            has_code = any(file.suffix.lower() in CODE for file in folder.iterdir())
            return shared, is_built, has_code, -len(folder.parts)

        folder = max(sorted((root / student.place).glob("**/")), key=fit)
        if provided:
            shutil.copytree(provided, folder, dirs_exist_ok=True, copy_function=_replacing)
        return folder

    def _run_cases(self, name: str, program: Program, cases: Sequence[Case]) -> Iterator[Grade]:
        building = built(program, self._toolkit, self._confinement, keeps=False)  # once a case needs it
        with ExitStack() as stack:
            copy: Built | Grade | None = None
            for case in cases:
                subject = name, program.digest, program.executable_name, case, self._confined
                key = hashlib.sha256(repr(subject).encode()).hexdigest()[:24]
                if key not in self._known:
                    try:
                        copy = copy or stack.enter_context(building)
                    except NothingToBuild:
                        copy = Grade(name, "", 0, MISSING, message=NO_SOURCE)
                    except (BuildFailed, LeftOut) as error:
                        status = Status.NOT_CHECKED if isinstance(error, LeftOut) else Status.COMPILE_ERROR
                        copy = Grade(name, "", 0, status.value, message=str(error))
                    self._keep(key, copy if isinstance(copy, Grade) else self._run_case(name, copy, case))
                yield self._known[key]

    def _run_case(self, name: str, copy: Built, case: Case) -> Grade:
        with TemporaryFile(buffering=0) as stdin:
            stdin.write(case.stdin.encode())
            stdin.seek(0)
            seconds = self._judge.timeout or case.timeout
            options = RunOptions(seconds, stdin=stdin, confined=self._confinement)
            outcome = run(replace(copy, command=case.run), options)
        grade = partial(Grade, name, "", 0, notes=outcome.notes, timeout_s=seconds)
        if outcome.faults:
            return grade(outcome.faults[0].status.value, message=outcome.faults[0].message)
        fault = (
            None if case.output is None else outputs.difference(outcome.output, case.output, case.tolerance)
        )
        if not fault and not outputs.pattern(case.expect, "").search(outcome.output):
            fault = f"Its output does not match {case.expect}. It ends with:\n{outcome.output[-500:]}"
        if fault and (refusal := CANNOT_START.search(outcome.output)):
            message = f"The command could not start: {refusal[1]}. The build made {copy.made}."
            return grade(Status.INVALID.value, message=message)
        if outcome.own_status < 0 or outcome.own_status > 128:
            return grade(Status.CRASH.value, message=fault or f"It exited with {outcome.own_status}.")
        return grade((Status.WRONG if fault else Status.OK).value, message=fault or "")

    def _prefix(self, scratch: Path) -> list[str]:
        toolkit = self._toolkit
        readable = [*tool_folders(True), toolkit.folder, *toolkit.libraries, *toolkit.objects]
        return confine.prefix(scratch, readable, MEMORY_BYTES, builds=True)


def _scored(grade: Grade, name: str, case: Case) -> Grade:
    points = case.points if grade.status == Status.OK else 0
    return replace(grade, submission=name, case=case.name, points=points, most_points=case.points)


def _replacing(source: str, target: str) -> None:
    """A provided file takes the place of whatever the student has there."""
    shutil.rmtree(target, ignore_errors=True)
    Path(target).unlink(missing_ok=True)
    shutil.copy(source, target)
