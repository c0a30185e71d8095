"""Which kernel each call of a schedule gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from experiments.layers import find_problem
from experiments.networks.schedule import Call, Schedule
from experiments.winners import Choice, best_choice, variant_choice
from tuner import Judge, Record, Status
from tuner.checking.cases import stand_in
from tuner.compile import Binary
from tuner.results.freshness import kernel_fields
from tuner.verdict import Rejected
from variants import Problem, UserError, Variant, built_in_variants, render
from variants.cards import Architecture
from variants.errors import option
from variants.training.simple_cnn import simple_cnn

GIVEN = "--variant"  # the origin of a choice that the user made
CHECKED_STEPS = 32  # over more steps, rounding flips some near tie, and elements cannot be compared


@dataclass(frozen=True)
class Kernel:
    call: Call
    choice: Choice
    binary: Binary

    def to_json(self) -> dict[str, Any]:
        choice = self.choice
        return dict(kernel_fields(choice.variant, self.call.problem, choice.config, self.binary.source.arch))


def named(problem: Problem) -> Problem:
    """Gives the problem its name in the catalogue, if it has one."""
    return find_problem(problem.layer, problem.batch, problem.precision.name)


def comparable(problem: Problem) -> Problem:
    """Returns the problem that stands for this one in a check or a sweep."""
    counts_steps = problem.operation is simple_cnn
    return named(problem.at_batch(min(problem.batch, CHECKED_STEPS)) if counts_steps else problem)


def assigned(
    variants: Sequence[Variant], calls: Sequence[Call], arch: Architecture
) -> dict[Problem, Variant]:
    """Each call goes to the first variant that applies to it."""
    problems = [call.problem for call in calls]
    return {p: variant for variant in reversed(variants) for p in problems if not variant.why_not(p, arch)}


def refuse_unused(variants: Sequence[Variant], calls: Sequence[Call], arch: Architecture) -> None:
    taken = assigned(variants, calls, arch)
    for variant in (variant for variant in variants if variant not in taken.values()):
        problems = [call.problem for call in calls if call.problem.operation.name == variant.op]
        if rival := next((taken[p] for p in problems if not variant.why_not(p, arch)), None):
            raise UserError(
                f"{rival.name} takes every layer that {variant.name} applies to. "
                f"Give one {option('variant')} for each operation."
            )
        why = variant.why_not(problems[0], arch) if problems else f"this stage has no {variant.op}"
        raise UserError(f"{variant.name} applies to no layer of the network: {why}.")


def build_kernels(
    judge: Judge, schedule: Schedule, stage: str, own: Sequence[Record], variants: Sequence[Variant] = ()
) -> list[Kernel]:
    """A variant takes the calls that it applies to, once it has passed its check there."""
    taken, choices = assigned(variants, schedule.calls, judge.arch), {}
    for problem in dict.fromkeys(call.problem for call in schedule.calls):
        if judge.card:
            judge.admit(named(problem))
        if problem in taken:
            choices[problem] = _checked(judge, comparable(problem), taken[problem], own)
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
    return Choice(variant, config, GIVEN)
