"""`check`, from the layer to its findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from experiments.winners import reasons_against, required_variants
from tuner import Judge, Status, check_variants
from tuner.validate.cases import awkward_problems, emulated_batch
from tuner.validate.check import Finding
from tuner.validate.sanitize import sanitize, sanitizer_path
from variants import Config, Problem, Variant, render


@dataclass(frozen=True)
class Check:
    problem: Problem
    device: str
    findings: Iterator[Finding]  # made as they are asked for
    skipped: dict[str, str]
    notes: list[str]  # what this check cannot see


def check_layer(
    judge: Judge,
    problem: Problem,
    variants: Sequence[Variant] = (),
    config: Config | None = None,
    use_sanitizer: bool = False,
    keep_batch: bool = False,
) -> Check:
    """Checks the variants thoroughly or, if none is given, every built-in one briefly."""
    if not judge.card and not keep_batch:
        small = emulated_batch(problem)
        # Some variants are written for one batch alone.
        if not any(variant.why_not(small, judge.arch, config) for variant in variants):
            problem = small
    judge.admit(problem)
    chosen = variants or required_variants(problem, judge.arch)
    findings = check_variants(judge, problem, chosen, config, thorough=bool(variants))
    notes = []
    if use_sanitizer and judge.card and sanitizer_path():
        findings = _with_sanitizer(judge, findings)
    elif use_sanitizer:
        lack = "is not installed (it comes with the CUDA Toolkit)" if judge.card else "needs a GPU"
        notes.append(f"compute-sanitizer {lack}, so it was not run. The emulator looks for the same faults.")
    elif judge.card:
        notes.append("A GPU can hide races and stray reads. `--sanitize` and `--device emulator` find them.")
    skipped = {} if variants else reasons_against(problem, judge.arch)
    return Check(problem, judge.name, findings, skipped, notes)


def _with_sanitizer(judge: Judge, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Each variant's first failure goes under the sanitizer; if it has none, a small awkward shape does."""
    firsts: dict[Variant, Finding] = {}
    failures: dict[Variant, Finding] = {}
    for finding in findings:
        yield finding
        firsts.setdefault(finding.variant, finding)
        if finding.verdict.status is not Status.OK:
            failures.setdefault(finding.variant, finding)
    for variant, suspect in (firsts | failures).items():
        status, problem, config = suspect.verdict.status, suspect.problem, suspect.config
        if status in (Status.OK, Status.WRONG, Status.CRASH):
            awkward = awkward_problems(variant, problem, judge.arch, config) if status is Status.OK else []
            cases = [*awkward, emulated_batch(problem), problem]
            case = next(case for case in cases if not variant.why_not(case, judge.arch, config))
            yield Finding(variant, case, config, sanitize(judge, render(variant, case, config, judge.arch)))
