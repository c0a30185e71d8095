"""The prior that ships, learnt from the recorded sweeps by benchmarks/learn_prior.py."""

from collections.abc import Sequence
from functools import cache

from experiments.recorded import FOLDER, recorded
from tuner import Record
from tuner.select import Guess, Prior
from tuner.timing.ceilings import Ceilings
from variants import Problem, Variant
from variants.cards import Architecture
from variants.model.operations import OPERATIONS

FILE = FOLDER / "prior.npz"
LEAST_LAYERS = 10  # fewer say too little about another


def guesses(
    variants: Sequence[Variant], problem: Problem, gpu: str, arch: Architecture, own: Sequence[Record]
) -> list[Guess]:
    """Returns promising configurations, the fastest first, or none if the operation has few trials."""
    prior = _prior()
    variants = [v for v in variants if prior.knows(v.underlying(problem)[0].op)]
    if not variants:
        return []
    measured = [record for record in (*own[::-1], *recorded("ceilings")[::-1]) if record.kind == "ceilings"]
    ceilings = Ceilings(**max(measured, key=lambda record: record.gpu == gpu).details)
    return prior.guesses({v: v.space(problem, arch) for v in variants}, problem, arch, ceilings)


@cache
def _prior() -> Prior:
    return Prior.load(FILE)


def operations_with_data() -> list[str]:
    layers = {record.layer for record in recorded("final")}
    return [op for op in OPERATIONS if sum(layer.startswith(f"{op}:") for layer in layers) >= LEAST_LAYERS]
