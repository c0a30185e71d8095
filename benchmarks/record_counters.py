"""Nsight Compute's counts for the ladder, which prediction.py holds the emulator's to. Needs a GPU.

python benchmarks/record_counters.py

Nsight Compute miscounts the wavefronts of a `cp.async.cg` under the predicate P0. So each kernel is profiled
twice: as it is, and with its copies in a function that is not inlined, where they need no predicate.
"""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile

import pandas as pd
from prediction_cases import RECORDED, chosen_records

from tuner import Record
from tuner.compile import build
from tuner.devices.cuda.card import cards
from tuner.results.freshness import Freshness
from tuner.results.records import about
from tuner.timing.counters import launch_each, ncu_path
from tuner.workers.process import run_under
from variants import Source, render

WAVEFRONTS = "memory_l1_wavefronts_shared"
SECTORS = [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{way}.sum" for way in ("ld", "st")]
INLINED, CALLED = "inline void copy_async(", "__noinline__ void copy_async("


def with_called_copies(source: Source) -> Source:
    lines = [line._replace(text=line.text.replace(INLINED, CALLED)) for line in source.lines]
    return replace(source, lines=lines)


def metrics(sources: Sequence[Source]) -> pd.DataFrame:
    """A row for each source, added over its launches."""
    ncu = [str(ncu_path()), "--clock-control", "none", "--profile-from-start", "off", "--csv"]
    ncu += ["--print-units", "base", "--metrics", ",".join([WAVEFRONTS, *SECTORS])]
    binaries, card = list(map(build, sources)), cards()[0]
    with card.reserved():
        _, output = run_under(ncu, launch_each, card, binaries)
    rows = pd.read_csv(io.StringIO(output[output.index('"ID"') :]), thousands=",")
    launches = rows.pivot_table(index="ID", columns="Metric Name", values="Metric Value")
    return launches.groupby([i for i, source in enumerate(sources) for _ in source.launches]).sum()


def counted() -> Iterator[Record]:
    freshness, card = Freshness(), cards()[0]
    ladder = [r for _, r in takewhile(lambda case: case[0] == "ladder", chosen_records(freshness))]
    for _, (*rungs,) in groupby(sorted(ladder, key=lambda r: r.layer), key=lambda r: r.layer):
        sources = [render(freshness.variant_of(r), r.problem, r.config) for r in rungs]
        found = metrics([*sources, *map(with_called_copies, sources)])
        for index, (rung, source) in enumerate(zip(rungs, sources, strict=True)):
            details = {
                "shared_wavefronts": found[WAVEFRONTS][len(rungs) + index],
                "shared_wavefronts_as_compiled": found[WAVEFRONTS][index],
                "global_sectors": found[SECTORS].iloc[index].sum(),
            }
            kernel = {"variant": rung.variant, "config": rung.config, "source_hash": source.digest}
            machine = {"arch": card.arch.number, "multiprocessors": card.arch.multiprocessors}
            details = {name: int(value) for name, value in details.items()}
            yield Record("counters", card.name, **machine, **about(rung.problem), **kernel, details=details)


if __name__ == "__main__":
    lines = [json.dumps(record.to_json(), separators=(",", ":")) + "\n" for record in counted()]
    (RECORDED / "counters.jsonl").write_text("".join(lines))
