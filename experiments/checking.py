"""`check`, from the layer to its findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from experiments.winners import reasons_against, required_variants
from tuner import Judge, Status, check_variants
from tuner.checking.cases import (
    AFFORDABLE_FLOPS,
    QUICK_FLOPS,
    awkward_cases,
    emulated_batch,
    halved,
    stand_in,
)
from tuner.checking.check import Finding
from tuner.checking.real_size import hold_to_limits, index_warning
from tuner.checking.sanitize import sanitize, sanitizer_path
from tuner.checking.shapes import Shapes
from variants import Config, Problem, Variant, render
from variants.cards import Architecture
from variants.errors import option


@dataclass(frozen=True)
class Check:
    problem: Problem
    device: str
    findings: Iterator[Finding]  # made as they are asked for
    skipped: dict[str, str]
    notes: list[str]  # what this check cannot see; complete once the findings are


def check_layer(
    judge: Judge,
    problem: Problem,
    variants: Sequence[Variant] = (),
    config: Config | None = None,
    use_sanitizer: bool = False,
    keep_batch: bool = False,
) -> Check:
    """Checks the variants thoroughly or, if none is given, all of the layer's: built-in ones only briefly."""
    asked = problem
    if not judge.card and not keep_batch:
        problem = _emulated(problem, variants, judge.arch, config)
    judge.admit(problem)
    chosen = variants or required_variants(problem, judge.arch)
    thorough = bool(variants) or not problem.operation.is_built_in
    findings = check_variants(judge, problem, chosen, config, thorough)
    notes = list(dict.fromkeys(variant.blind_spot for variant in chosen if variant.blind_spot))
    if problem != asked:
        notes.append(f"{asked} was not run. Without a GPU it is only held to the launch limits.")
        findings = _with_real_size(judge, asked, chosen, config, findings, notes)
    if thorough:
        findings = _noting_gaps(judge, problem, config, findings, notes)
    if use_sanitizer and judge.card and sanitizer_path():
        findings = _with_sanitizer(judge, findings)
    elif use_sanitizer:
        lack = "is not installed (it comes with the CUDA Toolkit)" if judge.card else "needs a GPU"
        notes.append(f"compute-sanitizer {lack}, so it was not run. The emulator looks for the same faults.")
    elif judge.card:
        notes.append("A GPU can hide races and stray reads. `--sanitize` and `--device emulator` find them.")
    skipped = {} if variants else reasons_against(problem, judge.arch)
    return Check(problem, judge.name, findings, skipped, notes)


def _emulated(
    problem: Problem, variants: Sequence[Variant], arch: Architecture, config: Config | None
) -> Problem:
    """Returns it with fewer images or, if that is forbidden or not enough, with other sizes smaller too."""
    small = emulated_batch(problem)
    if any(variant.why_not(small, arch, config) for variant in variants):
        small = problem
    if small.cost > QUICK_FLOPS and not problem.operation.is_built_in:
        chosen = variants or required_variants(problem, arch)
        shapes = Shapes(small, lambda other: not any(v.why_not(other, arch, config) for v in chosen))
        return halved(shapes) or small
    if small.cost <= AFFORDABLE_FLOPS or len(variants) != 1 or variants[0].why_not(problem, arch, config):
        return small
    return stand_in(variants[0], problem, config or variants[0].default_config(problem, arch), arch) or small


def _with_real_size(
    judge: Judge,
    problem: Problem,
    variants: Sequence[Variant],
    config: Config | None,
    findings: Iterator[Finding],
    notes: list[str],
) -> Iterator[Finding]:
    """Adds what can be told without running the problem, for the variants that have shown no other fault."""
    failed = set()
    for finding in findings:
        yield finding
        if finding.verdict.status is not Status.OK:
            failed.add(finding.variant)
    for variant in (variant for variant in variants if variant not in failed):
        if reason := variant.why_not(problem, judge.arch, config):
            notes.append(f"{variant.name} does not apply to {problem}: {reason}.")
        elif refusal := hold_to_limits(judge, variant, problem, config):
            yield refusal
        elif warning := index_warning(render(variant, problem, config, judge.arch)):
            notes.append(f"{variant.name}: {warning}")


def _noting_gaps(
    judge: Judge, problem: Problem, config: Config | None, findings: Iterator[Finding], notes: list[str]
) -> Iterator[Finding]:
    by_variant: dict[Variant, list[Finding]] = {}
    for finding in findings:
        yield finding
        by_variant.setdefault(finding.variant, []).append(finding)
    for variant, own in by_variant.items():
        if any(finding.verdict.status is not Status.OK for finding in own):
            continue
        if not variant.is_built_in and (quick := [each for each in own if each.problem.cost <= QUICK_FLOPS]):
            probed = next((each for each in quick if each.problem.cost <= QUICK_FLOPS / 20), quick[0])
            source = render(variant, probed.problem, probed.config, judge.arch)
            notes += [f"{variant.name}: {note}" for note in judge.probe(source)]
        if all(finding.problem == problem for finding in own):
            notes.append(f"{variant.name} was tried on no other shape: no small one meets its `when`.")
        configs = [config] if config else variant.space(problem, judge.arch).candidates
        legal = {value for other in configs for value in other.items()}
        if untried := legal.difference(*(finding.config.items() for finding in own)):
            values = [
                f"{n}={v}" for n, choices in variant.params.items() for v in choices if (n, v) in untried
            ]
            notes.append(
                f"{variant.name} was not tried with {', '.join(values)}. Use {option('config')}, or `sweep`."
            )


def _with_sanitizer(judge: Judge, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Sanitizes each variant's first failure or, if it has none, a few images and an awkward shape."""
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
            awkward = awkward_cases(variant, problem, judge.arch, config) if status is Status.OK else ()
            few = emulated_batch(problem)
            own = problem if variant.why_not(few, judge.arch, config) else few
            for case in (own, *(each.problem for each in islice(awkward, 1))):
                verdict = sanitize(judge, render(variant, case, config, judge.arch))
                yield Finding(variant, case, config, verdict)
                if verdict.status is not Status.OK:
                    break
