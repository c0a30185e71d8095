"""The few kernels that are worth timing on a layer that nobody has swept."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from experiments.winners import Choice, applicable_variants, candidates, recorded_failure, variant_choice
from tuner import Record
from variants import Config, Problem, Variant, built_in_variants
from variants.cards import Architecture

NEAREST, VARIANTS = 2, 4
FILLED = 0.7  # of the multiprocessors


def shortlist(problem: Problem, gpu: str, arch: Architecture, own: Sequence[Record]) -> list[Choice]:
    """The winners of the nearest sweeps, and the variants furthest down their lines of parents."""
    if not (variants := applicable_variants(problem, arch)):
        return []
    nearest = (
        c for c in candidates(problem, gpu, arch, own) if c.variant.is_built_in and c.origin != "default"
    )
    found = list(islice(nearest, NEAREST))
    for variant in sorted(variants, key=_ancestors, reverse=True)[:VARIANTS]:
        found.append(_filling_the_card(variant_choice(variant, problem, arch, own), problem, arch))
    return [choice for choice in found if not recorded_failure(choice, problem, own)]


def neighbours(choice: Choice, problem: Problem, arch: Architecture) -> Iterator[Choice]:
    """Each parameter in turn at its next larger and its next smaller legal value."""
    legal = list(choice.variant.space(problem, arch).neighbours(choice.config))
    for name, value in choice.config.items():
        line = sorted(
            [choice.config, *(c for c in legal if c[name] != value)], key=lambda config: config[name]
        )
        at = line.index(choice.config)
        yield from (Choice(choice.variant, c, "neighbour") for c in (*line[:at][-1:], *line[at + 1 : at + 2]))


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


def _ancestors(variant: Variant) -> int:
    parents = [other for other in built_in_variants(variant.op) if other.name == variant.parent]
    return 1 + _ancestors(parents[0]) if parents else 0
