"""Which kernel leaves the lab."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from experiments.winners import Choice, candidates, recorded_failure, variant_choice
from tuner import Store
from tuner.compile import Binary, build
from tuner.devices.cuda.card import cards
from tuner.verdict import Rejected
from variants import Problem, UserError, Variant, render
from variants.cards import Architecture

_store = cache(Store)  # a store parses each line once, however many layers ask


def choices(problem: Problem, results: str | Path, arch: Architecture) -> Iterator[Choice]:
    """Yields the kernels that could run the problem, the most promising first."""
    gpu = next((card.name for card in cards() if card.arch == arch), "")
    return candidates(problem, gpu, arch, _store(results).read())


def choose(
    problem: Problem, results: str | Path, arch: Architecture, variant: Variant | None = None
) -> tuple[Choice, Binary]:
    """Builds the first choice that can be launched or, with `variant`, its best known configuration."""
    own = _store(results).read()
    if variant and (reason := variant.why_not(problem, arch)):
        raise UserError(f"{variant.name} does not apply to {problem}: {reason}. Choose another variant.")
    ranked = [variant_choice(variant, problem, arch, own)] if variant else choices(problem, results, arch)
    faults = []
    for choice in ranked:
        subject = f"{choice.variant.name} with {choice.config}".removesuffix(" with ")
        if failure := recorded_failure(choice, problem, own):
            faults.append(f"{subject} is recorded as {failure.status} in {results}. {failure.message}")
            continue
        if (source := render(choice.variant, problem, choice.config, arch)).host:
            faults.append(f"{choice.variant.name} has a host function. Only [[launch]] can be exported.")
            continue
        try:
            return choice, build(source)
        except Rejected as rejected:
            faults.append(f"{subject} cannot run {problem} on {arch}. {rejected.message}")
    raise UserError(faults[0])
