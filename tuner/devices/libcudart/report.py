"""Reads what the stand-in runtime reported, and turns its call stacks into lines and names."""

import linecache
import re
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tuner.compile import nvcc
from tuner.verdict import Rejected, Status

VARIABLE = "KERNELLAB_REPORT"  # names the file that the runtime appends to
STACK = re.compile(r"<<(at|name) ([0-9a-f,]*)>>")
ALLOCATED = re.compile(
    r"cuda\w*(?:alloc|Alloc|Register)\w*\s*\(\s*(?:\w+<[^>]*>\(|\([^)]*\))?[\s&(]*([\w.>\[\]-]+)"
)
Lines = Callable[[str, int], str]  # the text at a file and line
PLACE = re.compile(r"\S+:\d+")


class Report(NamedTuple):
    faults: list[Rejected]
    notes: list[str]
    unchecked: str | None  # what the emulator could not check, although the program went on


def read_report(path: Path, binary: Path, line_at: Lines = linecache.getline) -> Report:
    """`binary` is the program or library that made the calls, unless an entry names another."""
    entries: list[tuple[str, str, Path]] = []
    for entry in path.read_text(encoding="utf-8", errors="replace").split("\0")[:-1]:
        kind, _, message = entry.partition("\t")
        if kind == "program":
            binary = Path(message)
        elif kind == "noticed":
            entries = [("note" if was == "unnoticed" else was, text, by) for was, text, by in entries]
        else:
            entries.append((kind, message, binary))
    report = Report([], [], None)
    for kind, message, caller in dict.fromkeys(entries):
        text = _in_words(message, caller, line_at)
        if kind == "note":
            report.notes.append(text)
        elif kind == "unchecked":
            report = report._replace(unchecked=text)
        elif kind == "unnoticed":
            report.faults.append(
                Rejected(Status.INVALID, f"{text} Nothing called cudaGetLastError after it.")
            )
        else:
            report.faults.append(Rejected(Status(kind), text))
    # Of faults that name the same lines, whichever threads met them, the first says all.
    firsts = {
        tuple(PLACE.findall(fault.message.partition("\n")[0])) or fault: fault
        for fault in report.faults[::-1]
    }
    report = report._replace(faults=[fault for fault in report.faults if fault in firsts.values()])
    told = "\n".join(fault.message for fault in report.faults)
    return report._replace(notes=[note for note in report.notes if note.partition("\n")[0] not in told])


def _in_words(message: str, binary: Path, line_at: Lines) -> str:
    origins: dict[str, None] = {}

    def spell(stack: re.Match[str]) -> str:
        file, number = _own_line(binary, stack[2])
        place = f"{file}:{number}" if number else "host code"
        if stack[1] == "at":
            return place
        named = ALLOCATED.findall(line_at(file, number))
        origins[f"\n{(name := named[0] if len(named) == 1 else 'array')} comes from {place}."] = None
        return name

    return (STACK.sub(spell, message) + "".join(origins)).replace(f"{Path.cwd()}/", "")


@cache
def _own_line(binary: Path, offsets: str) -> tuple[str, int]:
    """The innermost line that is not in a library's header."""
    command = ["addr2line", "--inlines", f"--exe={binary}", *offsets.split(",")]
    lines = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    for file, number in re.findall(r"^(.+):([1-9]\d*)", lines, re.MULTILINE):
        in_library = str(Path(file).resolve()).startswith((f"{nvcc.headers().resolve()}/", "/usr/include/"))
        if not in_library and not file.endswith((".stub.c", "/prelude")):
            return file, int(number)
    return "", 0
