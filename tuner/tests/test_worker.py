"""Whose fault it is when a worker dies."""

import os
import signal

import pytest

from tuner.workers import Worker, WorkerClosed, WorkerDied
from variants import UserError


@pytest.fixture
def worker():
    yield (worker := Worker())
    worker.close()


def test_worker_killed_from_outside_is_replaced_without_blame(worker):
    first = worker.call(60, os.getpid)
    os.kill(first, signal.SIGKILL)
    assert worker.call(1e300, os.getpid) != first


def test_work_that_kills_its_worker_every_time_gets_no_verdict(worker):
    with pytest.raises(UserError, match="killed twice"):
        worker.call(60, signal.raise_signal, signal.SIGKILL)


def test_work_that_crashes_is_blamed(worker):
    with pytest.raises(WorkerDied, match="status 3"):
        worker.call(60, os._exit, 3)


def test_closed_worker_starts_nothing(worker):
    worker.close()
    with pytest.raises(WorkerClosed):
        worker.call(60, os.getpid)
