"""How much each parameter matters, judged from a sweep's trials."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tuner import Record

LEAST_TRIALS = 20
RIDGE = 1.0  # keeps a value that was tried only once from explaining its trial away


def importances(trials: Sequence[Record]) -> dict[str, float]:
    """Returns shares that add up to 1, the largest first, or none if the trials are too few or all alike.

    Log time is fitted as a sum of one effect for each parameter's value. A parameter matters by how much
    worse the fit gets without it, so one that merely went along with another in the search gets little.
    """
    timed = [trial for trial in trials if trial.time_us]
    configs = pd.DataFrame([dict(trial.config) for trial in timed], dtype=str)
    indicators = {str(n): pd.get_dummies(v, dtype=float) for n, v in configs.items() if v.nunique() > 1}
    if len(timed) < LEAST_TRIALS or len(indicators) < 2:
        return {}
    log_times = np.log([trial.time_us or 0 for trial in timed])
    log_times -= log_times.mean()

    def misfit(without: str | None) -> float:
        design = np.hstack([columns for name, columns in indicators.items() if name != without])
        design -= design.mean(axis=0)
        effects = np.linalg.solve(design.T @ design + RIDGE * np.eye(design.shape[1]), design.T @ log_times)
        return float(np.sum((log_times - design @ effects) ** 2) + RIDGE * effects @ effects)

    with_all = misfit(None)
    losses = {name: max(0.0, misfit(name) - with_all) for name in indicators}
    if (total := sum(losses.values())) < 1e-12:
        return {}
    return {name: losses[name] / total for name in sorted(losses, key=lambda name: -losses[name])}
