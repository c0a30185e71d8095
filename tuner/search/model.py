"""The default sampler: Bayesian optimization over the list of legal configurations."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from tuner.search.acquisition import chance_above, expected_improvement, normal_scores
from tuner.search.covariance import Covariance
from tuner.search.grid import Floats, Grid
from tuner.search.history import History
from tuner.search.posterior import Posterior
from tuner.search.samplers import RandomSampler
from variants.space import Config, Space

RANDOM_STARTS = 6
RELEARN_GROWTH = 0.2  # the weights are learnt again whenever the trials have grown by this share
MOST_OBSERVED = 256  # beyond it, the model keeps the fastest trials and a sample of the others
LARGEST_POOL = 25_000  # a larger space is seen through a sample and the neighbours of its leaders
POOL_SAMPLE = 2_000
LEADERS = 3
MOST_CHOICES = 100  # for one parameter of a leader's neighbours
CAUTION = 2  # the power to which the chance of success is raised

Item = TypeVar("Item")
Times = Mapping[Config, float]  # infinite for a failure


class Candidates:
    """The configurations that the model chooses among."""

    def __init__(self, configs: Sequence[Config], grid: Grid) -> None:
        self.configs = configs
        self.positions = grid.positions(configs)
        self.taken = np.zeros(len(configs), dtype=bool)
        self._index = {config: index for index, config in enumerate(configs)}

    def take(self, configs: Iterable[Config]) -> None:
        self.taken[[self._index[config] for config in configs if config in self._index]] = True

    def best_first(self, promise: Floats) -> Iterator[Config]:
        """The free configurations. Few are ever wanted, so they are not sorted."""
        remaining = np.where(self.taken, -1, promise)
        while remaining[best := int(remaining.argmax())] >= 0:
            yield self.configs[best]
            remaining[best] = -1


class ModelSampler(RandomSampler):
    """Proposes the untried configuration from which a Gaussian process expects the most improvement."""

    _posterior: Posterior  # built by the first proposal that is not random

    def __init__(self, space: Space, seed: int = 0) -> None:
        super().__init__(space, seed)
        self._grid = Grid(space)
        self._covariance = Covariance(self._grid.traits)
        self._sees_everything = not space.is_sampled and len(space.candidates) <= LARGEST_POOL
        self._candidates = Candidates(space.candidates if self._sees_everything else [], self._grid)
        self._seen: set[Config] = set()
        self._observed: list[Config] = []  # the posterior's points, in its order
        self._leader: Config | None = None
        self._relearn_at = 0.0

    def propose(self, history: History) -> Config | None:
        times = {config: outcome.time_us or math.inf for config, outcome in history.finished.items()}
        if len(times) < RANDOM_STARTS or len(set(times.values())) < 2:
            return super().propose(history)
        self._catch_up(times, history.pending)
        if self._candidates.taken.all():
            return super().propose(history)
        return self._one_of_the_first(self._candidates.best_first(self._promise(times)))

    def _promise(self, times: Times) -> Floats:
        """Failures get a forecast of their own: scored as slow, they would hide a winner next to a limit."""
        observed = np.array([times.get(config, np.nan) for config in self._observed])  # NaN while pending
        scores = normal_scores(observed)
        promise = expected_improvement(*self._posterior.forecast(scores), best=float(np.nanmax(scores)))
        if np.isinf(observed).any():
            worked = np.where(np.isnan(observed), np.nan, np.isfinite(observed))
            promise *= chance_above(*self._posterior.forecast(worked), level=0.5) ** CAUTION
        return promise

    def _catch_up(self, times: Times, pending: list[Config]) -> None:
        news = [config for config in (*times, *pending) if config not in self._seen]
        self._seen.update(news)
        self._candidates.take(news)
        leader_moved = not self._sees_everything and self._leader != min(times, key=times.__getitem__)
        if len(times) >= self._relearn_at or len(news) > self._posterior.room or leader_moved:
            self._rebuild(times, pending)
            return
        for config in news:
            self._observed.append(config)
            self._posterior.observe(self._grid.positions([config]))

    def _rebuild(self, times: Times, pending: list[Config]) -> None:
        ranked = sorted(times, key=times.__getitem__)
        self._leader = ranked[0]
        if not self._sees_everything:
            self._candidates = Candidates(self._around(ranked[:LEADERS]), self._grid)
            self._candidates.take(self._seen)
        half = MOST_OBSERVED // 2
        self._observed = ranked[:half] + self._some(ranked[half:], half)
        growth = max(2, int(RELEARN_GROWTH * len(self._observed)))
        if len(times) >= self._relearn_at:
            timed = [config for config in self._observed if times[config] < math.inf]
            scores = normal_scores(np.array([times[config] for config in timed]))
            self._covariance.learn(self._grid.positions(timed), scores)
            self._relearn_at = len(times) + growth
        self._observed += pending
        observed = self._grid.positions(self._observed)
        self._posterior = Posterior(self._covariance, self._candidates.positions, observed, room=2 * growth)

    def _around(self, leaders: list[Config]) -> list[Config]:
        nearby = [
            leader.replace({name: value})
            for leader in leaders
            for name, values in self.space.params.items()
            for value in self._some(values, MOST_CHOICES)
        ]
        sample = self._some(self.space.candidates, POOL_SAMPLE)
        return list(dict.fromkeys([*filter(self.space.allows, nearby), *sample]))

    def _some(self, items: Sequence[Item], most: int) -> list[Item]:
        return self.random.sample(items, min(most, len(items)))
