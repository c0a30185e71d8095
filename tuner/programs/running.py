"""Runs a program that has been built, and gathers what the stand-in runtime says of it."""

import os
import shlex
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from tuner.compile.cache import tidy
from tuner.devices.libcudart import report
from tuner.programs.building import Built, Prefix, built
from tuner.programs.program import Program
from tuner.programs.shell import MOST_OUTPUT_BYTES, run_shell
from tuner.programs.toolkit import Toolkit
from tuner.verdict import Rejected, Status
from variants import UserError
from variants.cards import HOPPER, Architecture
from variants.errors import option

LONG_S = 180  # a launch that would take longer on the emulator is worth only a sample


@dataclass(frozen=True)
class Outcome:
    own_status: int  # negative for a signal
    faults: Sequence[Rejected]
    notes: Sequence[str]
    output: str  # if it was captured
    seconds: float
    cpu_seconds: float

    @property
    def status(self) -> int:
        return 1 if self.faults else self.own_status if self.own_status >= 0 else 128 - self.own_status


@dataclass(frozen=True)
class Progress:
    launches: int  # so far
    started: int  # of the clusters of this one
    clusters: int
    kernel: str
    remaining_s: float  # of this launch


@dataclass(frozen=True)
class RunOptions:
    timeout: float | None = None
    keeps_going: bool = False  # past a fault
    captures: bool = True
    stdin: IO[bytes] | int | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    confined: Prefix | None = None
    on_progress: Callable[[Progress], None] = lambda _: None


def emulate(program: Program, arch: Architecture = HOPPER, options: RunOptions | None = None) -> Outcome:
    tidy()
    with built(program, Toolkit.of(arch, emulated=True)) as copy:
        return run(copy, options or RunOptions())


def run(copy: Built, options: RunOptions) -> Outcome:
    scratch = copy.folder.parent
    (reported := scratch / "report").write_bytes(b"")
    watch = _ProgressFile(scratch / "progress", options.on_progress)
    own_libraries = dict.fromkeys(str(library.parent) for library in copy.folder.rglob("*.so"))
    environment = {
        report.VARIABLE: str(reported),
        "KERNELLAB_PROGRESS": str(watch.path),
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [*own_libraries, os.environ.get("LD_LIBRARY_PATH")])),
        **({"KERNELLAB_KEEP_GOING": "1"} if options.keeps_going else {}),
        **options.environment,
    }
    done = run_shell(
        *_command(copy), environment, options.timeout, stdin=options.stdin, captures=options.captures,
        prefix=options.confined(scratch) if options.confined else (), on_poll=watch.read,
    )  # fmt: skip
    faults, notes, unchecked = report.read_report(reported, next(iter(copy.executables), reported))
    faults += [Rejected(Status.NOT_CHECKED, unchecked)] if unchecked else []
    if done.status is None:
        faults.append(Rejected(Status.TIMEOUT, _why_stopped(done.output, options, watch.last)))
    elif done.status < 0:
        notes.append(f"The program was ended by a signal: {signal.strsignal(-done.status)}.")
    faults = [Rejected(fault.status, copy.in_users_terms(fault.message)) for fault in faults]
    notes = [*copy.notes, *map(copy.in_users_terms, notes)]
    return Outcome(done.status or 0, faults, notes, done.output, done.seconds, done.cpu_seconds)


def _command(copy: Built) -> tuple[str, Path]:
    """Returns the command, and where it runs. One file runs where the user is, as it would by hand."""
    program = copy.program
    if command := copy.command or program.run:
        return command, copy.folder
    if len(copy.executables) != 1:
        raise UserError(f"The build made {copy.made}. Say what to run with {option('run')}.")
    (executable,) = copy.executables
    folder = executable.parent if program.is_folder else Path.cwd()
    return f"exec {shlex.join([str(executable), *program.args])}", folder


def _why_stopped(output: str, options: RunOptions, last: Progress | None) -> str:
    if len(output) > MOST_OUTPUT_BYTES // 2:
        return f"It printed more than {MOST_OUTPUT_BYTES >> 20} MiB, and was stopped."
    where = f" It was in launch {last.launches:,}, of {last.kernel}." if last else ""
    return f"It did not end within {options.timeout:g} s.{where}"


class _ProgressFile:
    def __init__(self, path: Path, on_progress: Callable[[Progress], None]) -> None:
        path.unlink(missing_ok=True)
        self.path, self._on_progress = path, on_progress
        self.last: Progress | None = None
        self._began = time.monotonic()

    def read(self) -> None:
        with suppress(OSError, ValueError):  # it is not there yet, or is being rewritten
            *numbers, kernel = self.path.read_text(errors="replace").strip().split(" ", 3)
            launches, started, clusters = map(int, numbers)
            if not self.last or launches != self.last.launches:
                self._began = time.monotonic()
            remaining_s = (time.monotonic() - self._began) * (clusters - started) / max(started, 1)
            self.last = Progress(launches, started, clusters, kernel, remaining_s)
            self._on_progress(self.last)
