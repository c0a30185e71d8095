"""Configurations as rows of numbers, and the ways in which two values of a parameter can differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from variants.space import Config, Space, Value

Floats = NDArray[np.floating]
Positions = NDArray[np.intp]

# How much each kind of difference is expected to matter, before the times say otherwise.
IDENTITY_WEIGHT = 0.07
SIZE_WEIGHT = 0.8
POWER_OF_TWO_WEIGHT = 0.2
SWITCH_WEIGHT = 0.45


@dataclass(frozen=True)
class Trait:
    """One way in which a parameter's values differ: along a scale or, if not `ordered`, just by name."""

    param: int
    levels: Floats  # one for each of the parameter's choices
    expected_weight: float
    ordered: bool = True

    def distances(self, positions: Positions) -> Floats:
        """Squared, from every choice (rows) to the choice in each configuration (columns)."""
        gaps = self.levels[:, None] - self.levels[positions[:, self.param]]
        return gaps**2 if self.ordered else (gaps != 0).astype(gaps.dtype)


class Grid:
    """The parameters that have more than one choice."""

    def __init__(self, space: Space) -> None:
        choices = {name: values for name, values in space.params.items() if len(values) > 1}
        self._place = {name: {value: i for i, value in enumerate(values)} for name, values in choices.items()}
        self.traits = [trait for i, values in enumerate(choices.values()) for trait in _traits(i, values)]

    def positions(self, configs: Sequence[Config]) -> Positions:
        """A row for each configuration, with each value's place among its parameter's choices."""
        columns = [[place[config[name]] for config in configs] for name, place in self._place.items()]
        return np.array(columns, dtype=np.intp).reshape(len(columns), len(configs)).T


def _traits(param: int, values: Sequence[Value]) -> list[Trait]:
    names = np.arange(len(values), dtype=float)
    if len(set(values)) <= 2 or any(isinstance(value, str) for value in values):
        return [Trait(param, names, SWITCH_WEIGHT, ordered=False)]
    numbers = np.array(values, dtype=float)
    # Sizes act by their ratios: 16 is as far from 32 as 128 is from 256.
    sizes = np.log(numbers) if numbers.min() > 0 else numbers.argsort().argsort().astype(float)
    traits = [
        Trait(param, names, IDENTITY_WEIGHT, ordered=False),
        Trait(param, (sizes - sizes.min()) / np.ptp(sizes), SIZE_WEIGHT),
    ]
    is_power_of_two = np.isin(np.frexp(numbers)[0], (0, 0.5))
    if is_power_of_two.any() and not is_power_of_two.all():
        traits.append(Trait(param, is_power_of_two.astype(float), POWER_OF_TWO_WEIGHT))
    return traits
