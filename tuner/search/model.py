"""The default sampler: Bayesian optimization over the list of legal configurations."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
import optuna
from optuna.trial import FrozenTrial

from tuner.search.acquisition import chance_above, expected_improvement, normal_scores
from tuner.search.covariance import Covariance
from tuner.search.grid import Floats, Grid
from tuner.search.posterior import Posterior
from tuner.search.samplers import RandomSampler
from variants.space import Config

RANDOM_STARTS = 6
RELEARN_GROWTH = 0.2  # the weights are learnt again whenever the trials have grown by this share
MOST_OBSERVED = 256  # beyond it, the model keeps the fastest trials and a sample of the others
LARGEST_POOL = 25_000  # a larger space is seen through a sample and the neighbours of the best few
POOL_SAMPLE = 2_000
BEST_FEW = 3
MOST_CHOICES = 100  # for one parameter of a neighbourhood
SUCCESS_POWER = 2  # the power to which the chance of success is raised

Item = TypeVar("Item")
Losses = Mapping[Config, float]  # infinite for a failure


class Candidates:
    """The configurations that the model chooses among."""

    def __init__(self, configs: Sequence[Config], grid: Grid) -> None:
        self.configs = configs
        self.positions = grid.positions(configs)
        self.taken = np.zeros(len(configs), dtype=bool)
        self._index = {config: index for index, config in enumerate(configs)}

    def take(self, configs: Iterable[Config]) -> None:
        self.taken[[self._index[config] for config in configs if config in self._index]] = True

    def best_first(self, acquisition: Floats) -> Iterator[Config]:
        """The untried configurations. Few are ever wanted, so they are not sorted."""
        remaining = np.where(self.taken, -1, acquisition)
        while remaining[best := int(remaining.argmax())] >= 0:
            yield self.configs[best]
            remaining[best] = -1


class ModelSampler(RandomSampler):
    """Suggests the untried configuration from which a Gaussian process expects the most improvement."""

    _posterior: Posterior  # built for the first suggestion that is not random

    def _start(self) -> None:
        super()._start()
        self._grid = Grid(self._space)
        self._covariance = Covariance(self._grid.features)
        self._scores_all = not self._space.is_sampled and len(self._space.candidates) <= LARGEST_POOL
        self._candidates = Candidates(self._space.candidates if self._scores_all else [], self._grid)
        self._seen: set[Config] = set()
        self._observed: list[Config] = []  # the posterior's points, in its order
        self._best: Config | None = None
        self._relearn_at = 0.0

    def ahead(self, expected: Sequence[Config], excluded: Container[Config]) -> Config | None:
        """The best to prepare for a later trial, given that the `expected` are being prepared."""
        ranked = chain(self._best_first([*self._history.pending, *expected]), self._untried())
        return next((config for config in ranked if config not in excluded), None)

    def best_of(self, configs: Sequence[Config]) -> Config:
        """By the trials alone: what is only being prepared may never be tried."""
        if not self._has_learnt:
            return configs[0]
        self._observe(self._history.losses, self._history.pending)
        trials = [config for config in self._observed if config in self._history]
        posterior = Posterior(
            self._covariance, self._grid.positions(configs), self._grid.positions(trials), 0
        )
        return configs[int(self._acquisition(posterior, trials).argmax())]

    @property
    def _has_learnt(self) -> bool:
        losses = self._history.losses
        return len(losses) >= RANDOM_STARTS and len(set(losses.values())) > 1

    def _ranked(self, study: optuna.Study, trial: FrozenTrial) -> Iterator[Config]:
        return self._best_first(self._history.pending)

    def _best_first(self, pending: list[Config]) -> Iterator[Config]:
        if not self._has_learnt:
            return self._untried()
        self._observe(self._history.losses, pending)
        if self._candidates.taken.all():
            return self._untried()
        return self._candidates.best_first(self._acquisition(self._posterior, self._observed))

    def _acquisition(self, posterior: Posterior, points: Sequence[Config]) -> Floats:
        """Failures get a forecast of their own: scored as slow, they would hide a winner next to a limit."""
        observed = np.array([self._history.losses.get(config, np.nan) for config in points])  # NaN if pending
        scores = normal_scores(observed)
        acquisition = expected_improvement(*posterior.forecast(scores), best=float(np.nanmax(scores)))
        if np.isinf(observed).any():
            worked = np.where(np.isnan(observed), np.nan, np.isfinite(observed))
            acquisition *= chance_above(*posterior.forecast(worked), level=0.5) ** SUCCESS_POWER
        return acquisition

    def _observe(self, losses: Losses, pending: list[Config]) -> None:
        unseen = [config for config in dict.fromkeys((*losses, *pending)) if config not in self._seen]
        self._seen.update(unseen)
        best_changed = not self._scores_all and self._best != min(losses, key=losses.__getitem__)
        if len(losses) >= self._relearn_at or len(unseen) > self._posterior.room or best_changed:
            self._rebuild(losses, pending)
            return
        self._candidates.take(unseen)
        for config in unseen:
            self._observed.append(config)
            self._posterior.observe(self._grid.positions([config]))

    def _rebuild(self, losses: Losses, pending: list[Config]) -> None:
        ranked = sorted(losses, key=losses.__getitem__)
        self._best = ranked[0]
        if not self._scores_all:
            self._candidates = Candidates(self._around(ranked[:BEST_FEW]), self._grid)
        self._seen = {*losses, *pending}  # what was prepared and passed over is a candidate again
        self._candidates.taken[:] = False
        self._candidates.take(self._seen)
        half = MOST_OBSERVED // 2
        self._observed = ranked[:half] + self._some(ranked[half:], half)
        growth = max(2, int(RELEARN_GROWTH * len(self._observed)))
        if len(losses) >= self._relearn_at:
            timed = [config for config in self._observed if math.isfinite(losses[config])]
            scores = normal_scores(np.array([losses[config] for config in timed]))
            self._covariance.learn(self._grid.positions(timed), scores)
            self._relearn_at = len(losses) + growth
        self._observed += [config for config in pending if config not in losses]
        observed = self._grid.positions(self._observed)
        self._posterior = Posterior(self._covariance, self._candidates.positions, observed, room=2 * growth)

    def _around(self, best: list[Config]) -> list[Config]:
        nearby = [
            config.replace({name: value})
            for config in best
            for name, values in self._space.params.items()
            for value in self._some(values, MOST_CHOICES)
        ]
        sample = self._some(self._space.candidates, POOL_SAMPLE)
        return list(dict.fromkeys([*filter(self._space.allows, nearby), *sample]))

    def _some(self, items: Sequence[Item], most: int) -> list[Item]:
        return self._random.sample(items, min(most, len(items)))
