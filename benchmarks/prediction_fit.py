"""Fits the model's constants to recorded times, by least squares on logarithms."""

from collections import Counter, defaultdict

import numpy as np

from tuner.predict.model import launch_us, resource_us

# Where each constant starts, and what the fit is drawn back to if the times say little about it.
GUESSES = {
    "float": 1, "integer": 1, "wide_integer": 1.5, "division": 20, "access": 1, "branch": 1.5, "barrier": 2,
    "folded": 0.2, "constant_operand": 0.5, "shared_wavefront": 1, "global_wavefront": 0.7, "cache_line": 0.4,
    "async_copy": 1, "spill": 2, "shared_collision": 2, "product": 1.2, "constant_wavefront": 2,
    "l2_read": 0.7, "l2_write": 1, "global_atomic": 2, "l2_latency": 260, "memory_latency": 400,
    "block_start": 500, "chain": 1, "code": 2, "block_rate": 150, "memory": 1, "overlap": 4, "hiding": 2,
    "launch_us": 1, "atomic_in_turn": 3, "hopper_mma": 1.7, "partial_write": 1,
}  # fmt: skip
PULL, OUTLIER, STEPS = 0.15, 0.15, 25


class Times:
    """Cases with their launches' facts side by side, as arrays."""

    def __init__(self, card, launches, measured_us, kernels, is_fitted):
        self.card, self.measured, self.kernels = card, np.array(measured_us), np.array(kernels)
        self.is_fitted = np.array(is_fitted)
        flat = [facts for each in launches for facts in each]
        self.case = np.repeat(np.arange(len(launches)), [len(each) for each in launches])
        names = {name for facts in flat for name in facts}
        self.facts = defaultdict(float, {n: np.array([facts.get(n, 0) for facts in flat]) for n in names})

    def predicted(self, constants):
        return np.bincount(self.case, launch_us(resource_us(self.facts, self.card, constants), constants))

    def fit(self, without=""):
        """A kernel with many cases weighs less for each, and a large error weighs less than its square."""
        sizes = Counter(self.kernels[self.is_fitted])
        weights = self.is_fitted * np.array(
            [(name != without) * min(1, 10 / sizes[name]) for name in self.kernels]
        )
        start = np.log(list(GUESSES.values()))

        def errors(logs):
            return np.log(self.predicted(dict(zip(GUESSES, np.exp(logs), strict=True))) / self.measured)

        logs, identity = start, np.eye(len(start))
        for _ in range(STEPS):
            now = errors(logs)
            slopes = np.array([(errors(logs + 1e-5 * unit) - now) / 1e-5 for unit in identity])
            weighted = slopes * weights / np.hypot(1, now / OUTLIER)
            curvature = weighted @ slopes.T + PULL**2 * identity
            step = np.linalg.solve(curvature, weighted @ now + PULL**2 * (logs - start))
            logs = logs - 0.6 * np.clip(step, -0.5, 0.5)
        return dict(zip(GUESSES, np.exp(logs).tolist(), strict=True))

    def left_out(self):
        """Each case's prediction by a fit that never saw its kernel."""
        found = np.zeros(len(self.measured))
        for name in set(self.kernels):
            found[self.kernels == name] = self.predicted(self.fit(without=name))[self.kernels == name]
        return found
