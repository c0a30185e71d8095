"""Nsight Compute's counts for the ladder, which prediction.py holds the emulator's to. Needs a GPU.

Nsight Compute miscounts the wavefronts of a `cp.async.cg` under the predicate P0. So each kernel is profiled
twice: as it is, and with its copies in a function that is not inlined, where they need no predicate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile

from prediction_cases import RECORDED, chosen_records

from tuner import Record
from tuner.compile import build
from tuner.counters import metrics_by_launch, run_ncu
from tuner.devices.cuda.card import cards
from tuner.results.freshness import Freshness, binary_hash
from tuner.results.records import about
from tuner.results.store import write_records
from variants import Source, render

WAVEFRONTS = "memory_l1_wavefronts_shared"
SECTORS = [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{way}.sum" for way in ("ld", "st")]
INLINED, CALLED = "inline void copy_async(", "__noinline__ void copy_async("


def with_called_copies(source: Source) -> Source:
    lines = [line._replace(text=line.text.replace(INLINED, CALLED)) for line in source.lines]
    return replace(source, lines=lines)


def measured(sources: Sequence[Source]) -> list[dict[str, int]]:
    """Each source's metrics, added over its launches."""
    binaries, card, names = list(map(build, sources)), cards()[0], [WAVEFRONTS, *SECTORS]
    with card.reserved():
        output = run_ncu(card, binaries, names)
    found = metrics_by_launch(output, [len(source.launches) for source in sources])
    return [{name: int(sum(launch[name] for launch in launches)) for name in names} for launches in found]


def counted() -> Iterator[Record]:
    freshness, card = Freshness(), cards()[0]
    ladder = [r for _, r in takewhile(lambda case: case[0] == "ladder", chosen_records(freshness))]
    for _, (*rungs,) in groupby(sorted(ladder, key=lambda r: r.layer), key=lambda r: r.layer):
        sources = [render(freshness.variant_of(r), r.problem, r.config) for r in rungs]
        found = measured([*sources, *map(with_called_copies, sources)])
        for rung, source, compiled, called in zip(rungs, sources, found, found[len(rungs) :], strict=False):
            details = {
                "shared_wavefronts": called[WAVEFRONTS],
                "shared_wavefronts_as_compiled": compiled[WAVEFRONTS],
                "global_sectors": sum(compiled[name] for name in SECTORS),
            }
            kernel = {"variant": rung.variant, "config": rung.config, "source_hash": source.digest}
            kernel["binary_hash"] = binary_hash(source)
            machine = {"arch": card.arch.number, "multiprocessors": card.arch.multiprocessors}
            yield Record("counters", card.name, **machine, **about(rung.problem), **kernel, details=details)


def main(folder: str) -> None:
    write_records(RECORDED / "counters.jsonl", list(counted()))
