"""What a launch executes, by source line and kind of instruction."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

SECTOR_BYTES = 32
SHARED = ("shared_load", "shared_store", "shared_atomic", "async_copy", "bulk_copy")
GLOBAL = ("global_load", "global_store", "global_atomic")
FREE = ("folded", "constant_operand")  # these become operands of other instructions


class Tally(NamedTuple):
    """The instructions of one kind on one line, for an average block. runtime/counting.cpp has the order."""

    line: int  # of the rendered source; 0 if unknown
    kind: str
    instructions: float  # each by a whole warp
    lanes: float  # active ones, added over the instructions
    divergent: float  # branches that split a warp
    wavefronts: float  # passes through the banks, or through the constant cache
    ideal_wavefronts: float
    sectors: float
    ideal_sectors: float
    cache_lines: float
    l2_sectors: float  # written, or read by the block for the first time
    collisions: float  # atomics that wait for another lane's, on the same address
    products: float  # multiply-adds on tensor cores, with a tf32 one counted twice
    requests: Sequence[Mapping[str, object]] = ()  # one warp's to each array, the costliest first


@dataclass(frozen=True)
class Counts:
    """One launch."""

    kernel: str
    blocks: int
    counted_blocks: int
    threads: int
    registers: int
    shared_bytes: int
    spill_bytes: int
    tallies: Sequence[Tally]
    chain_cycles: float  # a block's longest chain of dependent instructions, if L1 held everything
    chain_misses: float  # how often that chain waits for what L1 lacks
    code: float  # distinct instructions executed
    read_bytes: Mapping[str, float]  # of each array, over the launch, with each byte counted once
    written_bytes: Mapping[str, float]
    repeats: int = 1  # host code may launch the same grid many times

    def total(self, field: str, kinds: Iterable[str]) -> float:
        """Over one whole launch."""
        return self.blocks * sum(float(getattr(t, field)) for t in self.tallies if t.kind in kinds)


def totals(launches: Sequence[Counts]) -> dict[str, int]:
    """Over whole launches, as a profiler would report them."""
    found: Counter[str] = Counter()
    for counts in launches:
        kinds = {tally.kind for tally in counts.tallies}.difference(FREE)
        wavefronts = counts.total("wavefronts", SHARED)
        each = {
            "blocks": counts.blocks,
            "launches": 1,
            "warp_instructions": counts.total("instructions", kinds),
            "thread_instructions": counts.total("lanes", kinds),
            **{f"{kind}_instructions": counts.total("instructions", [kind]) for kind in sorted(kinds)},
            "divergent_branches": counts.total("divergent", kinds),
            "shared_wavefronts": wavefronts,
            "bank_conflicts": wavefronts - counts.total("ideal_wavefronts", SHARED),
            "global_requests": counts.total("instructions", [*GLOBAL, "async_copy", "bulk_copy"]),
            "global_sectors": counts.total("sectors", kinds),
            "l2_sectors": counts.total("l2_sectors", kinds),
            "read_bytes": sum(counts.read_bytes.values()),
            "written_bytes": sum(counts.written_bytes.values()),
        }
        found.update({key: round(value * counts.repeats) for key, value in each.items()})
        found["counted_blocks"] += counts.counted_blocks
    return dict(found)
