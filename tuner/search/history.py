"""A study's trials, read as configurations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from variants.space import Config, Space


@dataclass(frozen=True)
class Outcome:
    """One finished trial. Without a time it failed or was not timed, and spends budget all the same."""

    config: Config
    time_us: float | None
    details: Mapping[str, Any] = field(default_factory=dict)  # any JSON; the search only carries it


class History:
    """A finished trial never changes, so each is read once."""

    def __init__(self, space: Space) -> None:
        self.trials: list[FrozenTrial] = []
        self.unfinished: dict[int, Config | None] = {}  # by trial number; None until it has its parameters
        self.finished: dict[Config, Outcome] = {}  # complete or pruned
        self.failed: set[Config] = set()  # with no other trial that is finished
        self.losses: dict[Config, float] = {}  # of every trial that ended: lower is better, and a failure inf
        self._params = space.params

    def update(self, study: optuna.Study) -> None:
        trials = study.get_trials(deepcopy=False)
        sign = -1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else 1
        for number in [*self.unfinished, *range(len(self.trials), len(trials))]:
            trial = trials[number]
            config = self.unfinished.pop(number, None) or self._config_of(trial)
            if not trial.state.is_finished():
                self.unfinished[number] = config
            elif config is not None and config not in self.finished:
                value = trial.value if trial.state == TrialState.COMPLETE else None
                self.losses[config] = math.inf if value is None else sign * value
                if trial.state == TrialState.FAIL:
                    self.failed.add(config)
                else:
                    self.failed.discard(config)
                    self.finished[config] = Outcome(config, value, trial.user_attrs.get("details", {}))
        self.trials = trials

    @property
    def pending(self) -> list[Config]:
        return [config for config in self.unfinished.values() if config is not None]

    def __contains__(self, config: Config) -> bool:
        return config in self.losses or config in self.unfinished.values()

    def _config_of(self, trial: FrozenTrial) -> Config | None:
        """A number that lies between a parameter's choices counts as the nearest."""
        values = {}
        for name, choices in self._params.items():
            if name not in trial.params:
                return None
            value = trial.params[name]
            values[name] = value if value in choices else min(choices, key=lambda one: abs(one - value))
        return Config(values)
