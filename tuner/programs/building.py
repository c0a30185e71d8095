"""Builds a copy of a program with its own build files, and our toolkit in the place of theirs."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tuner.compile import stand_in
from tuner.compile.cache import cache_folder, cached_path, scratch_folder
from tuner.programs.program import COMPILED, Program
from tuner.programs.shell import run_shell
from tuner.programs.toolkit import Toolkit
from variants import UserError
from variants.errors import option

COPY = "kernellab-copy"  # the folder's name, by which paths in messages are traced to the user's files
IN_THE_COPY = re.compile(rf"(?:/[^/\n\"':]+)*/{COPY}/(?:\./)?")
BUILD_FILE = re.compile(r"(?i)makefile.*|.*\.(mk|mak|cmake|config|sh)|CMakeLists\.txt|make\..*")
TOOLKIT_PATH = re.compile(
    r"(?:(?<=-[LI])|(?<![\w)}.]))/(?:usr|opt|apps|sw|software)"
    r"(?:/[\w.+-]+)*?/cuda(?:-[\d.]+|/\d[\d.]*)?(?![\w.-])"
)
SYSTEM_NVCC = re.compile(r"(?<![\w)}.])/usr(?:/local)?/bin/nvcc")
REMOVED = re.compile(
    r"\b(cudaThread(?:Synchronize|Exit|[SG]etLimit|SetCacheConfig)|__shfl(?:_up|_down|_xor)?|__ballot)\s*\("
    r"|(?:\.|->)(clockRate|memoryClockRate|deviceOverlap|kernelExecTimeoutEnabled|computeMode)\b"
)
UNWRITABLE = re.compile(r"(?:can't create|cannot open output file) (\S+): No such file")
BUILD_SECONDS, KEPT_BUILDS, SHOWN_LINES = 1200, 12, 30

Prefix = Callable[[Path], Sequence[str]]  # gives the command that confines a process to a folder


class LeftOut(UserError):
    """The program needs a part of CUDA that the emulator does not have."""


class BuildFailed(UserError):
    pass


@dataclass(frozen=True)
class Built:
    program: Program
    toolkit: Toolkit
    folder: Path  # a copy that may be written to
    executables: Sequence[Path]
    notes: Sequence[str]
    command: str = ""  # to run in place of the program's own

    @property
    def made(self) -> str:
        return ", ".join(f"./{path.relative_to(self.folder)}" for path in self.executables) or "no executable"

    def in_users_terms(self, message: str) -> str:
        """Replaces paths in the copy by those of the user's files."""
        is_near = self.program.root.is_relative_to(Path.cwd()) and self.program.root != Path.cwd()
        root = f"{self.program.root.relative_to(Path.cwd())}/" if is_near else ""
        message = IN_THE_COPY.sub(lambda _: root, message)
        return message.replace(f"{Path.cwd()}/", "")


@contextmanager
def built(
    program: Program, toolkit: Toolkit, confined: Prefix | None = None, keeps: bool = True
) -> Iterator[Built]:
    """A build of the program as it is stays in the cache, where the paths that it holds stay true."""
    from filelock import FileLock

    with scratch_folder() as scratch:
        if program.config or not keeps:
            executables, notes = _build(program, toolkit, scratch, confined)
        else:
            key = cached_path("", program.digest, program.build_command, toolkit.folder).name
            (kept := cache_folder() / "programs" / key).mkdir(parents=True, exist_ok=True)
            with FileLock(kept / "lock"):
                if not (facts := kept / "facts.json").exists():
                    shutil.rmtree(kept / COPY, ignore_errors=True)
                    facts.write_text(json.dumps(_build(program, toolkit, kept, None)))
                os.utime(kept)
                executables, notes = json.loads(facts.read_text())
                shutil.copytree(kept / COPY, scratch / COPY, symlinks=True)
            for old in sorted(kept.parent.iterdir(), key=os.path.getmtime)[:-KEPT_BUILDS]:
                shutil.rmtree(old, ignore_errors=True)
        yield Built(program, toolkit, scratch / COPY, [scratch / COPY / name for name in executables], notes)


def _build(
    program: Program, toolkit: Toolkit, scratch: Path, confined: Prefix | None
) -> tuple[list[str], list[str]]:
    """Returns the executables' paths in the copy, and the notes."""
    notes = _copy(program, folder := scratch / COPY, toolkit)
    command, replaced = _with_our_toolkit(program.build_command, toolkit)
    (said := scratch / "notes").write_text("")
    environment = toolkit.environment() | {"KERNELLAB_NOTES": str(said)}
    prefix = confined(scratch) if confined else ()
    attempt = partial(
        run_shell, command, folder, environment, BUILD_SECONDS, stdin=subprocess.DEVNULL, prefix=prefix
    )
    while (done := attempt()).status and (made := _make_missing_folders(folder, done.output)):
        notes += [f"The build writes to {name}/, so that folder was made." for name in made]
    if done.status is None:
        raise BuildFailed(f"The build did not end within {BUILD_SECONDS} s.")
    if done.status:
        raise _explained(
            program, toolkit, Built(program, toolkit, folder, (), ()).in_users_terms(done.output)
        )
    executables = (
        path for path in sorted(folder.rglob("*")) if "CMakeFiles" not in path.parts and _is_executable(path)
    )
    notes += [*replaced, *said.read_text(errors="replace").splitlines()]
    return [str(path.relative_to(folder)) for path in executables], list(dict.fromkeys(notes))


def _make_missing_folders(folder: Path, log: str) -> list[Path]:
    """Git keeps no empty folders, so a clone may lack one that its author has."""
    wanted = {(folder / name).resolve().parent for name in UNWRITABLE.findall(log)}
    missing = sorted(path for path in wanted if path.is_relative_to(folder.resolve()) and not path.exists())
    for path in missing:
        path.mkdir(parents=True, exist_ok=True)
    return [path.relative_to(folder.resolve()) for path in missing]


def _copy(program: Program, folder: Path, toolkit: Toolkit) -> list[str]:
    notes, edited = [], program.edited_files()
    folder.mkdir()
    for file in program.files:
        (copy := folder / file.relative_to(program.root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
        copy.chmod(file.stat().st_mode | 0o600)
        if file in edited or (file in program.code and file.read_bytes()[:2] in (b"\xff\xfe", b"\xfe\xff")):
            copy.write_text(edited.get(file) or program.code[file], encoding="utf-8")
        elif BUILD_FILE.fullmatch(file.name):
            # Reading it as text also mends Windows' line ends, at which make would stop.
            text, replaced = _with_our_toolkit(copy.read_text("latin-1"), toolkit)
            own, ours = (os.fsencode(path).decode("latin-1") for path in (program.root, folder))
            text = ours.join(
                re.split(rf"{re.escape(own)}(?![\w.-])", text)
            )  # or it would write to the original
            copy.write_text(text, "latin-1")
            notes += replaced
    for empty in program.path.glob("**/") if program.is_folder else ():  # a build or a run may write there
        if not any(part.startswith(".") for part in empty.relative_to(program.root).parts):
            (folder / empty.relative_to(program.root)).mkdir(parents=True, exist_ok=True)
    if used := {
        name for text in program.code.values() for pair in REMOVED.findall(text) for name in pair if name
    }:
        notes.append(
            f"CUDA 13 no longer has {', '.join(sorted(used))}. kernellab supplies what took its place."
        )
    return notes


def _with_our_toolkit(text: str, toolkit: Toolkit) -> tuple[str, list[str]]:
    """Returns the text of a build file or command, and a note for each path that was replaced."""
    notes = [f"kernellab's own toolkit stands in for {path}." for path in TOOLKIT_PATH.findall(text)]
    text = TOOLKIT_PATH.sub(lambda _: str(toolkit.folder), text)
    return SYSTEM_NVCC.sub(lambda _: str(toolkit.folder / "bin" / "nvcc"), text), notes


def _is_executable(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.X_OK) or ".so" in path.suffixes:
        return False
    with path.open("rb") as file:
        return file.read(len(COMPILED)) == COMPILED


def _explained(program: Program, toolkit: Toolkit, log: str) -> UserError:
    if toolkit.emulated and (refusal := stand_in.refusal(log)):
        return LeftOut(refusal)
    undefined = dict.fromkeys(re.findall(r"undefined reference to [`']([^']+)'", log))
    if undefined and not program.is_folder:
        return BuildFailed(
            f"No file defines {', '.join(undefined)}. Name the program's other files with {option('source')}."
        )
    lines = list(dict.fromkeys(log.splitlines()))
    first = next(
        (n for n, line in enumerate(lines) if re.search(r"(?i)\berror\b|\*\*\*|undefined ref", line)), 0
    )
    shown = lines[max(0, first - 2) :][:SHOWN_LINES]
    if program.is_folder and re.search(r"\.\./\S*: No such file", log):
        shown.append(
            f"Only this folder is copied. Give the one above it, with {option('build')} set to "
            f"'make -C {program.root.name}', and {option('run')}."
        )
    if "No such file" in log and not program.is_folder:
        shown.append(f"Name the folder of that header with {option('include')}.")
    return BuildFailed("\n".join(["The program does not compile:", *shown]))
