"""`grade`: every submission on every layer. What has been judged is kept, so a second run resumes."""

import hashlib
import json
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from experiments.checking import check_layer
from experiments.course.checking import in_own_class, judge_batches
from experiments.course.exports import Student
from experiments.course.submissions import find_submissions, read_submission, why_none
from tuner import Judge, Status
from tuner.checking.cases import emulated_batch
from tuner.checking.check import Finding
from variants import Config, Problem, UserError
from variants.course import INTERFACE, CourseFile, read_course_file
from variants.files import check_output
from variants.header.text import Line
from variants.headerless import Headerless

JOURNAL = "judged.jsonl"
MISSING = "missing"  # the status of a student with nothing to judge
HIDDEN_BY_A_CARD = Status.WRONG, Status.CRASH, Status.INVALID  # it does not say on which line


@dataclass(frozen=True)
class Grade:
    """One submission on one layer."""

    submission: str
    layer: str
    batch: int
    status: str
    precision: str = ""
    rel_error: float | None = None
    op_time_us: float | None = None
    layer_time_us: float | None = None
    message: str = ""  # the first fault
    kernel_time_us: float | None = None
    right_at: Sequence[int] = ()  # batches
    notes: Sequence[str] = ()
    place: str = ""  # the first line that the message names
    code: Sequence[tuple[int, str]] = field(default_factory=list)  # that line, between its neighbours
    timeout_s: float = 0  # the --timeout that it ran out of
    is_our_fault: bool = False  # the machine could not judge it
    case: str = ""  # of an assignment
    points: float | None = None
    most_points: float | None = None


def graded_problems(judge: Judge, problems: Sequence[Problem], keep_batch: bool) -> list[Problem]:
    chosen = [problem if judge.card or keep_batch else emulated_batch(problem) for problem in problems]
    for problem in chosen:
        if problem.operation.name == "conv" and (
            reason := read_course_file(INTERFACE).why_not(problem, judge.arch)
        ):
            raise UserError(f"A course file cannot run {problem}: {reason}.")
        judge.admit(problem)
    return list(dict.fromkeys(chosen))


def require_verdicts(grades: Sequence[Grade], allows_missing: bool = False) -> None:
    """Refuses a run that says nothing of any student, before it replaces an earlier one's files."""
    found = [grade for grade in grades if grade.status != MISSING]
    if not found and not (allows_missing and grades):
        cause = f"In {grades[0].submission}: {grades[0].message}" if grades else "It is empty."
        raise UserError(f"The folder has nothing to judge. {cause}")
    if found and all(grade.is_our_fault for grade in found):
        raise UserError(f"No submission could be judged on this machine. {found[0].message}")


class Grader:
    def __init__(
        self,
        judge: Judge,
        emulator: Judge,
        problems: Sequence[Problem],
        out: Path,
        confined: bool,
        pattern: str,
    ) -> None:
        """`emulator` looks for the lines of the faults that a card has found."""
        self._judge, self._emulator, self._pattern = judge, emulator, pattern
        self._problems, self._confined = problems, confined
        self._turn, self._writing = threading.Lock(), threading.Lock()
        self._journal = out / JOURNAL
        check_output(self._journal)
        self._known: dict[str, Grade] = {}
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValueError, TypeError):  # a line that was cut short is judged again
                key, values = json.loads(line)
                grade = Grade(**values)
                if grade.status != Status.TIMEOUT or grade.timeout_s >= (judge.timeout or 0):
                    self._known[key] = grade

    def for_layers(self, problems: Sequence[Problem], pattern: str) -> "Grader":
        """Returns a grader of files, which shares this one's journal."""
        other = Grader.__new__(Grader)
        vars(other).update(vars(self), _problems=problems, _pattern=pattern)
        return other

    def grade(self, students: Sequence[Student]) -> Iterator[list[Grade]]:
        """Yields each student's grades, as soon as they are there. Everyone has a row for each layer."""
        futures = [self._judge.submit(self._grade_student, student) for student in students]
        return (future.result() for future in as_completed(futures))

    def _grade_student(self, student: Student) -> list[Grade]:
        with TemporaryDirectory(dir=self._judge.scratch) as folder:
            try:
                faults = student.copy_to(root := Path(folder).resolve())
            except UserError as error:
                return self._rows(student.name, MISSING, str(error))
            return self._grade_folder(student, root, faults)

    def _grade_folder(self, student: Student, root: Path, faults: Sequence[str]) -> list[Grade]:
        paths = find_submissions(root, self._pattern)
        grades = [grade for path in paths for grade in self._grade(path, root)]
        return grades or self._rows(student.name, MISSING, " ".join(faults) or why_none(root, self._pattern))

    def _grade(self, path: Path, root: Path) -> list[Grade]:
        failure = Status.COMPILE_ERROR
        try:
            file = read_submission(path, root, self._confined, self._problems[0].operation)
            keys = {self._key(file, problem): problem for problem in self._problems}
            failure = Status.NOT_CHECKED  # from here on it is the machine's, so it is not kept
            if missing := {key: problem for key, problem in keys.items() if key not in self._known}:
                self._judge_anew(file, missing, root)
        except Exception as error:  # whatever one file brings about, the rest go on
            rows = self._rows(str(path.relative_to(root)), failure.value, _relative(str(error), root))
            return [replace(row, is_our_fault=failure is Status.NOT_CHECKED) for row in rows]
        return [self._known[key] for key in keys]

    def _rows(self, name: str, status: str, message: str) -> list[Grade]:
        return [Grade(name, each.workload, each.batch, status, message=message) for each in self._problems]

    def _judge_anew(self, file: Headerless, problems: dict[str, Problem], root: Path) -> None:
        in_own_class(self._judge, self._problems[0], file)  # compiles while another has the card
        found: dict[str, list[Finding]] = {}
        with self._turn if self._judge.card else nullcontext():  # so that one process serves all its layers
            for key, problem in problems.items():
                earlier = next(
                    (f for f in found.values() if f[0].verdict.status is Status.COMPILE_ERROR), None
                )
                found[key] = earlier or self._findings(file, problem)
        for key, findings in found.items():
            self._keep(key, self._summary(file, problems[key], findings, root))

    def _findings(self, file: Headerless, problem: Problem) -> list[Finding]:
        """Returns the findings up to the first failure. A `solve` gets a whole `check`, on the emulator."""
        if isinstance(file, CourseFile):
            return list(judge_batches(self._judge, problem, file, Config(), timed=True))
        findings = list(check_layer(self._emulator, problem, [file]).findings)
        failures = [finding for finding in findings if finding.verdict.status is not Status.OK]
        return [*findings[:1], *(failure for failure in failures[:1] if failure is not findings[0])]

    def _keep(self, key: str, grade: Grade) -> None:
        self._known[key] = grade
        with self._writing, self._journal.open("a") as journal:
            journal.write("\n" + json.dumps([key, asdict(grade)]))

    def _summary(self, file: Headerless, problem: Problem, findings: Sequence[Finding], root: Path) -> Grade:
        first, last = findings[0].verdict, findings[-1]
        status, message = last.verdict.status, last.verdict.message
        was_built = status not in (Status.COMPILE_ERROR, Status.NOT_CHECKED)
        grade = Grade(
            *(file.name, problem.workload, problem.batch, status.value),
            precision=last.problem.precision.name if was_built else "",
            right_at=[finding.problem.batch for finding in findings if finding.verdict.status is Status.OK],
            notes=[_relative(note, root) for note in first.details.get("notes", ())],
        )
        if status is Status.OK:
            times: dict[str, Any] = {key: first.details.get(key) for key in ("op_time_us", "layer_time_us")}
            kernel_us = first.timing.time_us if first.timing else None
            return replace(grade, rel_error=first.rel_error, kernel_time_us=kernel_us, **times)
        if len(findings) > 1 and last.problem.layer == problem.layer:
            message = f"Right at batch {problem.batch}, but not at {last.problem.batch}. {message}"
        if self._judge.card and isinstance(file, CourseFile) and status in HIDDEN_BY_A_CARD:
            *_, again = judge_batches(self._emulator, emulated_batch(problem), file, Config())
            if again.verdict.status in HIDDEN_BY_A_CARD and _first_line(file, again.verdict.message):
                message += f"\nOn the emulator, at batch {again.problem.batch}: {again.verdict.message}"
        if line := _first_line(file, message):
            near = [n for n in file.lines({}) if n.file == line.file and abs(n.number - line.number) <= 2]
            place = _relative(f"{line.file}:{line.number}", root)
            grade = replace(grade, place=place, code=[(n.number, n.text[:200]) for n in near])
        return replace(grade, message=_relative(message, root), timeout_s=self._judge.timeout or 0)

    def _key(self, file: Headerless, problem: Problem) -> str:
        code = [(line.text, line.number) for line in file.lines({})]
        judged_by = self._judge.name, self._judge.arch.number, self._confined
        code += [(problem.operation.fingerprint, 0)] if problem.operation.fingerprint else []
        # A layer keeps its name in another dtype or layout.
        layer = str(problem) if problem.layer == problem.shape_text else problem.with_batch(problem.layer)
        return hashlib.sha256(repr((file.name, code, layer, judged_by)).encode()).hexdigest()[:24]


def _relative(message: str, root: Path) -> str:
    return message.replace(f"{root}/", "")


def _first_line(file: Headerless, message: str) -> Line | None:
    lines = {(line.file, str(line.number)): line for line in file.lines({})}
    files = "|".join({re.escape(name) for name, _ in lines})
    return next((lines[place] for place in re.findall(rf"({files}):(\d+)", message) if place in lines), None)
