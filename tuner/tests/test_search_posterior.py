import numpy as np
from numpy.testing import assert_allclose

from tuner.search.covariance import Covariance
from tuner.search.grid import Grid
from tuner.search.posterior import Posterior
from variants.space import Space

SPACE = Space({"A": [1, 2, 3, 4, 8], "B": [0, 1, 2, 3], "C": ["x", "y", "z"]})
GRID = Grid(SPACE)
POOL = GRID.positions(SPACE.candidates)


def test_updates_agree_with_the_textbook_formulas():
    generator = np.random.default_rng(0)
    points, scores = generator.permutation(POOL)[:12], generator.normal(size=12)
    scores[[3, 10]] = np.nan
    covariance = Covariance(GRID.features)
    posterior = Posterior(covariance, POOL, points[:7], room=5)
    for point in points[7:]:
        posterior.observe(point[None])
    means, deviations = posterior.forecast(scores)

    matrix = covariance.between(points, points) + covariance.noise * np.eye(12)
    cross, scored = covariance.between(POOL, points), ~np.isnan(scores)
    alpha = np.linalg.solve(matrix[scored][:, scored], scores[scored])
    variances = np.diag(covariance.between(POOL, POOL) - cross @ np.linalg.solve(matrix, cross.T))
    assert_allclose(means, cross[:, scored] @ alpha, atol=1e-3)
    assert_allclose(deviations**2, variances * (scores[scored] @ alpha) / 10, atol=1e-3)


def test_learning_finds_the_parameter_that_matters():
    def likeness_across_a_and_b(scores):
        covariance = Covariance(GRID.features)
        covariance.learn(POOL, scores)
        return covariance.between(np.array([[1, 0, 0], [0, 1, 0]]), np.array([[0, 0, 0]]))[:, 0]

    when_a_matters = likeness_across_a_and_b(np.cos(3.0 * POOL[:, 0] + POOL[:, 2]))
    when_b_matters = likeness_across_a_and_b(np.cos(3.0 * POOL[:, 1] + POOL[:, 2]))
    assert when_a_matters[0] < when_b_matters[0]
    assert when_a_matters[1] > when_b_matters[1]
