"""`check`: is a variant right, on several configurations and on awkward shapes too?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.judge import Judge
from tuner.validate.cases import QUICK_FLOPS, awkward_problems, covering_configs
from tuner.verdict import Status, Verdict
from variants import Config, Problem, Variant, render

# How many configurations to try on the layer itself, and on each awkward shape.
THOROUGH, BRIEF = (12, 4), (2, 1)


@dataclass(frozen=True)
class Finding:
    variant: Variant
    problem: Problem
    config: Config
    verdict: Verdict


def check_variants(
    judge: Judge,
    problem: Problem,
    variants: Sequence[Variant],
    config: Config | None = None,
    thorough: bool = True,
) -> Iterator[Finding]:
    """A variant whose default configuration is wrong is tried no further, nor is one that hangs."""
    judge.admit(problem)

    def try_case(variant: Variant, case: Problem, chosen: Config) -> Finding:
        verdict = judge.check(render(variant, case, chosen, judge.arch))
        if verdict.status is not Status.OK and case != problem:
            verdict = replace(verdict, message=f"{verdict.message}\n{_about_shape(case, problem)}")
        return Finding(variant, case, chosen, verdict)

    def first_case(variant: Variant) -> Finding:
        if reason := variant.why_not(problem, judge.arch, config):
            message = f"It does not apply to {problem}: {reason}."
            return Finding(variant, problem, config or Config(), Verdict(Status.INVALID, message))
        return try_case(variant, problem, config or variant.default_config(problem, judge.arch))

    for first in [judge.submit(first_case, variant) for variant in variants]:
        yield (finding := first.result())
        if finding.verdict.status is not Status.OK:
            continue
        cases = _further_cases(judge, finding.variant, problem, config, THOROUGH if thorough else BRIEF)
        futures = [judge.submit(try_case, finding.variant, *case) for case in cases]
        for future in futures:
            if not future.cancelled():
                yield (finding := future.result())
                if finding.verdict.status is Status.TIMEOUT:
                    for waiting in futures:
                        waiting.cancel()


def _about_shape(awkward: Problem, problem: Problem) -> str:
    changed = [name for name in problem.operation.options if awkward.shape[name] != problem.shape[name]]
    conditions = ", ".join(f'"{name} == {problem.shape[name]}"' for name in changed)
    fix = f"add {conditions} to `when`" if changed else "rule it out in `when`"
    return f"This shape is awkward on purpose. If the kernel is not meant for it, {fix}."


def _further_cases(
    judge: Judge, variant: Variant, problem: Problem, config: Config | None, counts: tuple[int, int]
) -> Iterator[tuple[Problem, Config]]:
    if config is None and (judge.card or problem.flops <= 4 * QUICK_FLOPS):
        for other in covering_configs(variant.space(problem, judge.arch), counts[0])[1:]:
            yield problem, other
    for awkward in awkward_problems(variant, problem, judge.arch, config):
        for other in [config] if config else covering_configs(variant.space(awkward, judge.arch), counts[1]):
            yield awkward, other
