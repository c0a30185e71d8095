"""Runs a few blocks of each real launch on the emulator, with arrays of the real size."""

import json
import mmap
import os
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tuner.compile import Binary, build, for_emulator, nvrtc
from tuner.compile.cache import building, cached_path, is_intact, scratch_folder
from tuner.devices.base import Buffer
from tuner.devices.emulator import MARGIN, Emulator, HostBuffer
from tuner.devices.emulator.module import EmulatedModule
from tuner.predict.counts import SECTOR_BYTES, Counts, Tally
from tuner.validate.inputs import fill_with_test_data
from tuner.verdict import Rejected, Status
from variants import Problem, Source
from variants.header.declarations import functions
from variants.header.text import Line
from variants.source import FILE_NAME

MAP_NORESERVE = 0x4000
RANDOM_ELEMENTS, FILLED_ELEMENTS = 2**20 + 1, 2**25

_emulator = threading.Lock()


class SparseBuffer(HostBuffer):
    """Zeros, of which only the pages that are touched take memory."""

    def __init__(self, size: int, dtype: type[np.generic]) -> None:
        Buffer.__init__(self, size, dtype)
        margin = MARGIN * (2 + self.nbytes // MARGIN)  # an index that overflows lands in it
        memory = mmap.mmap(-1, self.nbytes + 2 * margin, flags=mmap.MAP_PRIVATE | MAP_NORESERVE)
        self.array = np.frombuffer(memory, dtype, size, offset=margin)
        self.address = self.array.ctypes.data


def count(source: Source) -> list[Counts]:
    """One for each timed launch, cached on disk. Raises Rejected if a counted block faults."""
    tools = for_emulator.runtime().name, nvrtc.version(), Path(__file__).read_bytes()
    path = cached_path(".counts", source.text, source.plan, repr(source.problem), source.arch, tools)
    if not is_intact(path):
        binary = build(source, emulated=True)
        with _emulator:
            launches = list((_count_host_code if source.host else _count_launches)(binary))
        with building(path) as draft:
            draft.write_text(json.dumps([vars(counts) for counts in launches]))
    stored = json.loads(path.read_text())
    return [Counts(**each | {"tallies": [Tally(*row) for row in each["tallies"]]}) for each in stored]


def _count_launches(binary: Binary) -> Iterator[Counts]:
    source, module = binary.source, EmulatedModule(binary)
    buffers, read_only = _arrays(source)
    earlier: list[Counts] = []
    for launch in (*source.prepare, *source.launches):
        for symbol, name in launch.constants:
            module.set_constant(symbol, buffers[name])
        try:
            found = module.count(launch, buffers, read_only)
        except Rejected as rejected:
            raise _doubted(rejected, earlier, source.workspaces.keys() & launch.arrays) from None
        usage = binary.cubin.usage[binary.cubin.symbols[launch.kernel]]
        earlier.append(_averaged(binary, found, launch.kernel, usage.registers, usage.spill_bytes))
    yield from earlier[len(source.prepare) :]


def _count_host_code(binary: Binary) -> Iterator[Counts]:
    """The host code runs whole, and the stand-in runtime counts what it launches."""
    source, (buffers, read_only) = binary.source, _arrays(binary.source)
    (launch,), module, failure = source.launches, Emulator().load(binary), None
    with scratch_folder() as folder:
        (path := folder / "counts").touch()
        settings = {
            "KERNELLAB_COUNTS": str(path),
            "KERNELLAB_MULTIPROCESSORS": str(source.arch.multiprocessors),
        }
        os.environ.update(settings)
        try:
            module.launch_once(launch, buffers, read_only)
        except Rejected as rejected:
            failure = rejected
        finally:
            for name in settings:
                del os.environ[name]
        entries = list(map(json.loads, path.read_text().splitlines()))
    repeats, launches = Counter((symbol, shape) for _, symbol, shape, _, _ in entries), []
    for name, symbol, shape, registers, found in entries:
        if found:
            spilled = re.search(
                rf"properties for {re.escape(symbol)}\n.* (\d+) bytes spill st", binary.cubin.log
            )
            counts = _averaged(binary, found, name, registers, int(spilled[1]) if spilled else 0)
            launches.append(replace(counts, repeats=repeats[symbol, shape]))
    if failure:
        raise _doubted(failure, launches, {name for counts in launches for name in counts.written_bytes})
    if not launches:
        raise Rejected(Status.NOT_CHECKED, "It launches no kernel, so there is nothing to count.")
    yield from launches


def _doubted(rejected: Rejected, earlier: Sequence[Counts], arrays: Collection[str]) -> Rejected:
    """A fault proves nothing if it may come from an array that an earlier launch has only partly filled."""
    for counts in earlier if rejected.status is Status.CRASH else ():
        if counts.counted_blocks < counts.blocks and any(map(counts.written_bytes.get, arrays)):
            doubt = f"The cause may be that only a few blocks of {counts.kernel} have run before it."
            return Rejected(Status.NOT_CHECKED, f"{rejected.message}\n{doubt}")
    return rejected


def _averaged(binary: Binary, found: Any, kernel: str, registers: int, spill_bytes: int) -> Counts:
    offsets = [0 if Path(file).name == FILE_NAME else None for file in found["files"]]
    host_lines = binary.source.lines if binary.source.host else ()
    return averaged(found, kernel, registers, spill_bytes, offsets, host_lines)


def averaged(
    found: Any,
    kernel: str,
    registers: int,
    spill_bytes: int,
    line_offsets: Sequence[int | None],
    host_lines: Sequence[Line],
) -> Counts:
    """`line_offsets` has, for each file of the PTX, what to add to its line numbers; None for a library's.

    `host_lines` is the source of a launch by host code, whose arrays are named by the kernel's parameters.
    """
    samples, blocks = found["samples"], found["blocks"]
    counted = len(samples) * found["together"]
    rows: dict[tuple[int, str], Any] = defaultdict(float)
    requests: dict[tuple[int, str], dict[tuple[str, str], dict[str, object]]] = defaultdict(dict)
    parameters = _parameter_names("\n".join(line.text for line in host_lines), kernel, found["parameters"])
    moved: dict[str, Any] = defaultdict(float)
    for sample in samples:
        for file, line, kind, *numbers, costliest in sample["rows"]:
            offset = line_offsets[file] if file < len(line_offsets) else None
            rows[place := (0 if offset is None else line + offset, kind)] += np.array(numbers) / counted
            for _, array, memory, size, offsets in sorted(costliest, reverse=True):
                shown = re.sub(r"#(\d+)", lambda index: parameters[int(index[1])], array)
                request = {"array": shown, "memory": memory, "bytes": size, "offsets": offsets}
                requests[place].setdefault((array, memory), request)
        for name, address, size, *sectors in sample["arrays"]:
            key = f"{name} {address}" if host_lines else name  # host code's arrays may share a name
            moved[key] = np.minimum(size, moved[key] + np.array(sectors) * SECTOR_BYTES * blocks / counted)

    def mean(key: str) -> float:
        return float(np.mean([sample[key] for sample in samples]))

    return Counts(
        kernel=kernel,
        blocks=blocks,
        counted_blocks=counted,
        threads=found["threads"],
        registers=registers,
        shared_bytes=found["shared_bytes"],
        spill_bytes=spill_bytes,
        tallies=[
            Tally._make([*key, *numbers.tolist(), [*requests[key].values()]])
            for key, numbers in sorted(rows.items())
        ],
        chain_cycles=mean("cycles"),
        chain_misses=mean("misses"),
        code=mean("code"),
        read_bytes={name: float(read) for name, (read, _) in moved.items()},
        written_bytes={name: float(written) for name, (_, written) in moved.items()},
    )


@lru_cache(maxsize=64)
def _parameter_names(text: str, kernel: str, count: int) -> Sequence[str]:
    """Numbers the parameters where the source does not settle their names, as for a kernel from a macro."""
    name = re.split(r"[(<]", kernel)[0].split("::")[-1]
    kernels = (each for each in functions(text) if "__global__" in each.head)
    lists = {tuple(p.name for p in each.parameters) for each in kernels if each.name.split("::")[-1] == name}
    fitting = [names for names in lists if len(names) == count]
    return fitting[0] if len(fitting) == 1 else [f"parameter {index + 1}" for index in range(count)]


def _arrays(source: Source) -> tuple[dict[str, Buffer], list[str]]:
    """Every tensor and workspace, and the names of those that may only be read."""
    given, names = _inputs(source.problem), [*source.problem.tensors, *source.workspaces]
    buffers = {n: given.get(n) or SparseBuffer(source.size_of(n), source.dtype_of(n).type) for n in names}
    unchecked = source.problem.operation.unchecked
    return buffers, [n for n in given if not source.problem.tensors[n].is_updated and n not in unchecked]


@lru_cache(maxsize=1)
def _inputs(problem: Problem) -> dict[str, Buffer]:
    """Plain random numbers are repeated, and a very large array of them ends in zeros."""
    buffers: dict[str, Buffer] = {}
    generator = np.random.default_rng(0)
    for name, tensor in problem.tensors.items():
        if tensor.role != "output" or tensor.is_updated:
            drawn = tensor.size if tensor.draw else min(tensor.size, RANDOM_ELEMENTS)
            buffers[name] = whole = SparseBuffer(tensor.size, problem.dtype_of(tensor))
            part = SparseBuffer(drawn, whole.dtype)
            fill_with_test_data(part, tensor if tensor.draw else replace(tensor, axes={"": drawn}), generator)
            for start in range(0, min(tensor.size, FILLED_ELEMENTS), drawn):
                whole.array[start : start + drawn] = part.array[: tensor.size - start]
    return buffers
