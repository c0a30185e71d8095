"""The few kernels that are worth timing on a layer that nobody has swept."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from experiments.priors import guesses
from experiments.recorded import recorded
from experiments.winners import Choice, applicable_variants, recorded_failure, variant_choice
from tuner import Record
from variants import Config, Problem, Variant
from variants.cards import Architecture

WITHIN = 2.0  # times the best guess
FILLED = 0.7  # of the multiprocessors


def shortlist(problem: Problem, gpu: str, arch: Architecture, own: Sequence[Record]) -> Iterator[Choice]:
    """The most promising first: the prior's best guess of each variant, and the variants that it lacks."""
    variants = applicable_variants(problem, arch)
    found = guesses(variants, problem, gpu, arch, own)
    best = {guess.variant: guess for guess in reversed(found)}
    guessed = [
        Choice(g.variant, g.config, "prior")
        for g in found
        if best[g.variant] is g and g.time_us <= WITHIN * found[0].time_us
    ]
    parents = {variant.parent for variant in variants}
    unknown = (
        variant_choice(v, problem, arch, own) for v in variants if v not in best and v.name not in parents
    )
    filled = (_filling_the_card(choice, problem, arch) for choice in chain(guessed[:2], unknown, guessed[2:]))
    seen = set()
    for choice in chain(filled, guessed[:1], _defaults_of_new(best, problem, arch)):
        if (key := (choice.variant, choice.config)) not in seen and not recorded_failure(
            choice, problem, own
        ):
            seen.add(key)
            yield choice


def neighbours(choice: Choice, problem: Problem, arch: Architecture) -> Iterator[Choice]:
    """Each parameter in turn at its next larger and its next smaller legal value."""
    legal = list(choice.variant.space(problem, arch).neighbours(choice.config))
    for name, value in choice.config.items():
        line = sorted(
            [choice.config, *(c for c in legal if c[name] != value)], key=lambda config: config[name]
        )
        at = line.index(choice.config)
        yield from (Choice(choice.variant, c, "neighbour") for c in (*line[:at][-1:], *line[at + 1 : at + 2]))


def _defaults_of_new(variants: Iterable[Variant], problem: Problem, arch: Architecture) -> Iterator[Choice]:
    """The prior takes a variant that it has not seen for its parent. The variant's author may know better."""
    seen = {record.variant for record in recorded("final")}
    return (Choice(v, v.default_config(problem, arch), "default") for v in variants if v.name not in seen)


def _filling_the_card(choice: Choice, problem: Problem, arch: Architecture) -> Choice:
    """Tiles that suit a large layer leave most of the card idle on a small one."""

    def blocks(config: Config) -> float:
        scope = choice.variant.scope(problem, config, arch)
        *_, last = (launch for launch in choice.variant.launches if launch.only_if(scope))
        return min(math.prod(size.whole_number(scope) for size in last.grid), FILLED * arch.multiprocessors)

    while True:
        best = max([choice, *neighbours(choice, problem, arch)], key=lambda each: blocks(each.config))
        if best is choice:
            return choice
        choice = best
