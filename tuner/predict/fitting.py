"""Fits the model's constants to measured times, by least squares on logarithms."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tuner.predict.cards import Card
from tuner.predict.counts import Counts
from tuner.predict.model import facts_of, launch_us, resource_us

PULL, OUTLIER, STEPS = 0.15, 0.15, 25
MOST_WEIGHT = 10  # of a group, in times
BAND = 0.8  # of the times lie within the error factor


class Timed(NamedTuple):
    group: str  # what is left out of a fit together
    launches: Sequence[Counts]
    time_us: float


class Times:
    """Measured times. A fit starts from the card's constants, and is drawn back to them."""

    def __init__(self, card: Card, timed: Sequence[Timed]) -> None:
        self.card, self.groups = card, np.array([each.group for each in timed])
        self._measured = np.array([each.time_us for each in timed])
        launches = [(case, counts) for case, each in enumerate(timed) for counts in each.launches]
        self._cases, self._repeats = np.array([(case, counts.repeats) for case, counts in launches]).T
        facts = [facts_of(counts, card, timed[case].launches) for case, counts in launches]
        names = {name for each in facts for name in each}
        self._facts: Mapping[str, Any] = defaultdict(
            float, {n: np.array([each.get(n, 0) for each in facts]) for n in names}
        )

    def ratios(self, constants: Mapping[str, float]) -> Any:
        """Each predicted time over the measured one."""
        card = replace(self.card, constants=constants)
        return (
            np.bincount(self._cases, self._repeats * launch_us(resource_us(self._facts, card), card))
            / self._measured
        )

    def fit(self, without: str = "") -> dict[str, float]:
        """A group with many times weighs less for each, and a large error weighs less than its square."""
        sizes, names = Counter(self.groups), list(self.card.constants)
        weights = np.array([(name != without) * min(1, MOST_WEIGHT / sizes[name]) for name in self.groups])

        def errors(logs: Any) -> Any:
            return np.log(self.ratios(dict(zip(names, np.exp(logs), strict=True))))

        logs = start = np.log(list(self.card.constants.values()))
        identity = np.eye(len(start))
        for _ in range(STEPS):
            now = errors(logs)
            slopes = np.array([(errors(logs + 1e-5 * unit) - now) / 1e-5 for unit in identity])
            weighted = slopes * weights / np.hypot(1, now / OUTLIER)
            curvature = weighted @ slopes.T + PULL**2 * identity
            step = np.linalg.solve(curvature, weighted @ now + PULL**2 * (logs - start))
            logs = logs - 0.6 * np.clip(step, -0.5, 0.5)
        return {name: float(f"{value:.4g}") for name, value in zip(names, np.exp(logs), strict=True)}

    def left_out(self) -> Any:
        """Each ratio by a fit that never saw its group."""
        return sum(self.ratios(self.fit(without=name)) * (self.groups == name) for name in set(self.groups))


def error_factor(ratios: Any) -> float:
    return round(float(np.exp(np.quantile(abs(np.log(ratios)), BAND))), 2)
