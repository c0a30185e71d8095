"""What a course file is held to: its own precision class, on the layer that was asked for, at any batch."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from experiments.checking import Check, check_layer
from experiments.layers import find_problem
from tuner import Judge, Status, Verdict
from tuner.checking.cases import AFFORDABLE_FLOPS, emulated_batch
from tuner.checking.check import Finding
from tuner.checking.sanitize import sanitize, sanitizer_path
from tuner.devices.course_module import NO_STRIDE
from tuner.verdict import Rejected
from variants import Config, Problem, UserError, Variant, render
from variants.course import PRECISIONS, CourseFile
from variants.errors import option

AWKWARD_BATCH = 13  # a prime over 10, which leaves a remainder with any usual number of streams
OTHER_SHAPES = (
    "conv:C=3,H=21,W=38,M=5,K=7",
    "conv:C=2,H=19,W=17,M=3,K=3",
    "conv:C=3,H=23,W=26,M=4,K=3,STRIDE=2",
    "conv:C=1,H=31,W=29,M=2,K=3,STRIDE=3",
    "conv:C=7,H=12,W=12,M=19,K=5",
)


def in_own_class(judge: Judge, problem: Problem, variant: Variant, config: Config | None = None) -> Problem:
    """Returns the problem in the class that a course file compiles to, unless its own class is looser."""
    if isinstance(variant, CourseFile) and not variant.why_not(problem, judge.arch):
        with suppress(Rejected):  # the verdict will say so
            small = problem if judge.card else emulated_batch(problem)
            own = judge.precision_of(render(variant, small, config, judge.arch))
            return find_problem(
                problem.layer, problem.batch, max(own, problem.precision.name, key=PRECISIONS.index)
            )
    return problem


def by_class(judge: Judge, problem: Problem, variants: Sequence[Variant]) -> dict[Problem, list[Variant]]:
    """Groups the variants by precision class, since course files may differ and classes are ranked apart."""
    groups: dict[Problem, list[Variant]] = {}
    for variant, found in [(v, judge.submit(in_own_class, judge, problem, v)) for v in variants]:
        groups.setdefault(found.result(), []).append(variant)
    return groups or {problem: []}


def judge_batches(
    judge: Judge, problem: Problem, file: CourseFile, config: Config, timed: bool = False
) -> Iterator[Finding]:
    """Judges the file at the problem's batch and at awkward ones, and stops at the first failure."""
    if reason := file.why_not(problem, judge.arch):
        yield Finding(file, problem, config, Verdict(Status.INVALID, f"It does not apply: {reason}."))
        return
    problem = in_own_class(judge, problem, file, config)
    for case in map(problem.at_batch, dict.fromkeys([problem.batch, 1, AWKWARD_BATCH])):
        if case.batch > problem.batch and not judge.card and case.cost > AFFORDABLE_FLOPS:
            continue
        source = render(file, case, config, judge.arch)
        if timed and judge.card and case == problem:
            verdict = judge.measure(source)
        else:
            verdict = judge.check(source, varied=case.batch == 1)
        yield Finding(file, case, config, verdict)
        if verdict.status is not Status.OK:
            return


def check_with_files(
    judge: Judge,
    problem: Problem,
    variants: Sequence[Variant],
    config: Config | None,
    use_sanitizer: bool,
    keep_batch: bool,
) -> Check:
    """Does what `check_layer` does, for variants among which may be course files."""
    files = [variant for variant in variants if isinstance(variant, CourseFile)]
    others = [variant for variant in variants if variant not in files]
    if not files:
        return check_layer(judge, problem, others, config, use_sanitizer, keep_batch)
    small = problem if judge.card or keep_batch else emulated_batch(problem)
    judge.admit(small)
    check = Check(small, judge.name, iter(()), {}, [])
    if others:
        check = check_layer(judge, problem, others, config, use_sanitizer, keep_batch)
    elif small != problem:
        check.notes.append(f"{problem} was not run. Give {option('batch')} to emulate it.")
    elif judge.card and not use_sanitizer:
        check.notes.append("A GPU can hide races and stray reads. `--device emulator` finds them.")
    if use_sanitizer and not others and not (judge.card and sanitizer_path()):
        raise UserError(
            f"{option('sanitize', True)} needs a GPU and the CUDA Toolkit. "
            "The emulator looks for the same faults."
        )
    for file in files:  # all compile at once
        judge.submit(in_own_class, judge, small, file, config)
    own = (_check(judge, small, file, config or Config(), use_sanitizer, check.notes) for file in files)
    return replace(check, findings=chain(*own, check.findings))


def _check(
    judge: Judge, problem: Problem, file: CourseFile, config: Config, use_sanitizer: bool, notes: list[str]
) -> Iterator[Finding]:
    findings = []
    for finding in judge_batches(judge, problem, file, config):
        findings.append(finding)
        yield finding
    notes += [f"{file.name}: {note}" for note in findings[0].verdict.details.get("notes", ())]
    last = findings[-1]
    if use_sanitizer and judge.card and last.verdict.status in (Status.OK, Status.WRONG, Status.CRASH):
        case = last.problem.at_batch(min(last.problem.batch, AWKWARD_BATCH))
        yield Finding(file, case, config, sanitize(judge, render(file, case, config, judge.arch)))
    for shape in OTHER_SHAPES if last.verdict.status is Status.OK else ():
        other = find_problem(shape, 2, last.problem.precision.name)
        verdict = judge.check(render(file, other, config, judge.arch))
        if verdict.status is not Status.OK and verdict.message != NO_STRIDE:
            cause = verdict.message.partition("\n")[0]
            notes.append(f"{file.name} fails on {shape}, which was not asked of it: {cause}")
            return
