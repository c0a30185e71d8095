"""Runs a few blocks of each real launch on the emulator, with arrays of the real size."""

import json
import mmap
import os
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tuner.compile import Binary, build, for_emulator, nvrtc
from tuner.compile.cache import building, cached_path, is_intact, scratch_folder
from tuner.devices.base import Buffer
from tuner.devices.emulator import MARGIN, Emulator, HostBuffer
from tuner.devices.emulator.module import EmulatedModule
from tuner.devices.libcudart.report import array_name
from tuner.predict.counts import SECTOR_BYTES, Counts, Tally
from tuner.validate.inputs import fill_with_test_data
from tuner.verdict import Rejected, Status
from variants import Problem, Source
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
    texts = dict(enumerate((line.text for line in binary.source.lines), start=1))
    name_of = partial(array_name, binary=binary.cubin.path, line_at=lambda _, line: texts.get(line, ""))
    return averaged(found, kernel, registers, spill_bytes, offsets, name_of if binary.source.host else None)


def averaged(
    found: Any,
    kernel: str,
    registers: int,
    spill_bytes: int,
    line_offsets: Sequence[int | None],
    name_of: Callable[[str], str] | None,
) -> Counts:
    """`line_offsets` has, for each file of the PTX, what to add to its line numbers; None for a library's.

    `name_of` is given for a launch by host code, whose arrays the emulator knows only by their call stacks.
    """
    samples, blocks = found["samples"], found["blocks"]
    counted = len(samples) * found["together"]
    rows: dict[tuple[int, str], Any] = defaultdict(float)
    requests: dict[tuple[int, str], dict[tuple[str, str], dict[str, object]]] = defaultdict(dict)
    shown_name = _unambiguous(name_of, samples) if name_of else str
    moved: dict[str, Any] = defaultdict(float)
    for sample in samples:
        for file, line, kind, *numbers, costliest in sample["rows"]:
            offset = line_offsets[file] if file < len(line_offsets) else None
            rows[place := (0 if offset is None else line + offset, kind)] += np.array(numbers) / counted
            for _, array, memory, size, offsets in sorted(costliest, reverse=True):
                request = {"array": shown_name(array), "memory": memory, "bytes": size, "offsets": offsets}
                requests[place].setdefault((array, memory), request)
        for name, address, size, *sectors in sample["arrays"]:
            key = f"{name} {address}" if name_of else name  # host code's arrays may share a name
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


def _unambiguous(name_of: Callable[[str], str], samples: Any) -> Callable[[str], str]:
    """Drops a name that several arrays share, as they do if one helper function allocates them all."""
    arrays = {(array, address) for sample in samples for array, address, *_ in sample["arrays"]}
    uses = Counter(name_of(array) for array, _ in arrays)
    return lambda array: "" if uses[name := name_of(array)] > 1 else name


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
