"""Optuna samplers that propose only legal, untried configurations: the base class and the plain ones."""

import random
import secrets
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from tuner.search.grid import Grid
from tuner.search.history import History, Outcome
from variants.space import Config, Space

WIDEST_SPREAD = 8


def distributions(space: Space) -> dict[str, BaseDistribution]:
    return {name: CategoricalDistribution(values) for name, values in space.params.items()}


class LegalSampler(optuna.samplers.BaseSampler):
    """Chooses a whole configuration at once, since legality ties the parameters together."""

    def __init__(self, space: Space, seed: int = 0) -> None:
        self.space = space
        self.random = random.Random(seed)
        self._spread = 1

    @abstractmethod
    def propose(self, history: History) -> Config | None:
        """A legal configuration that is not in the history, or None if none is left."""

    def after_claim(self, won: bool) -> None:
        """Workers that know the same want the same, so one that lost a race strays from its first choice."""
        self._spread = max(1, self._spread - 1) if won else WIDEST_SPREAD

    def _one_of_the_first(self, ranked: Iterable[Config]) -> Config | None:
        shortlist = list(islice(ranked, self._spread))
        return secrets.choice(shortlist) if shortlist else None  # not seeded: the rival may share our seed

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return distributions(self.space)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        history = History()
        for other in study.get_trials(deepcopy=False):
            if other.params.keys() == search_space.keys():
                config = Config(other.params)
                if other.state.is_finished():
                    history.finished[config] = Outcome(config, other.value)
                else:
                    history.pending.append(config)
        return dict(self.propose(history) or {})

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise ValueError(f"The space is used up, or has no parameter {param_name}.")


class ExhaustiveSampler(LegalSampler):
    """Every candidate in the space's own order."""

    def __init__(self, space: Space, seed: int = 0) -> None:
        super().__init__(space, seed)
        self._queue = deque(self._order())

    def propose(self, history: History) -> Config | None:
        while self._queue and self._queue[0] in history:
            self._queue.popleft()
        if self._queue:
            return self._one_of_the_first(config for config in self._queue if config not in history)
        return self._beyond_the_sample(history) if self.space.is_sampled else None

    def _order(self) -> Iterable[Config]:
        return self.space.candidates

    def _beyond_the_sample(self, history: History) -> Config | None:
        nearby = (near for config in reversed(history.finished) for near in self.space.neighbours(config))
        return next((config for config in nearby if config not in history), None)


class RandomSampler(ExhaustiveSampler):
    """Every candidate in a random order."""

    def _order(self) -> Iterable[Config]:
        return self.random.sample(self.space.candidates, len(self.space.candidates))


class TpeSampler(RandomSampler):
    """Optuna's TPE. It knows nothing of rules or repeats, so such a wish gets the nearest free candidate."""

    def __init__(self, space: Space, seed: int = 0) -> None:
        super().__init__(space, seed)
        self._distributions = distributions(space)
        # A private copy of the study keeps the wishes out of the shared one.
        self._study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=self.random.getrandbits(32))
        )
        self._told: set[Config] = set()
        self._grid = Grid(space)
        self._candidates = list(self._queue)  # shuffled, so that ties fall at random
        self._positions = self._grid.positions(self._candidates)

    def propose(self, history: History) -> Config | None:
        for config, outcome in history.finished.items():
            if config not in self._told:
                self._tell(outcome)
        trial = self._study.ask(self._distributions)
        wish = Config(trial.params)
        self._study.tell(trial, state=TrialState.FAIL)
        if wish not in history and self.space.allows(wish):
            return wish
        differences = (self._positions != self._grid.positions([wish])).sum(axis=1)
        nearest = (self._candidates[index] for index in np.argsort(differences, kind="stable"))
        free = next((config for config in nearest if config not in history), None)
        return super().propose(history) if free is None else free

    def _tell(self, outcome: Outcome) -> None:
        self._told.add(outcome.config)
        self._study.add_trial(
            optuna.trial.create_trial(
                state=TrialState.PRUNED if outcome.time_us is None else TrialState.COMPLETE,
                value=outcome.time_us,
                params=dict(outcome.config),
                distributions=self._distributions,
            )
        )
