"""`check`: is a variant right, on several configurations and on awkward shapes too?"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from tuner.checking.cases import (
    GRID_LIMIT,
    QUICK_FLOPS,
    Case,
    awkward_cases,
    covering_configs,
    past_grid_limit,
)
from tuner.checking.shrink import Shrinker
from tuner.compile.signature import CONSTANT_TOO_SMALL
from tuner.judge import Judge
from tuner.verdict import Status, Verdict
from variants import Config, Problem, UserError, Variant, render

# How many configurations to try on the layer itself, and how many awkward shapes.
THOROUGH, BRIEF = (12, 20), (2, 4)
SHRUNK = (Status.WRONG, Status.CRASH, Status.INVALID, Status.COMPILE_ERROR)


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
    """A variant that fails on the layer gets no awkward shapes, and those stop at the first failure."""
    judge.admit(problem)

    def first_finding(variant: Variant) -> Finding:
        if reason := variant.why_not(problem, judge.arch, config):
            message = f"It does not apply to {problem}: {reason}."
            return Finding(variant, problem, config or Config(), Verdict(Status.INVALID, message))
        chosen = config or variant.default_config(problem, judge.arch)
        varied = thorough and bool(judge.card or problem.cost <= QUICK_FLOPS or not variant.is_built_in)
        verdict = judge.check(render(variant, problem, chosen, judge.arch), varied)
        return Finding(variant, problem, chosen, verdict)

    for future in [judge.submit(first_finding, variant) for variant in variants]:
        yield (first := future.result())
        if first.verdict.status is Status.OK:
            yield from _further_findings(judge, first, config, *THOROUGH if thorough else BRIEF)


def _further_findings(
    judge: Judge, first: Finding, config: Config | None, most_configs: int, most_shapes: int
) -> Iterator[Finding]:
    variant, layer, configs = first.variant, first.problem, [first.config]
    if config is None and (judge.card or layer.cost <= 4 * QUICK_FLOPS):
        configs = covering_configs(variant.space(layer, judge.arch), most_configs)

    def verdict_of(case: Case) -> Verdict:
        try:
            source = render(variant, *case, judge.arch)
        except UserError as error:  # the header's arithmetic fails here
            return Verdict(Status.INVALID, str(error))
        return judge.check(source, varied=case.problem != layer and case.problem.batch < GRID_LIMIT)

    awkward = islice(awkward_cases(variant, layer, judge.arch, config, configs), most_shapes)
    huge = past_grid_limit(variant, layer, judge.arch, config) if most_shapes > BRIEF[1] else ()
    cases = chain((Case(layer, other) for other in configs[1:]), awkward, huge)
    has_failed = False
    for case, verdict in _in_order(judge, verdict_of, cases):
        if case.problem != layer and has_failed:
            return
        if case.problem != layer and CONSTANT_TOO_SMALL.search(verdict.message):
            continue  # the array's size rules the shape out, as `when` would
        has_failed |= verdict.status is not Status.OK
        if case.problem != layer and verdict.status in SHRUNK and case.problem.batch < GRID_LIMIT:
            shrinker = Shrinker(variant, judge.arch, Case(layer, first.config), verdict_of)
            case, verdict = shrinker.explain(case, verdict)
        yield Finding(variant, *case, verdict)
        if verdict.status is Status.TIMEOUT or (has_failed and case.problem != layer):
            return


def _in_order(
    judge: Judge, verdict_of: Callable[[Case], Verdict], cases: Iterable[Case]
) -> Iterator[tuple[Case, Verdict]]:
    """Starts only as many ahead as keep the judge busy, since a failure makes the rest needless."""
    started = ((case, judge.submit(verdict_of, case)) for case in cases)
    running = deque(islice(started, judge.depth))
    while running:
        case, future = running.popleft()
        yield case, future.result()
        running.extend(islice(started, 1))
