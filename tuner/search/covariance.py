"""How alike the times of two configurations are expected to be, and learning that from the times so far.

The covariance has three terms. A constant allows for an unknown mean. An additive term gives each parameter
an effect of its own, which a few trials reveal. A Matérn term over the weighted distance in all traits
covers the ways in which parameters act together.
"""

from collections.abc import Sequence

import numpy as np

from tuner.search.grid import Floats, Positions, Trait

CONSTANT = 1.0
ADDITIVE = 1.5
ADDITIVE_DECAY = 3.0
PRIOR_VARIANCE = CONSTANT + ADDITIVE + 1.0  # of any one configuration; the Matérn term's share is 1

EXPECTED_NOISE = 0.02
LEAST_NOISE = 1e-3  # keeps the matrix invertible
PRIOR_SPREAD = 0.7  # of each weight's logarithm around its expected value
LEARNING_STEPS = 8
FIRST_STEP = 0.3


class Covariance:
    def __init__(self, traits: Sequence[Trait]) -> None:
        self._traits = traits
        self._expected = np.log([*(trait.expected_weight for trait in traits), EXPECTED_NOISE])
        self._log_weights = self._expected.copy()  # one for each trait, then the noise

    @property
    def noise(self) -> float:
        return float(np.exp(self._log_weights[-1])) + LEAST_NOISE

    def between(self, many: Positions, few: Positions) -> Floats:
        """A row for each of `many` and a column for each of `few`, in single precision for speed."""
        weights = np.exp(self._log_weights[:-1])
        squared = self._summed(self._tables(few, weights), many)
        return _matern(squared) + self._fixed_terms(many, few)

    def learn(self, points: Positions, scores: Floats) -> None:
        """Move the weights towards those that explain the scores best, by Rprop on the log posterior."""
        count = len(points)
        distances = np.array([t.distances(points)[points[:, t.param]].ravel() for t in self._traits])
        fixed = self._fixed_terms(points, points)
        steps = np.full_like(self._log_weights, FIRST_STEP)
        previous = np.zeros_like(steps)
        for _ in range(LEARNING_STEPS):
            weights = np.exp(self._log_weights)
            squared = (weights[:-1] @ distances).reshape(count, count)
            inverse = np.linalg.inv(_matern(squared) + fixed + self.noise * np.eye(count))
            alpha = inverse @ scores
            amplitude = max(float(scores @ alpha) / count, 1e-9)
            by_entry = (np.outer(alpha, alpha) / amplitude - inverse) / 2  # d log likelihood / d matrix
            by_weight = np.append(distances @ (by_entry * _matern_slope(squared)).ravel(), by_entry.trace())
            gradient = weights * by_weight - (self._log_weights - self._expected) / PRIOR_SPREAD**2
            steps *= np.where(gradient * previous < 0, 0.5, 1.2)
            self._log_weights += steps * np.sign(gradient)
            previous = gradient

    def _fixed_terms(self, many: Positions, few: Positions) -> Floats:
        tables = self._tables(few, ADDITIVE_DECAY * np.exp(self._expected[:-1]))
        return CONSTANT + self._summed([ADDITIVE / len(tables) * np.exp(-table) for table in tables], many)

    def _tables(self, few: Positions, weights: Floats) -> list[Floats]:
        """For each parameter, the weighted distance from each of its choices to each configuration."""
        tables: dict[int, Floats] = {}
        for trait, weight in zip(self._traits, weights, strict=True):
            tables[trait.param] = tables.get(trait.param, 0) + weight * trait.distances(few)
        return list(tables.values())

    @staticmethod
    def _summed(tables: Sequence[Floats], many: Positions) -> Floats:
        total = np.zeros((len(many), tables[0].shape[1]), dtype=np.float32)
        for table, choices in zip(tables, many.T, strict=True):
            total += table.astype(np.float32).take(choices, axis=0)
        return total


def _matern(squared: Floats) -> Floats:
    root = np.sqrt(5 * squared)
    covariance: Floats = (1 + root + root**2 / 3) * np.exp(-root)
    return covariance


def _matern_slope(squared: Floats) -> Floats:
    root = np.sqrt(5 * squared)
    slope: Floats = -5 / 6 * (1 + root) * np.exp(-root)
    return slope
