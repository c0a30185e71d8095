"""Telling a dead worker from a slow one. Optuna's heartbeat works only in `optimize`, on a database."""

import threading
import time
import uuid
from contextlib import suppress

import optuna
from optuna.trial import FrozenTrial

from tuner.search.storage import Storage
from variants.errors import UserError

BEATS_PER_LEASE = 5


class Heartbeat:
    """A running trial names its worker, and an attribute of the study holds that worker's expiry time."""

    def __init__(self, study: optuna.Study, storage: Storage) -> None:
        self.worker = f"worker {uuid.uuid4().hex[:12]}"
        self.stopped = threading.Event()
        self._study = study
        self._storage = storage
        self._expiries: dict[str | int, float] = {}  # by worker, or by the number of a trial that names none
        self._beat()
        if storage.is_shared:
            threading.Thread(target=self._keep_beating, name="search heartbeat", daemon=True).start()

    def has_expired(self, trial: FrozenTrial) -> bool:
        """A trial whose worker never wrote its name expires one lease after it is first seen."""
        key, now = trial.user_attrs.get("worker", trial.number), time.time()
        expiry = self._expiries.setdefault(key, 0 if isinstance(key, str) else now + self._storage.lease_s)
        if expiry < now:
            self._expiries[key] = self._study.user_attrs.get(key, expiry)
        return key != self.worker and self._expiries[key] < now

    def _beat(self) -> None:
        with self._storage.explained():
            self._study.set_user_attr(self.worker, time.time() + self._storage.lease_s)

    def _keep_beating(self) -> None:
        while not self.stopped.wait(self._storage.lease_s / BEATS_PER_LEASE):
            with suppress(UserError):  # if the storage stays out of reach, the next ask or tell says so
                self._beat()
