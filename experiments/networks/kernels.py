"""Which kernel each call of a schedule gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from experiments.layers import find_problem
from experiments.networks.schedule import Call, Schedule
from experiments.winners import Choice, best_choice, variant_choice
from tuner import Judge, Record, Status
from tuner.compile import Binary
from tuner.validate.cases import stand_in
from tuner.verdict import Rejected
from variants import Problem, UserError, Variant, built_in_variants, render


@dataclass(frozen=True)
class Kernel:
    call: Call
    choice: Choice
    binary: Binary


def named(problem: Problem) -> Problem:
    """With its name in the catalogue, if it has one."""
    return find_problem(problem.layer, problem.batch, problem.precision.name)


def build_kernels(
    judge: Judge, schedule: Schedule, stage: str, own: Sequence[Record], variant: Variant | None = None
) -> list[Kernel]:
    """`variant` takes every call that it applies to, once it has passed its check there."""
    problems = dict.fromkeys(call.problem for call in schedule.calls)
    reasons = {
        p: variant.why_not(p, judge.arch) for p in problems if variant and p.operation.name == variant.op
    }
    if variant and all(reasons.values()):
        why = next(iter(reasons.values()), f"this stage has no {variant.op}")
        raise UserError(f"{variant.name} applies to no layer of the network: {why}.")
    choices = {}
    for problem in problems:
        if judge.card:
            judge.admit(named(problem))
        if variant and problem in reasons and not reasons[problem]:
            choices[problem] = _checked(judge, named(problem), variant, own)
        else:
            choices[problem] = _built_in(judge, problem, stage, own, schedule.trains)
    sources = {problem: render(c.variant, problem, c.config, judge.arch) for problem, c in choices.items()}
    binaries = {problem: judge.submit(judge.compile, source) for problem, source in sources.items()}
    try:
        return [
            Kernel(call, choices[call.problem], binaries[call.problem].result()) for call in schedule.calls
        ]
    except Rejected as rejected:
        raise UserError(f"A kernel of the stage {stage} cannot be built. {rejected.message}") from None


def _built_in(judge: Judge, problem: Problem, stage: str, own: Sequence[Record], training: bool) -> Choice:
    if stage != "naive":
        return best_choice(problem, judge.name, judge.arch, own, training)
    naive = built_in_variants(problem.operation.name)[0]
    return Choice(naive, naive.default_config(problem, judge.arch), "default")


def _checked(judge: Judge, problem: Problem, variant: Variant, own: Sequence[Record]) -> Choice:
    """The network runs in this process, so a user's kernel is first tried in a worker that may die of it."""
    config = variant_choice(variant, problem, judge.arch, own).config
    case = problem if judge.card else stand_in(variant, problem, config, judge.arch) or problem
    verdict = judge.check(render(variant, case, config, judge.arch))
    if verdict.status is not Status.OK:
        raise UserError(f"{variant.name} on {case}: {verdict.status}. {verdict.message}")
    return Choice(variant, config, "--variant")
