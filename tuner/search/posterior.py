"""A Gaussian process's forecast for a fixed pool of configurations, updated one observation at a time."""

import numpy as np

from tuner.search.covariance import PRIOR_VARIANCE, Covariance
from tuner.search.grid import Floats, Positions

LEAST_VARIANCE = 1e-6


class Posterior:
    """It keeps L⁻¹ and L⁻¹ K(observed, pool), where L is the Cholesky factor of the observed covariance.

    Neither depends on the scores, and a new point adds one row to each. So a suggestion costs a few
    matrix-vector products, even though every new time changes all the ranks.
    """

    def __init__(self, covariance: Covariance, pool: Positions, observed: Positions, room: int) -> None:
        self._covariance = covariance
        self._points = np.asfortranarray(
            np.vstack([pool, observed, np.zeros((room, pool.shape[1]), np.intp)])
        )
        self._pool_size = len(pool)
        self._count = count = len(observed)
        matrix = covariance.between(observed, observed) + covariance.noise * np.eye(count)
        whitener = np.linalg.inv(np.linalg.cholesky(matrix))
        self._whitened = np.empty((count + room, len(pool)), dtype=np.float32)
        whitened = self._whitened[:count]
        np.matmul(whitener.astype(np.float32), covariance.between(pool, observed).T, out=whitened)
        self._variance = PRIOR_VARIANCE - np.einsum("ij,ij->j", whitened, whitened)
        self._whitener = np.pad(whitener, (0, room))

    @property
    def room(self) -> int:
        """How many more points `observe` can take."""
        return len(self._whitener) - self._count

    def observe(self, point: Positions) -> None:
        """Add one configuration, given as a single row."""
        count, pool_size = self._count, self._pool_size
        covariances = self._covariance.between(self._points[: pool_size + count], point)[:, 0]
        whitener = self._whitener[:count, :count]
        row = whitener @ covariances[pool_size:]
        pivot = np.sqrt(max(PRIOR_VARIANCE - row @ row, 0) + self._covariance.noise)
        explained = row.astype(np.float32) @ self._whitened[:count]
        self._whitened[count] = (covariances[:pool_size] - explained) / float(pivot)
        self._whitener[count, : count + 1] = np.append(-row @ whitener, 1) / pivot
        self._variance -= self._whitened[count] ** 2
        self._points[pool_size + count] = point[0]
        self._count += 1

    def forecast(self, scores: Floats) -> tuple[Floats, Floats]:
        """The pool's means and standard deviations, from a score for each observed point.

        A point that scores NaN, such as a pending one, leaves the means alone. It still shrinks the
        deviations around it, which sends the next suggestion elsewhere.
        """
        count = len(scores)
        unscored = np.isnan(scores)
        whitener = self._whitener[:count, :count]
        residuals = whitener @ np.nan_to_num(scores)
        if unscored.any():  # give them their most likely scores: those that make the residuals smallest
            free = whitener[:, unscored]
            residuals -= free @ np.linalg.solve(free.T @ free, free.T @ residuals)
        amplitude = max(float(residuals @ residuals) / int(count - unscored.sum()), LEAST_VARIANCE)
        means = residuals.astype(np.float32) @ self._whitened[:count]
        return means, np.sqrt(amplitude * np.maximum(self._variance, LEAST_VARIANCE))
