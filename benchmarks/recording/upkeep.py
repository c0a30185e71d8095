"""Keeping the shipped records in step with the sources."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from os import cpu_count
from pathlib import Path

from experiments.recorded import FOLDER, recorded
from recording.layers import repeat_finals
from tuner import Record, Store
from tuner.results.freshness import Freshness, source_hash
from tuner.results.standings import all_standings
from tuner.results.store import write_records
from variants import Variant

FILES = sorted([*FOLDER.glob("*.jsonl.gz"), *Path(__file__).parents[1].glob("recorded/counters.jsonl")])
_source_hash = cache(source_hash)


def ship(folder: str, name: str) -> None:
    file = FOLDER / f"{name}.jsonl.gz"
    earlier = Store(FOLDER).read_file(file) if file.exists() else []
    known = {record.created for record in earlier}
    write_records(file, [*earlier, *(r for r in Store(folder).read() if r.created not in known)])


def changed(folder: str = "") -> None:
    freshness, files = Freshness(), {file: Store(file.parent).read_file(file) for file in FILES}
    every = [record for records in files.values() for record in records]
    kernels = [kernel for r in every if r.kind != "trial" for kernel in (r, *r.kernels) if kernel.source_hash]
    with ThreadPoolExecutor(cpu_count()) as threads:
        verdicts = list(threads.map(freshness.is_fresh, kernels))
    stale = [kernel for kernel, is_fresh in zip(kernels, verdicts, strict=True) if not is_fresh]
    timed_again = {_subject(r) for r, ok in zip(kernels, verdicts, strict=True) if ok and r.kind == "final"}
    superseded = {r.created for r in stale if r.kind == "final" and _subject(r) in timed_again}
    stale = [kernel for kernel in stale if kernel.created not in superseded]
    for line in dict.fromkeys(f"{r.kind}: {r.variant} on {r.problem}, {r.precision}" for r in stale):
        print(line)
    print(f"{len(stale)} of {len(kernels)} recorded kernels have changed.")

    renewal = _Renewal(freshness, kernels)
    for file, records in files.items():
        write_records(file, [renewal.of(r) for r in records if r.created not in superseded])
    if folder:
        standings = all_standings(recorded("final"), freshness)
        repeat_finals(folder, (each for each in standings if any(row.stale for row in each.rows)))


class _Renewal:
    """Gives a record today's source hash if its machine code is unchanged."""

    def __init__(self, freshness: Freshness, kernels: Sequence[Record]) -> None:
        self._freshness = freshness
        self._finals: dict[tuple[object, ...], list[Record]] = defaultdict(list)
        for final in (kernel for kernel in kernels if kernel.kind == "final"):
            self._finals[_subject(final)].append(final)

    def of(self, record: Record) -> Record:
        if kernels := record.kernels:
            pairs = zip(record.details["kernels"], kernels, strict=True)
            renewed = [{**fields, "source_hash": self._source_hash(kernel)} for fields, kernel in pairs]
            return replace(record, details={**record.details, "kernels": renewed})
        return replace(record, source_hash=self._source_hash(record)) if record.source_hash else record

    def _source_hash(self, record: Record) -> str:
        """Trials are too many to compile, so they follow the finals of their variant and problem."""
        variant = self._freshness.variant_of(record)
        witnesses = self._finals[_subject(record)] if record.kind == "trial" else [record]
        if (
            not all(map(self._freshness.is_fresh, witnesses))
            or not variant
            or not variant.offers(record.config)
        ):
            return record.source_hash
        needs_renewal = any(self._today(variant, witness) != witness.source_hash for witness in witnesses)
        return (needs_renewal and self._today(variant, record)) or record.source_hash

    def _today(self, variant: Variant, record: Record) -> str:
        return _source_hash(variant, record.problem, variant.in_order(record.config), record.architecture)


def _subject(record: Record) -> tuple[object, ...]:
    return record.gpu, record.layer, record.batch, record.precision, record.variant
