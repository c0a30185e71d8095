"""A shell command with a time limit, which leaves no process behind."""

import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

POLL_S = 0.25
MOST_OUTPUT_BYTES = 2**26


class Done(NamedTuple):
    status: int | None  # negative for a signal, and None if it was stopped
    output: str
    seconds: float
    cpu_seconds: float  # with that of the processes that it waited for


def run_shell(
    command: str, folder: Path, environment: Mapping[str, str], seconds: float | None = None, *,
    stdin: IO[bytes] | int | None = None, captures: bool = True, prefix: Sequence[str] = (),
    on_poll: Callable[[], None] = lambda: None,
) -> Done:  # fmt: skip
    """`prefix` confines it, and drops the environment, which is why that is set afterwards."""
    settings = [f"{name}={value}" for name, value in environment.items()]
    words = [*prefix, "/usr/bin/env", f"--chdir={folder}", *settings, "bash", "-c", command]
    # A process can read the terminal only from within the terminal's own process group.
    is_apart = stdin is not None or not (sys.__stdin__ and sys.__stdin__.isatty())
    # The leader of the group ends it when its input closes, even if this process has been killed.
    leader = subprocess.Popen(["sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0)
    with TemporaryFile() as log, ThreadPoolExecutor(1) as waiter, leader:
        output = log if captures else None
        process = subprocess.Popen(
            words, stdin=stdin, stdout=output, stderr=output, process_group=leader.pid if is_apart else None
        )
        start, ending = time.monotonic(), waiter.submit(_wait_for, process)
        try:
            while not wait([ending], POLL_S).done and time.monotonic() - start < (seconds or math.inf):
                if os.fstat(log.fileno()).st_size > MOST_OUTPUT_BYTES:
                    break
                on_poll()
            elapsed_s = time.monotonic() - start
            status, cpu_s = ending.result() if ending.done() else (None, elapsed_s)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(leader.pid, signal.SIGKILL) if is_apart else process.kill()
        log.seek(0)
        return Done(status, log.read(MOST_OUTPUT_BYTES).decode(errors="replace"), elapsed_s, cpu_s)


def _wait_for(process: subprocess.Popen[bytes]) -> tuple[int, float]:
    """Returns the exit status and the CPU time in seconds."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, usage.ru_utime + usage.ru_stime
