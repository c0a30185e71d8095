"""Telling a dead worker from a slow one.

A claim lasts for the storage's `lease_s`. While a worker holds any, a thread keeps extending them all with
one attribute of the study. Optuna's own heartbeat serves neither journal files nor ask-and-tell.
"""

import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from optuna.trial import FrozenTrial

from tuner.search.storage import Storage
from variants.errors import UserError

BEATS_PER_LEASE = 5


class Lease:
    def __init__(self, storage: Storage, study_id: int) -> None:
        self._storage = storage
        self._study_id = study_id
        self._worker = f"worker {uuid.uuid4().hex[:12]}"
        self._held = False
        self._closed = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="search heartbeat", daemon=True)

    def stamp(self) -> dict[str, Any]:
        """The attributes of a new claim."""
        return {"lease": {"worker": self._worker, "until": self._expiry()}}

    def hold(self) -> None:
        self._held = True
        if self._storage.is_shared and self._heart.ident is None:
            self._heart.start()

    def drop(self) -> None:
        self._held = False

    def close(self) -> None:
        self._closed.set()

    def expired_among(self, claims: Sequence[FrozenTrial]) -> list[FrozenTrial]:
        """The claims of other workers whose hearts have stopped."""
        now = time.time()
        leases = [(claim, claim.system_attrs["lease"]) for claim in claims]
        overdue = [
            (c, lease) for c, lease in leases if lease["worker"] != self._worker and lease["until"] < now
        ]
        if not overdue:
            return []
        with self._storage.session() as backend:
            extended = backend.get_study_system_attrs(self._study_id)
        return [claim for claim, lease in overdue if extended.get(lease["worker"], 0) < now]

    def _expiry(self) -> float:
        return time.time() + self._storage.lease_s

    def _beat(self) -> None:
        while not self._closed.wait(self._storage.lease_s / BEATS_PER_LEASE):
            if self._held:
                # If the storage stays out of reach, the next ask or tell says so.
                with suppress(UserError), self._storage.session() as backend:
                    backend.set_study_system_attr(self._study_id, self._worker, self._expiry())
