"""Whole CUDA programs: host code runs as it is, and a stand-in runtime sends its kernels to the emulator."""

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.compile import nvcc, stand_in
from tuner.compile.cache import scratch_folder, tidy
from tuner.compile.nvrtc import CompileError
from tuner.devices.libcudart import report
from tuner.verdict import Rejected, Status
from variants import UserError
from variants.cards import HOPPER, Architecture
from variants.errors import option

SUFFIXES = ".cu", ".cpp", ".cc", ".cxx", ".c"
SHOWN_LINES = 30


class LeftOut(UserError):
    """The program needs a part of CUDA that the emulator does not have."""


@dataclass(frozen=True)
class Outcome:
    own_status: int  # negative for a signal
    faults: Sequence[Rejected]
    notes: Sequence[str]
    output: str  # if it was captured

    @property
    def status(self) -> int:
        return 1 if self.faults else self.own_status if self.own_status >= 0 else 128 - self.own_status


def emulate(
    sources: Sequence[Path],
    includes: Sequence[Path] = (),
    args: Sequence[str] = (),
    arch: Architecture = HOPPER,
    **options: Any,
) -> Outcome:
    """Builds and runs a program. `options` are those of `subprocess.run`."""
    tidy()
    with scratch_folder() as folder:
        return run_program(build_program(sources, includes, arch, folder), args, **options)


def build_program(
    sources: Sequence[Path], includes: Sequence[Path], arch: Architecture, folder: Path
) -> Path:
    for source in sources:
        if not source.is_file():
            raise UserError(f"There is no file {source}.")
        if source.suffix not in SUFFIXES:
            raise UserError(f"{source} is no source file. Its name must end in one of {', '.join(SUFFIXES)}.")
        if re.search(rb"/\*\s*kernellab\s+\w+\s*=", source.read_bytes()):
            raise UserError(f"{source} is a variant, not a whole program. Give it to `check`.")
    for include in includes:
        if not include.is_dir():
            raise UserError(f"There is no folder {include}.")
    unique = list(dict.fromkeys(source.absolute() for source in sources))
    threads = ["-Xcompiler=-fopenmp"] * any(b"omp.h" in source.read_bytes() for source in unique)
    options = [
        f"--pre-include={stand_in.PRELUDE}",
        *stand_in.compile_options(),
        *threads,
        *(f"-I{include.absolute()}" for include in includes),
    ]
    (start := folder / "start.c").write_text(stand_in.START)
    try:
        objects = nvcc.compile_objects([start, *unique], folder, arch, True, options)
        nvcc.link(list(objects), target := folder / "program", True, [*threads, *stand_in.link_options(arch)])
    except CompileError as error:
        raise _explained(str(error).replace(f"{Path.cwd()}/", "")) from None
    return target


def run_program(program: Path, args: Sequence[str] = (), **options: Any) -> Outcome:
    (path := program.with_name("report")).write_bytes(b"")
    done = subprocess.run([program, *args], env={**os.environ, report.VARIABLE: str(path)}, **options)
    output = (done.stdout or b"").decode(errors="replace")
    faults, notes, unchecked = report.read_report(path, program)
    faults += [Rejected(Status.NOT_CHECKED, unchecked)] if unchecked else []
    if done.returncode < 0:
        notes.append(f"The program was ended by a signal: {signal.strsignal(-done.returncode)}.")
    return Outcome(done.returncode, faults, notes, output)


def _explained(log: str) -> UserError:
    if refusal := stand_in.refusal(log):
        return LeftOut(refusal)
    if undefined := dict.fromkeys(re.findall(r"undefined reference to [`']([^']+)'", log)):
        return UserError(
            f"No file defines {', '.join(undefined)}. Name the program's other files with {option('source')}."
        )
    advice = f"\nName the folder of that header with {option('include')}." * ("No such file" in log)
    return UserError("The program does not compile:\n" + "\n".join(log.splitlines()[:SHOWN_LINES]) + advice)
