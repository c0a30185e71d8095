"""How alike the times of two configurations are expected to be, and learning that from the times so far.

The covariance has three terms. A constant allows for an unknown mean. An additive term gives each parameter
an effect of its own, which a few trials reveal. A Matérn term over the weighted distance in all features
covers the ways in which parameters act together.
"""

from collections.abc import Sequence

import numpy as np

from tuner.search.grid import Feature, Floats, Positions

CONSTANT = 1.0
ADDITIVE = 1.5
ADDITIVE_DECAY = 3.0
PRIOR_VARIANCE = CONSTANT + ADDITIVE + 1.0  # of any one configuration; the Matérn term's share is 1

EXPECTED_NOISE = 0.02
LEAST_NOISE = 1e-3  # keeps the matrix invertible
PRIOR_SPREAD = 0.7  # of each weight's logarithm around its expected value
LEARNING_STEPS = 8
FIRST_STEP = 0.3
BLOCK = 20_000  # entries computed at once, so that the temporaries stay in the CPU's cache


class Covariance:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._params = np.array([feature.param for feature in features], dtype=np.intp)
        self._membership = self._params == np.unique(self._params)[:, None]  # by parameter and feature
        self._is_ordered = np.array([feature.ordered for feature in features]).reshape(-1, 1, 1)
        most = max((len(feature.levels) for feature in features), default=0)
        self._levels = np.array([np.resize(feature.levels, most) for feature in features])
        self._expected = np.log([*(feature.expected_weight for feature in features), EXPECTED_NOISE])
        self._log_weights = self._expected.copy()  # one for each feature, then the noise

    @property
    def noise(self) -> float:
        return float(np.exp(self._log_weights[-1])) + LEAST_NOISE

    def between(self, many: Positions, few: Positions) -> Floats:
        """A row for each of `many` and a column for each of `few`, in single precision for speed."""
        tables = self._tables(few)
        result = np.empty((len(many), len(few)), dtype=np.float32)
        step = 1 + BLOCK // len(few)
        for start in range(0, len(many), step):
            squared, fixed = _summed(tables, many[start : start + step])
            np.add(_matern(squared)[0], fixed, out=result[start : start + step])
        return result

    def learn(self, points: Positions, scores: Floats) -> None:
        """Move the weights towards those that explain the scores best, by Rprop on the log posterior."""
        count = len(points)
        levels = self._levels_of(points)
        distances = self._distances(levels, levels).reshape(len(levels), -1)
        _, fixed = _summed(self._tables(points), points)
        steps = np.full_like(self._log_weights, FIRST_STEP)
        previous = np.zeros_like(steps)
        for _ in range(LEARNING_STEPS):
            weights = np.exp(self._log_weights)
            matern, root, decay = _matern((weights[:-1] @ distances).reshape(count, count))
            slope = -5 / 6 * (1 + root) * decay  # d matern / d squared distance
            inverse = np.linalg.inv(matern + fixed + self.noise * np.eye(count))
            alpha = inverse @ scores
            amplitude = max(float(scores @ alpha) / count, 1e-9)
            by_entry = (np.outer(alpha, alpha) / amplitude - inverse) / 2  # d log likelihood / d matrix
            by_weight = np.append(distances @ (by_entry * slope).ravel(), by_entry.trace())
            gradient = weights * by_weight - (self._log_weights - self._expected) / PRIOR_SPREAD**2
            steps *= np.where(gradient * previous < 0, 0.5, 1.2)
            self._log_weights += steps * np.sign(gradient)
            previous = gradient

    def _levels_of(self, points: Positions) -> Floats:
        return np.take_along_axis(self._levels, points.T[self._params], axis=1)

    def _distances(self, rows: Floats, columns: Floats) -> Floats:
        """Squared, for each feature, from each level in `rows` to each in `columns`."""
        gaps = rows[:, :, None] - columns[:, None, :]
        return np.where(self._is_ordered, gaps**2, gaps != 0)

    def _tables(self, few: Positions) -> Floats:
        """For each parameter and choice: its weighted distances to `few`, then its part of the rest."""
        distances = self._distances(self._levels, self._levels_of(few))  # by feature, choice and `few`
        weights = np.exp([self._log_weights[:-1], self._expected[:-1]])[:, None, :] * self._membership
        learnt, expected = np.tensordot(weights, distances, axes=1)  # each by parameter, choice and `few`
        fixed = (CONSTANT + ADDITIVE * np.exp(-ADDITIVE_DECAY * expected)) / len(expected)
        return np.concatenate([learnt, fixed], axis=2, dtype=np.float32)


def _summed(tables: Floats, many: Positions) -> tuple[Floats, Floats]:
    """The weighted squared distances, and the constant plus the additive term."""
    total = tables[0].take(many[:, 0], axis=0)
    for table, choices in zip(tables[1:], many.T[1:], strict=True):
        total += table.take(choices, axis=0)
    half = total.shape[1] // 2
    return total[:, :half], total[:, half:]


def _matern(squared: Floats) -> tuple[Floats, Floats, Floats]:
    """The Matérn 5/2 covariance, and the two parts that its slope shares."""
    root = np.sqrt(5 * squared)
    decay = np.exp(-root)
    return (1 + root * (1 + root / 3)) * decay, root, decay
