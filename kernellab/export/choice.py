"""Which kernel is taken away."""

from pathlib import Path

from experiments.winners import Choice, best_choice, variant_choice
from tuner import Store
from tuner.devices.cuda.card import cards
from variants import Problem, UserError, Variant
from variants.cards import Architecture

OPERATIONS = ("conv", "gemm")


def check_operation(problem: Problem) -> None:
    if problem.operation.name not in OPERATIONS:
        raise UserError(f"{problem.workload} cannot be taken away. Choose a {' or '.join(OPERATIONS)} layer.")


def choose(
    problem: Problem, results: str | Path, arch: Architecture, variant: Variant | None = None
) -> Choice:
    """The layer's winner or, with `variant`, the best that is known of that one."""
    check_operation(problem)
    own = Store(results).read()
    if variant is None:
        gpu = next((card.name for card in cards() if card.arch == arch), "")
        return best_choice(problem, gpu, arch, own)
    if reason := variant.why_not(problem, arch):
        raise UserError(f"{variant.name} does not apply to {problem}: {reason}. Choose another variant.")
    return variant_choice(variant, problem, arch, own)
