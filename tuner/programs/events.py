"""What a program did: its launches, copies and allocations, from a card or from the emulator."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from tuner.compile import host, nvcc
from tuner.predict.counts import Counts
from tuner.predict.sampling import averaged
from tuner.programs.building import IN_THE_COPY, Built
from variants import UserError
from variants.header.text import Line
from variants.headerless import read_source

RECORDER = Path(__file__).with_name("recorder.cpp")


class Event(NamedTuple):
    kind: str  # kernel, copy, allocation or start-up
    name: str
    start_ns: int  # on the emulator, by a clock that counts only the host's own work
    duration_ns: int  # -1 on the emulator
    size: int  # in blocks or bytes
    key: str  # of a copy, its kind of memory; of a launch, its resources on a card, and its shape otherwise


def read_events(folder: Path) -> Iterator[Event]:
    """Each process has written a file."""
    for path in sorted(folder.iterdir()):
        with path.open(errors="replace") as file:
            for line in file:
                if line.endswith("\n") and len(fields := line[:-1].split("\t")) == len(Event._fields):
                    kind, name, start, duration, size, key = fields
                    yield Event(kind, name, int(start), int(duration), int(size), key)


def short_name(kernel: str) -> str:
    """Drops the return type, the parameters and long template arguments of a demangled name."""
    name = kernel.removeprefix("void ").replace("(anonymous namespace)::", "")
    plain = re.split(r"[(<]", name)[0].rpartition("::")[2]
    arguments = re.match(r"[^(<]*(<[\w, -]{1,24}>)", name)
    return plain + (arguments[1] if arguments else "")


@dataclass
class Counted:
    """The emulator's counts of a program's kernels, whose line numbers count `lines`."""

    launches: dict[tuple[str, str], Counts] = field(default_factory=dict)  # by kernel and shape
    lines: list[Line] = field(default_factory=list)

    @staticmethod
    def read(path: Path, copy: Built) -> "Counted":
        counted, edited = Counted(), copy.program.edited_files()
        starts: dict[Path, int] = {}

        def first_line_of(name: str) -> int | None:
            """A library's header is not among the user's files."""
            file = copy.program.root / IN_THE_COPY.sub("", name)
            if file not in starts and (file in copy.program.code or file in copy.program.sources):
                starts[file], texts = len(counted.lines), (edited.get(file) or read_source(file)).split("\n")
                counted.lines += [Line(text, str(file), number) for number, text in enumerate(texts, start=1)]
            return starts.get(file)

        for entry in path.read_text(errors="replace").splitlines() if path.exists() else ():
            name, _, shape, registers, found = json.loads(entry)
            offsets = [first_line_of(file) for file in found["files"]]
            counted.launches[short_name(name), shape] = averaged(
                found, short_name(name), registers, 0, offsets, counted.lines
            )
        return counted

    def like(self, kernel: str, shape: str, blocks: int) -> Counts | None:
        """Only a kernel's first few shapes are counted. Another is scaled from the nearest."""
        if known := self.launches.get((kernel, shape)):
            return known
        others = (counts for (name, _), counts in self.launches.items() if name == kernel)
        if not (near := min(others, key=lambda c: max(c.blocks / blocks, blocks / c.blocks), default=None)):
            return None
        read, written = (
            {name: size * blocks / near.blocks for name, size in each.items()}
            for each in (near.read_bytes, near.written_bytes)
        )
        return replace(near, blocks=blocks, read_bytes=read, written_bytes=written)


def recorder() -> Path:
    """Returns the library that records a program's work on a card."""
    toolkit, wheels = Path(nvcc.program(emulated=False)).resolve().parents[1], find_spec("nvidia")
    homes = [toolkit, toolkit / "extras" / "CUPTI"]
    homes += [
        home
        for folder in (wheels and wheels.submodule_search_locations) or ()
        for home in Path(folder).iterdir()
    ]
    for home in (home for home in homes if (home / "include" / "cupti.h").exists()):
        for library in sorted(home.glob("lib*/libcupti.so.*")):
            headers = [f"-I{folder / 'include'}" for folder in (home, toolkit)]
            return host.compile_library(RECORDER.read_text(), ["-O2", *headers], [library], library.parent)
    raise UserError(
        "Timing a program needs CUPTI. The extra `cuda13` brings it, and so does the CUDA Toolkit."
    )
