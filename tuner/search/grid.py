"""Configurations as rows of numbers, and the ways in which two values of a parameter can differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from variants.space import Config, Space, Value

Floats = NDArray[np.floating]
Positions = NDArray[np.intp]

# How much each kind of difference is expected to matter, before the times say otherwise.
IDENTITY_WEIGHT = 0.07
SIZE_WEIGHT = 0.8
POWER_OF_TWO_WEIGHT = 0.2
SWITCH_WEIGHT = 0.45
MOST_LEVELS = 101  # a range with more values is searched at this many, evenly spaced


def distributions_of(space: Space) -> dict[str, BaseDistribution]:
    return {name: CategoricalDistribution(values) for name, values in space.params.items()}


def choices_of(distribution: Any) -> list[Value]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)  # type: ignore[arg-type]
    low, high, step = distribution.low, distribution.high, distribution.step
    levels = (np.geomspace if distribution.log else np.linspace)(low, high, MOST_LEVELS)
    if step:
        levels = low + np.round((levels - low) / step) * step
    kind = int if isinstance(distribution, IntDistribution) else float
    return [kind(level) for level in np.unique(levels.clip(low, high))]


@dataclass(frozen=True)
class Feature:
    """One way in which a parameter's values differ: along a scale or, if not `ordered`, just by name."""

    param: int
    levels: Floats  # one for each of the parameter's choices
    expected_weight: float
    ordered: bool = True


class Grid:
    """The parameters that have more than one choice."""

    def __init__(self, space: Space) -> None:
        choices = {name: values for name, values in space.params.items() if len(values) > 1}
        self._place = {name: {value: i for i, value in enumerate(values)} for name, values in choices.items()}
        self.features = [
            feature for i, values in enumerate(choices.values()) for feature in _features(i, values)
        ]

    def positions(self, configs: Sequence[Config]) -> Positions:
        """A row for each configuration, with each value's place among its parameter's choices."""
        columns = [[place[config[name]] for config in configs] for name, place in self._place.items()]
        return np.array(columns, dtype=np.intp).reshape(len(columns), len(configs)).T


def _features(param: int, values: Sequence[Value]) -> list[Feature]:
    names = np.arange(len(values), dtype=float)
    if len(set(values)) <= 2 or not all(isinstance(value, int | float) for value in values):
        return [Feature(param, names, SWITCH_WEIGHT, ordered=False)]
    numbers = np.array(values, dtype=float)
    # Sizes act by their ratios: 16 is as far from 32 as 128 is from 256.
    sizes = np.log(numbers) if numbers.min() > 0 else numbers.argsort().argsort().astype(float)
    features = [
        Feature(param, names, IDENTITY_WEIGHT, ordered=False),
        Feature(param, (sizes - sizes.min()) / np.ptp(sizes), SIZE_WEIGHT),
    ]
    is_power_of_two = np.isin(np.frexp(numbers)[0], (0, 0.5))
    if is_power_of_two.any() and not is_power_of_two.all():
        features.append(Feature(param, is_power_of_two.astype(float), POWER_OF_TWO_WEIGHT))
    return features
