"""A sweep's Optuna study: ask for a configuration, measure it, tell the outcome.

A RUNNING trial is a claim, COMPLETE has a time, PRUNED finished without one, and FAIL is a claim that was
given up. It spends no budget, and its configuration is tried again.
"""

import hashlib
import json
import math
import random
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Self

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import InMemoryStorage
from optuna.trial import TrialState

from tuner.search.grid import distributions_of
from tuner.search.heartbeat import Heartbeat
from tuner.search.history import Outcome
from tuner.search.model import ModelSampler
from tuner.search.samplers import ExhaustiveSampler, RandomSampler, SpaceExhausted, TpeSampler
from tuner.search.storage import Storage, open_storage
from variants.errors import UserError, suggestion
from variants.space import Config, Space

LONGEST_NAME = 480  # Optuna's databases hold 512 characters
LONGEST_BACKOFF_S = 0.1
SAMPLER_TYPES: dict[str, type[ExhaustiveSampler]] = {
    "model": ModelSampler,
    "tpe": TpeSampler,
    "random": RandomSampler,
    "exhaustive": ExhaustiveSampler,
}
SAMPLERS = tuple(SAMPLER_TYPES)


class Search:
    """One worker's part in the search of one space. Call it from one thread.

    Workers that give the same storage, name and parameters share a study. `known` holds outcomes from
    earlier runs, and `first` the configurations to try before any that the sampler suggests.
    """

    def __init__(
        self,
        space: Space,
        *,
        name: str = "search",
        sampler: str = "model",
        seed: int = 0,
        storage: Storage | str | None = None,
        known: Iterable[Outcome] = (),
        first: Iterable[Config] = (),
    ) -> None:
        if sampler not in SAMPLERS:
            raise UserError(f"There is no sampler named {sampler!r}. {suggestion(sampler, SAMPLERS)}")
        self._storage = storage if isinstance(storage, Storage) else open_storage(storage)
        self._sampler = SAMPLER_TYPES[sampler](space, seed)
        self._space = space
        self._distributions = distributions_of(space)
        self._first = deque(filter(space.allows, first))
        self._claims: dict[Config, optuna.Trial] = {}
        with self._storage.explained():
            self.study = optuna.create_study(
                storage=self._storage.backend,
                sampler=self._sampler,
                study_name=_study_name(name, space),
                load_if_exists=True,
            )
            self._history = self._sampler.history(self.study)
            present = set(self._history.finished)
            for outcome in known:
                if space.allows(outcome.config) and outcome.config not in present:
                    present.add(outcome.config)
                    self._add(outcome)
        self._heartbeat = Heartbeat(self.study, self._storage)

    def ask(self, budget: int, among: Sequence[Config] = ()) -> Config | None:
        """A legal configuration that no worker has tried or claimed. Many may be asked before any is told.

        None when all workers' finished and claimed trials reach the budget, or the space is used up.
        With `among`, it is the most promising of those.
        """
        with self._storage.explained():
            while self.spent < budget:
                if (wanted := self._wanted()) is not None:
                    self.study.enqueue_trial(dict(wanted))
                elif among and isinstance(self._sampler, ModelSampler):
                    self.study.enqueue_trial(dict(self._sampler.best_of(among)))
                elif not self._sampler.has_untried():
                    break
                if (config := self._claim(budget)) is not None:
                    return config
                time.sleep(random.uniform(0, LONGEST_BACKOFF_S))  # the other worker may be retrying too
        return None

    @property
    def can_choose_late(self) -> bool:
        """Only the model gains by it. Workers that share a study would all compile the same."""
        return isinstance(self._sampler, ModelSampler) and isinstance(self._storage.backend, InMemoryStorage)

    @property
    def has_first(self) -> bool:
        return self._wanted() is not None

    @property
    def spent(self) -> int:
        """The trials that are finished or claimed."""
        return len(self._running()) + len(self._history.finished)

    def has_tried(self, config: Config) -> bool:
        return config in self._history

    def suggest(self, expected: Sequence[Config], excluded: Sequence[Config]) -> Config | None:
        """What `ask` would give if the `expected` were pending too. It starts no trial."""
        assert isinstance(self._sampler, ModelSampler)
        self._history.update(self.study)
        return self._sampler.ahead(expected, {*expected, *excluded})

    def tell(self, outcome: Outcome) -> None:
        with self._storage.explained():
            # A worker that stalled for a whole lease finds its trial given up, and adds another.
            with suppress(KeyError, UpdateFinishedTrialError):
                trial = self._claims.pop(outcome.config)
                trial.set_user_attr("details", dict(outcome.details))
                self.study.tell(trial, *_value_and_state(outcome))
                return
            self._add(outcome)

    def outcomes(self) -> list[Outcome]:
        """All that is finished, by any worker."""
        with self._storage.explained():
            self._history.update(self.study)
        return list(self._history.finished.values())

    def awaits_others(self) -> bool:
        """Whether other workers held claims at the last `ask`. If so, ask again later: they may die."""
        unfinished = (self._history.trials[number] for number in self._history.unfinished)
        return any(
            trial.state == TrialState.RUNNING and trial.user_attrs.get("worker") != self._heartbeat.worker
            for trial in unfinished
        )

    def close(self) -> None:
        """Give back the configurations that were asked for and never told."""
        self._heartbeat.stopped.set()
        with suppress(UserError), self._storage.explained():  # if the storage is gone, the claims expire
            while self._claims:
                self._give_up(self._claims.popitem()[1].number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _running(self) -> list[int]:
        """Read the study, and give up the claims of dead workers."""
        history = self._history
        history.update(self.study)
        running = [n for n in history.unfinished if history.trials[n].state == TrialState.RUNNING]
        expired = [number for number in running if self._heartbeat.has_expired(history.trials[number])]
        for number in expired:
            self._give_up(number)
        return self._running() if expired else running

    def _wanted(self) -> Config | None:
        """A configuration that was given up, or else the next of `first`."""
        history = self._history
        while self._first and self._first[0] in history:
            self._first.popleft()
        given_up = (config for config in history.failed if config not in history.pending)
        return next(filter(self._space.allows, given_up), self._first[0] if self._first else None)

    def _claim(self, budget: int) -> Config | None:
        """Start a trial, then read the study back. Of two equal claims, at least one sees the other."""
        trial, history, params = self.study.ask(), self._history, self._space.params
        with suppress(SpaceExhausted, UpdateFinishedTrialError):
            trial.set_user_attr("worker", self._heartbeat.worker)
            if trial.number < budget or self._spent_before(trial.number) < budget:
                values: dict[str, Any] = {n: trial.suggest_categorical(n, v) for n, v in params.items()}
                config = Config(values)
                history.update(self.study)
                if config not in history.finished and history.pending.count(config) == 1:
                    self._claims[config] = trial
                    return config
        self._give_up(trial.number)
        return None

    def _spent_before(self, number: int) -> int:
        """Trials are numbered as they arrive, so all workers agree on which ones fit the budget.

        What was given up keeps its place against a configuration that the sampler has yet to choose.
        """
        history = self._history
        history.update(self.study)
        earlier = [trial for trial in history.trials[:number] if trial.state != TrialState.FAIL]
        finished = [Config(trial.params) for trial in earlier if trial.state.is_finished()]
        owed = set(filter(self._space.allows, history.failed)) - {Config(trial.params) for trial in earlier}
        is_enqueued = "fixed_params" in history.trials[number].system_attrs
        return len(earlier) - len(finished) + len(set(finished)) + (0 if is_enqueued else len(owed))

    def _give_up(self, number: int) -> None:
        with suppress(UpdateFinishedTrialError):
            self.study.tell(number, state=TrialState.FAIL, skip_if_finished=True)

    def _add(self, outcome: Outcome) -> None:
        value, state = _value_and_state(outcome)
        trial = optuna.trial.create_trial(
            state=state,
            value=value,
            params=dict(outcome.config),
            distributions=self._distributions,
            user_attrs={"details": dict(outcome.details)},
        )
        self.study.add_trial(trial)


def _value_and_state(outcome: Outcome) -> tuple[float | None, TrialState]:
    is_timed = outcome.time_us is not None and math.isfinite(outcome.time_us)
    return (outcome.time_us, TrialState.COMPLETE) if is_timed else (None, TrialState.PRUNED)


def _study_name(name: str, space: Space) -> str:
    """Optuna forbids changing a parameter's choices within a study, so other choices get another study."""
    identity = json.dumps([name, {param: list(values) for param, values in space.params.items()}])
    return f"{name[:LONGEST_NAME]} {hashlib.sha256(identity.encode()).hexdigest()[:12]}"
