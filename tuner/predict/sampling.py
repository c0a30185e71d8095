"""Runs a few blocks of each real launch on the emulator, with arrays of the real size."""

import itertools
import json
import math
import mmap
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tuner.compile import Binary, build, for_emulator, nvrtc
from tuner.compile.cache import building, cached_path, is_intact
from tuner.devices.base import Buffer
from tuner.devices.emulator import MARGIN, HostBuffer
from tuner.devices.emulator.module import EmulatedModule
from tuner.predict.counts import SECTOR_BYTES, Counts, Tally
from tuner.validate.validator import fill_with_test_data
from tuner.verdict import Rejected, Status
from variants import Problem, Source
from variants.source import FILE_NAME, Launch

MOST_BLOCKS = 32
ENOUGH_INSTRUCTIONS = 1_500_000  # no further block is started after so many
GOLDEN_RATIO = (5**0.5 - 1) / 2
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
    if source.host:
        raise Rejected(Status.NOT_CHECKED, "Counting needs a header's [[launch]], and host code names none.")
    tools = for_emulator.runtime().name, nvrtc.version(), Path(__file__).read_bytes()
    path = cached_path(".counts", source.text, source.plan, repr(source.problem), source.arch, tools)
    if not is_intact(path):
        binary = build(source, emulated=True)
        with _emulator:
            launches = list(_count_launches(binary))
        with building(path) as draft:
            draft.write_text(json.dumps([vars(counts) for counts in launches]))
    stored = json.loads(path.read_text())
    return [Counts(**each | {"tallies": [Tally(*row) for row in each["tallies"]]}) for each in stored]


def spread_over(count: int) -> list[int]:
    """Numbers below `count`, far apart. They meet each column of a grid in turn, whatever its width."""
    step = next(step for step in itertools.count(int(GOLDEN_RATIO * count)) if math.gcd(step, count) == 1)
    return [(count // 3 + index * step) % count for index in range(min(count, MOST_BLOCKS))]


def _count_launches(binary: Binary) -> Iterator[Counts]:
    source, module = binary.source, EmulatedModule(binary)
    given = _inputs(source.problem)
    names = [*source.problem.tensors, *source.workspaces]
    buffers = {n: given.get(n) or SparseBuffer(source.size_of(n), source.dtype_of(n).type) for n in names}
    read_only = [name for name in given if not source.problem.tensors[name].is_updated]
    incomplete: set[str] = set()  # workspaces that only some blocks have written
    for index, launch in enumerate((*source.prepare, *source.launches)):
        for symbol, name in launch.constants:
            module.set_constant(symbol, buffers[name])
        try:
            counts = _count_launch(binary, module, launch, buffers, read_only)
        except Rejected as rejected:
            if doubtful := sorted(incomplete.intersection(launch.arrays)):
                doubt = f"The cause may be that only a few blocks have filled {', '.join(doubtful)}."
                raise Rejected(Status.NOT_CHECKED, f"{rejected.message} {doubt}") from None
            raise
        if counts.counted_blocks < counts.blocks:
            incomplete |= {name for name in source.workspaces if counts.written_bytes.get(name)}
        if index >= len(source.prepare):
            yield counts


def _count_launch(
    binary: Binary, module: EmulatedModule, launch: Launch, buffers: Mapping[str, Buffer],
    read_only: Sequence[str],
) -> Counts:  # fmt: skip
    blocks, together = math.prod(launch.grid), module.describe(launch).cluster_blocks
    samples: dict[int, dict[str, Any]] = {}
    executed = 0
    for cluster in spread_over(blocks // together):
        samples[cluster] = module.count(launch, buffers, read_only, cluster)
        executed += sum(row[3] for row in samples[cluster]["rows"])
        if executed > ENOUGH_INSTRUCTIONS:
            break
    if (last := blocks // together - 1) not in samples:
        module.count(launch, buffers, read_only, last)  # not typical, but it has the largest indices

    counted = len(samples) * together
    own_files = re.findall(rf'\.file\s+(\d+) "(?:.*/)?{re.escape(FILE_NAME)}"', binary.cubin.ptx)
    rows: dict[tuple[int, str], Any] = defaultdict(float)
    sectors: dict[str, Any] = defaultdict(float)
    for sample in samples.values():
        for file, line, kind, *numbers in sample["rows"]:
            rows[line if str(file) in own_files else 0, kind] += np.array(numbers) / counted
        for name, *read_and_written in sample["arrays"]:
            sectors[name] += np.array(read_and_written) * blocks / counted

    def mean(key: str) -> float:
        return float(np.mean([sample[key] for sample in samples.values()]))

    def footprints(side: int) -> dict[str, float]:
        sizes = {name: buffers[name].nbytes for name in sectors if name in buffers}
        return {name: min(size, sectors[name][side] * SECTOR_BYTES) for name, size in sizes.items()}

    usage = binary.cubin.usage[binary.cubin.symbols[launch.kernel]]
    return Counts(
        kernel=launch.kernel,
        blocks=blocks,
        counted_blocks=counted,
        threads=launch.threads,
        registers=usage.registers,
        shared_bytes=usage.shared_bytes + launch.shared,
        spill_bytes=usage.spill_bytes,
        tallies=[Tally(*key, *numbers.tolist()) for key, numbers in sorted(rows.items())],
        chain_cycles=mean("cycles"),
        chain_misses=mean("misses"),
        code=mean("code"),
        read_bytes=footprints(0),
        written_bytes=footprints(1),
    )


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
