"""Optuna samplers that suggest only legal, untried configurations: the base class and the plain ones."""

import random
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.search_space import intersection_search_space
from optuna.trial import FrozenTrial

from tuner.search.grid import Grid, choices_of, distributions_of
from tuner.search.history import History
from variants.space import Config, Space

Distributions = dict[str, BaseDistribution]

_LOCK = threading.RLock()  # for `optimize(n_jobs=...)`; not an attribute, so that a sampler can be pickled


class SpaceExhausted(optuna.TrialPruned):
    """Every legal configuration has been tried."""


class ExhaustiveSampler(optuna.samplers.BaseSampler):
    """Every configuration in the space's own order. Subclasses rank them otherwise.

    Without a space, it is that of the parameters which all the study's complete trials have.
    Any other parameter is drawn at random.
    """

    def __init__(self, space: Space | None = None, seed: int = 0) -> None:
        self._given = space
        self._seed = seed
        self._independent = optuna.samplers.RandomSampler(seed % 2**32)
        self._distributions = distributions_of(space) if space else {}
        self._study_name: str | None = None

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Distributions:
        if len(study.directions) > 1:
            raise ValueError(f"{type(self).__name__} needs a study with one objective.")
        if self._given:
            return self._distributions
        return intersection_search_space(study.get_trials(deepcopy=False))

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: Distributions
    ) -> dict[str, Any]:
        with _LOCK:
            self._follow(study, search_space)
            # Workers that sample at once rank alike, so each leaves the best few to earlier trials.
            rivals = sum(n < trial.number and c is None for n, c in self._history.unfinished.items())
            shortlist = list(islice(self._ranked(study, trial), rivals + 1))
        if self._given and not shortlist:
            with suppress(RuntimeError):  # only `optimize` can be stopped
                study.stop()
            raise SpaceExhausted
        return dict(shortlist[-1]) if shortlist else {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def history(self, study: optuna.Study) -> History:
        """The study's trials as they are now."""
        self._follow(study, self._distributions)
        return self._history

    def has_untried(self) -> bool:
        return next(self._untried(), None) is not None

    def _follow(self, study: optuna.Study, search_space: Distributions) -> None:
        if (study.study_name, search_space) != (self._study_name, self._distributions):
            self._study_name, self._distributions = study.study_name, search_space
            self._space = self._given or Space({name: choices_of(d) for name, d in search_space.items()})
            self._history = History(self._space)
            self._random = random.Random(self._seed)
            self._queue = deque(self._space.candidates)
            self._start()
        self._history.update(study)

    def _start(self) -> None:
        """Set up for a new study or space."""

    def _ranked(self, study: optuna.Study, trial: FrozenTrial) -> Iterator[Config]:
        """Untried configurations, the most promising first."""
        return self._untried()

    def _untried(self) -> Iterator[Config]:
        while self._queue and self._queue[0] in self._history:
            self._queue.popleft()
        yield from (config for config in self._queue if config not in self._history)
        if self._space.is_sampled:
            nearby = (
                near for tried in reversed(self._history.losses) for near in self._space.neighbours(tried)
            )
            yield from (config for config in nearby if config not in self._history)


class RandomSampler(ExhaustiveSampler):
    """Every configuration in a random order."""

    def _start(self) -> None:
        self._queue = deque(self._random.sample(self._space.candidates, len(self._queue)))


class TpeSampler(RandomSampler):
    """Optuna's TPE. An illegal or repeated suggestion is replaced by the nearest untried configuration."""

    def __init__(self, space: Space, seed: int = 0) -> None:
        super().__init__(space, seed)

    def _start(self) -> None:
        super()._start()
        self._tpe = optuna.samplers.TPESampler(seed=self._random.getrandbits(32), constant_liar=False)
        self._grid = Grid(self._space)
        self._candidates = list(self._queue)  # shuffled, so that ties fall at random
        self._positions = self._grid.positions(self._candidates)

    def _ranked(self, study: optuna.Study, trial: FrozenTrial) -> Iterator[Config]:
        joint = self._tpe.sample_relative(study, trial, self._tpe.infer_relative_search_space(study, trial))
        suggested = Config(
            (
                name,
                joint[name] if name in joint else self._tpe.sample_independent(study, trial, name, choices),
            )
            for name, choices in self._distributions.items()
        )
        if suggested not in self._history and self._space.allows(suggested):
            yield suggested
        differences = (self._positions != self._grid.positions([suggested])).sum(axis=1)
        nearest = (self._candidates[index] for index in np.argsort(differences, kind="stable"))
        yield from (config for config in nearest if config != suggested and config not in self._history)
        yield from self._untried()
