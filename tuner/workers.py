"""A child process for work that may crash or never end. It is replaced when it does."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from queue import LifoQueue
from typing import Any, TypeVar

from tuner.verdict import Rejected
from variants import UserError

T = TypeVar("T")

LONGEST_WAIT_S = 1e6  # poll() takes not much more
LONGEST_PAUSE_S = 600.0
PAUSE, RESUME = "pause", "resume"

_to_parent: list[Connection] = []  # in a worker, while its time is running


class WorkerDied(Exception):
    """The process ended in the middle of a call."""

    def __init__(self, code: int) -> None:
        super().__init__(signal.strsignal(-code) if code < 0 else f"exit status {code}")
        self.was_killed = -code in (signal.SIGKILL, signal.SIGTERM)


class WorkerClosed(Exception):
    """The call was cut short because the whole run is stopping, so it says nothing about the kernel."""


class Worker:
    """Calls functions in a process of its own, which starts on first use and never outlives this one."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = {"OPENBLAS_NUM_THREADS": "1", **(environment or {})}
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._closed = False
        self._lock = threading.Lock()

    def call(self, seconds: float, function: Callable[..., T], *args: Any) -> T:
        """Raises what the function raises, or TimeoutError, or WorkerDied."""
        for _ in range(2):
            try:
                return self._call_once(seconds, function, args)
            except WorkerDied as death:
                if not death.was_killed:  # a kill comes from outside, and is no verdict on the kernel
                    raise
        raise UserError("A worker process was killed twice. The machine may be out of memory.")

    def stop(self) -> None:
        """Ends the process and its children. The next call starts another."""
        with self._lock:
            if self._running:
                process, self._running = self._running[0], None
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def close(self) -> None:
        self._closed = True
        self.stop()

    def _call_once(self, seconds: float, function: Callable[..., T], args: Sequence[Any]) -> T:
        with self._lock:
            if self._closed:
                raise WorkerClosed
            process, connection = self._running = self._running or self._start()
        try:
            connection.send((function, args))
            succeeded, answer = self._await_answer(connection, seconds)
        except (EOFError, OSError):
            self.stop()
            raise (WorkerClosed() if self._closed else WorkerDied(process.returncode)) from None
        if not succeeded:
            raise answer
        result: T = answer
        return result

    def _await_answer(self, connection: Connection, seconds: float) -> tuple[bool, Any]:
        limit = seconds
        while connection.poll(min(limit, LONGEST_WAIT_S)):
            if (message := connection.recv()) not in (PAUSE, RESUME):
                answer: tuple[bool, Any] = message
                return answer
            limit = max(seconds, LONGEST_PAUSE_S) if message == PAUSE else seconds
        self.stop()
        return False, TimeoutError()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = socket.socketpair()
        with theirs:
            entry = f"from tuner.workers import serve; serve({theirs.fileno()}, {os.getpid()})"
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", entry],
                env={**os.environ, **self._environment, "PYTHONPATH": os.pathsep.join(_import_path())},
                stdin=subprocess.DEVNULL,
                stdout=2,  # a kernel's printf must not get into --json
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C goes to the parent alone
            )
        return process, Connection(ours.detach())


class WorkerPool:
    """Workers that threads borrow, last in first out, so that few start if few are needed."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self.workers = workers
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in reversed(workers):
            self._idle.put(worker)

    @contextmanager
    def borrow(self) -> Iterator[Worker]:
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


@contextmanager
def not_timed() -> Iterator[None]:
    """In a worker, this work does not count against the call's time limit, which then starts again."""
    if not _to_parent:
        yield
        return
    (connection := _to_parent.pop()).send(PAUSE)
    try:
        yield
    finally:
        _to_parent.append(connection)
        connection.send(RESUME)


def run_under(tool: Sequence[str], function: Callable[..., None], *args: Any) -> tuple[int, str]:
    """Calls the function in a Python that a tool such as ncu starts. Returns the exit status and output."""
    entry = "import pickle, sys; function, args = pickle.load(open(sys.argv[1], 'rb')); function(*args)"
    with tempfile.NamedTemporaryFile(buffering=0) as job:
        job.write(pickle.dumps((function, args)))
        command = [*tool, sys.executable, "-P", "-c", entry, job.name]
        done = subprocess.run(command, capture_output=True, env={**os.environ, "LC_ALL": "C"}, check=False)
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")


def _import_path() -> list[str]:
    """This copy of kernellab first, whatever the working folder holds."""
    return [__file__.rsplit(os.sep, 3)[0], *filter(None, sys.path)]


def serve(descriptor: int, parent: int) -> None:
    """The child's side."""
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _to_parent.append(connection := Connection(descriptor))
    with suppress(EOFError, ConnectionError):
        while True:
            function, args = connection.recv()
            answer: tuple[bool, Any]
            try:
                answer = True, function(*args)
            except (Rejected, UserError) as error:
                answer = False, error
            except Exception:
                answer = False, RuntimeError(f"In a worker process:\n{traceback.format_exc()}")
            connection.send(answer)
    os.killpg(0, signal.SIGKILL)


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers, so each watches for that itself."""
    while os.getppid() == parent:
        time.sleep(0.1)
    os.killpg(0, signal.SIGKILL)
