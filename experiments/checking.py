"""`check`, from the layer to its findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from experiments.winners import applicable_variants, reasons_against
from tuner import Judge, Status, check_variants
from tuner.cases import awkward_problems, emulated_batch
from tuner.check import Finding
from tuner.compile import nvrtc
from tuner.sanitize import sanitize, sanitizer_path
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
        problem = (
            problem if any(variant.why_not(small, judge.arch, config) for variant in variants) else small
        )
    if not any(variant.why_not(problem, judge.arch, config) for variant in variants):
        judge.admit(problem)
    chosen = variants or applicable_variants(problem, judge.arch)
    findings = check_variants(judge, problem, chosen, config, thorough=bool(variants))
    notes = []
    if not nvrtc.version():
        notes.append("NVRTC is not installed, so the code was compiled as C++ only. See `doctor`.")
    if use_sanitizer and judge.card and sanitizer_path():
        findings = _with_sanitizer(judge, problem, findings)
    elif use_sanitizer:
        lack = "is not installed (it comes with the CUDA Toolkit)" if judge.card else "needs a GPU"
        notes.append(f"compute-sanitizer {lack}, so it was not run. The emulator looks for the same faults.")
    elif judge.card:
        notes.append("A GPU can hide races and stray reads. `--sanitize` and `--device emulator` find them.")
    return Check(
        problem, judge.name, findings, {} if variants else reasons_against(problem, judge.arch), notes
    )


def _with_sanitizer(judge: Judge, problem: Problem, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Each variant's first failure goes under the sanitizer; if it has none, a small awkward shape does."""
    suspects: dict[Variant, Finding] = {}
    for finding in findings:
        yield finding
        if finding.variant not in suspects or suspects[finding.variant].verdict.status is Status.OK:
            if finding.verdict.status is not Status.OK:
                suspects[finding.variant] = finding
            suspects.setdefault(finding.variant, finding)
    for variant, suspect in suspects.items():
        if suspect.verdict.status in (Status.OK, Status.WRONG, Status.CRASH):
            awkward = awkward_problems(variant, problem, judge.arch, suspect.config)
            small = [emulated_batch(suspect.problem), suspect.problem]
            cases = [*awkward, *small] if suspect.verdict.status is Status.OK else small
            case = next(case for case in cases if not variant.why_not(case, judge.arch, suspect.config))
            yield Finding(
                variant,
                case,
                suspect.config,
                sanitize(judge, render(variant, case, suspect.config, judge.arch)),
            )
