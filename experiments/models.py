"""What `optimize` found for a PyTorch model, as it is stored in a record of the kind "model"."""

from collections.abc import Sequence
from dataclasses import dataclass

from experiments.winners import Choice
from tuner import Record
from variants import Config, Problem, built_in_variants
from variants.cards import Architecture

PYTORCH = "PyTorch"


@dataclass(frozen=True)
class ModelLayer:
    name: str
    layer: str
    batch: int
    precision: str
    kernel: str  # what runs it: a variant, or PyTorch where that is faster
    variant: str  # the best of ours, if any is right
    config: dict[str, int | float | str]
    before_us: float | None
    after_us: float | None
    seconds: float  # the model's budget
    activation: str = ""  # the steps of a generated one, for which the problem's SILU stands in

    @property
    def problem(self) -> Problem:
        return Problem.parse(self.layer, self.batch, self.precision)

    def choice(self, arch: Architecture) -> Choice | None:
        """Returns the stored kernel, or None if the variant no longer has that configuration."""
        problem, config = self.problem, Config(self.config)
        for variant in built_in_variants(problem.operation.name):
            if (
                variant.name == self.variant
                and variant.offers(config)
                and not variant.why_not(problem, arch, config)
            ):
                return Choice(variant, config, "results")
        return None


def layers_of(record: Record) -> list[ModelLayer]:
    return [ModelLayer(**values) for values in record.details["layers"]]


def stored_layers(records: Sequence[Record], gpu: str) -> dict[Problem, ModelLayer]:
    """Returns the latest layer of each problem on this card, from whichever model."""
    return {layer.problem: layer for r in latest_models(records) if r.gpu == gpu for layer in layers_of(r)}


def latest_models(records: Sequence[Record]) -> list[Record]:
    """Returns the latest record of each model, the oldest first. Its name and layers identify a model."""
    latest = {
        (r.workload, r.gpu, *((layer.layer, layer.batch, layer.precision) for layer in layers_of(r))): r
        for r in records
        if r.kind == "model"
    }
    return sorted(latest.values(), key=lambda record: record.created)
