"""From times to scores, and from a forecast of scores to the expected improvement."""

import math
from statistics import NormalDist

import numpy as np

from tuner.search.grid import Floats

NORMAL = NormalDist()
# Expected improvement on a standard normal, tabulated because NumPy has no erf.
Z_STEP, Z_LIMIT = 0.01, 12.0
IMPROVEMENT = np.array(
    [z * math.erfc(-z / math.sqrt(2)) / 2 + NORMAL.pdf(z) for z in np.arange(-Z_LIMIT, Z_LIMIT + 1, Z_STEP)]
)


def normal_scores(times: Floats) -> Floats:
    """Ranks as quantiles of the normal distribution, fastest highest, so that outliers do not dominate.

    What is not finite scores NaN.
    """
    timed = np.isfinite(times)
    ordered = np.sort(times[timed])
    ranks = (ordered.searchsorted(times[timed], "left") + ordered.searchsorted(times[timed], "right")) / 2
    scores = np.full(len(times), np.nan)
    scores[timed] = [-NORMAL.inv_cdf(share) for share in (ranks / len(ordered)).tolist()]
    return scores


def expected_improvement(means: Floats, deviations: Floats, best: float) -> Floats:
    z = np.clip((means - best) / deviations, -Z_LIMIT, Z_LIMIT)
    improvement: Floats = deviations * IMPROVEMENT[((z + Z_LIMIT) / Z_STEP).astype(np.intp)]
    return improvement


def chance_above(means: Floats, deviations: Floats, level: float) -> Floats:
    """The normal distribution's tail, by its logistic approximation."""
    chance: Floats = (1 + np.tanh(0.85 * (means - level) / deviations)) / 2
    return chance
