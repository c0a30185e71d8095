"""The system's C++ compiler, which builds the emulator and the sequential baseline."""

import errno
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tuner.compile.cache import building, cached_path, is_intact
from tuner.compile.nvrtc import CompileError
from variants import UserError

MISSING = "No C++ compiler was found. Install g++ (`apt install g++`), or set CXX."
BROKEN = r"signal terminated program|died due to signal|cannot execute|out of memory|memory exhausted"


def compiler() -> str | None:
    return shutil.which(os.environ.get("CXX") or "c++")


@cache
def version() -> str:
    if not (program := compiler()):
        raise UserError(MISSING)
    return subprocess.check_output([program, "--version"], text=True).partition("\n")[0]


def compile_library(
    text: str, options: Sequence[str], link_with: Sequence[Path] = (), search: Path | None = None
) -> Path:
    """Returns a shared library, which looks in `search` for those that it needs."""
    target = cached_path(".so", text, options, link_with, version())
    if not is_intact(target):
        with building(target) as draft:
            _compile(text, options, draft.with_suffix(".o"))
            _run(
                [
                    "-shared",
                    "-Wl,--no-undefined",
                    "-o",
                    draft,
                    draft.with_suffix(".o"),
                    *link_with,
                    *([f"-Wl,-rpath,{search}"] if search else []),
                ]
            )
    return target


def compile_object(text: str, options: Sequence[str]) -> Path:
    target = cached_path(".o", text, options, version())
    if not is_intact(target):
        with building(target) as draft:
            _compile(text, options, draft)
    return target


def _compile(text: str, options: Sequence[str], target: Path) -> None:
    _run(["-std=c++17", "-fPIC", "-pipe", "-w", *options, "-x", "c++", "-c", "-", "-o", target], text)


def _run(arguments: Sequence[str | Path], text: str = "") -> None:
    run_compiler([str(compiler()), *map(str, arguments)], text)


def run_compiler(command: Sequence[str], text: str = "") -> str:
    """What it printed. Only a fault in the code raises CompileError."""
    environment = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(
        command, input=text, capture_output=True, encoding="utf-8", errors="replace", env=environment
    )
    for code in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(code) in done.stderr:
            raise OSError(code, os.strerror(code))
    if done.returncode < 0 or re.search(BROKEN, done.stderr):
        cause = done.stderr.strip()[-300:] or signal.strsignal(-done.returncode)
        raise UserError(f"{Path(command[0]).name} could not do its work on this machine: {cause}")
    if done.returncode:
        raise CompileError(done.stderr)
    return done.stdout + done.stderr
