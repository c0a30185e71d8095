"""Who measures what, kept in an Optuna study.

A trial's state tells its story: RUNNING is claimed, COMPLETE has a time, PRUNED finished without one, and
FAIL is a claim that was given up. The storage numbers trials in the order of their arrival, so all workers
agree that the lower number wins when two claim the same configuration.
"""

import hashlib
import json
import math
import sys
from contextlib import suppress

import optuna
from optuna.exceptions import DuplicatedStudyError, UpdateFinishedTrialError
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from tuner.search.history import History, Outcome
from tuner.search.lease import Lease
from tuner.search.samplers import distributions
from tuner.search.storage import Storage
from variants.errors import UserError
from variants.space import Config, Space

LONGEST_NAME = 480  # Optuna's databases hold 512 characters


def study_name(name: str, space: Space) -> str:
    """Optuna forbids changing a parameter's choices within a study, so other choices get another study."""
    identity = json.dumps([name, {param: list(values) for param, values in space.params.items()}])
    return f"{name[:LONGEST_NAME]} {hashlib.sha256(identity.encode()).hexdigest()[:12]}"


class Ledger:
    def __init__(self, storage: Storage, name: str, space: Space) -> None:
        self.history = History()
        self.orphans: list[Config] = []  # left unanswered by a worker that died or closed
        self._storage = storage
        self._space = space
        self._distributions = distributions(space)
        self._trials_read = 0
        self._running: dict[int, Config] = {}  # by trial number, every worker's
        self._mine: dict[Config, FrozenTrial] = {}
        self._finished_as: dict[Config, int] = {}  # trial numbers
        full_name = study_name(name, space)
        with storage.session() as backend:
            with suppress(DuplicatedStudyError):
                backend.create_new_study([StudyDirection.MINIMIZE], full_name)
            self._study_id = backend.get_study_id_from_name(full_name)
        self._lease = Lease(storage, self._study_id)
        self.refresh()

    def refresh(self) -> None:
        """Read what the others did, and give up the claims of those that died."""
        running = self._read()
        if dead := self._lease.expired_among(running):
            for trial in dead:
                self._give_up(trial)
            self._read()

    def claim(self, config: Config, budget: int = sys.maxsize) -> bool:
        """Write a claim, then read it back to see whether another worker was quicker."""
        claim = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=dict(config),
            distributions=self._distributions,
            system_attrs=self._lease.stamp(),
        )
        with self._storage.session() as backend:
            trial_id = backend.create_new_trial(self._study_id, claim)
        trial = next((trial for trial in self._read() if trial._trial_id == trial_id), None)
        if trial is None:
            return False
        if not self._stands(config, trial.number, budget):
            self._give_up(trial, withdrawn=True)
            self._read()
            return False
        self._mine[config] = trial
        self._lease.hold()
        return True

    def record(self, outcome: Outcome) -> None:
        """Finish our claim on this configuration. Without one, record it unless another worker has it."""
        config = outcome.config
        if config not in self._mine and (config in self.history or not self.claim(config)):
            return
        trial = self._mine.pop(config)
        if not self._mine:
            self._lease.drop()
        try:
            with self._storage.session() as backend:
                if outcome.details:
                    backend.set_trial_user_attr(trial._trial_id, "details", dict(outcome.details))
                if outcome.time_us is not None and math.isfinite(outcome.time_us):
                    backend.set_trial_state_values(trial._trial_id, TrialState.COMPLETE, [outcome.time_us])
                else:
                    backend.set_trial_state_values(trial._trial_id, TrialState.PRUNED)
        except UpdateFinishedTrialError:  # we stalled for so long that we were taken for dead
            self._read()
            self.record(outcome)

    def others_hold_claims(self) -> bool:
        mine = {trial.number for trial in self._mine.values()}
        return any(
            number not in mine and config not in self.history.finished
            for number, config in self._running.items()
        )

    def close(self) -> None:
        self._lease.close()
        with suppress(UserError):  # if the storage is gone, the claims expire by themselves
            while self._mine:
                self._give_up(self._mine.popitem()[1])

    def _stands(self, config: Config, number: int, budget: int) -> bool:
        """Whether a claim is the first on its configuration, and those ahead of it leave some budget."""
        ahead = {other for other_number, other in self._running.items() if other_number < number}
        if config in ahead or config in self.history.finished:
            return False
        if config not in self.orphans:
            ahead.update(self.orphans)  # they keep their places
        finished = sum(other < number for other in self._finished_as.values())
        unfinished = sum(self._finished_as.get(other, number) >= number for other in ahead)
        return finished + unfinished < budget

    def _give_up(self, trial: FrozenTrial, withdrawn: bool = False) -> None:
        with self._storage.session() as backend, suppress(UpdateFinishedTrialError):
            if withdrawn:
                backend.set_trial_user_attr(trial._trial_id, "withdrawn", "another worker was quicker")
            backend.set_trial_state_values(trial._trial_id, TrialState.FAIL)

    def _read(self) -> list[FrozenTrial]:
        """Bring the history up to date, and return the trials that are still running."""
        with self._storage.session() as backend:
            trials = backend.get_all_trials(self._study_id, deepcopy=False)
        unsettled = [trials[number] for number in self._running] + trials[self._trials_read :]
        self._trials_read = len(trials)
        self._running = {}
        for trial in unsettled:
            config = Config({name: trial.params[name] for name in self._distributions})
            if trial.state == TrialState.RUNNING:
                self._running[trial.number] = config
            elif trial.state == TrialState.FAIL:
                if "withdrawn" not in trial.user_attrs and self._space.allows(config):
                    self.orphans.append(config)
            else:
                outcome = Outcome(config, trial.value, trial.user_attrs.get("details", {}))
                self.history.finished.setdefault(config, outcome)
                self._finished_as.setdefault(config, trial.number)
        claimed = dict.fromkeys(self._running.values())
        self.history.pending = [config for config in claimed if config not in self.history.finished]
        return [trials[number] for number in self._running]
