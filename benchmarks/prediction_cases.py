"""The recorded times that predictions are fitted to and held against."""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from experiments.recorded import recorded
from tuner import Record, Store
from tuner.predict.counts import Counts
from tuner.predict.sampling import count
from tuner.results.freshness import Freshness
from tuner.results.standings import ranked
from variants import Source, Variant, render

EXAMPLES = Path(__file__).parents[1] / "examples" / "recorded"
LADDER = ("conv1", "conv2")
UNRELATED = ("naive", "shared")  # each operation has written its own
MOST_TRIALS, TRIALS_A_CASE = 8, 30  # of one variant


@dataclass(frozen=True)
class Case:
    group: str  # ladder, built-in, example; or unseen, which no fit uses
    record: Record
    variant: Variant
    source: Source
    counts: list[Counts]

    @property
    def kernel(self) -> str:
        """What is left out of a fit together. Two operations' variants of one name may share their code."""
        name = self.variant.name
        return f"{self.variant.op}/{name}" if self.group == "example" or name in UNRELATED else name


def chosen_records(freshness: Freshness) -> Iterator[tuple[str, Record]]:
    """Each rung's winner, every configuration of the examples, and a seeded draw from each other variant."""
    timed = [record for record in recorded("trial", "final") if record.time_us]
    rungs: dict[tuple[str, str], list[Record]] = defaultdict(list)
    by_variant: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in timed:
        by_variant[record.layer.partition(":")[0], record.variant].append(record)
        if record.workload in LADDER and (record.batch, record.precision) == (1000, "fp32"):
            rungs[record.workload, record.variant].append(record)
    for records in rungs.values():
        yield "ladder", next(filter(freshness.is_fresh, ranked(records)))
    examples = [record for record in Store(EXAMPLES).read(["trial", "final"]) if record.time_us]
    latest = {(record.layer, record.source_hash): record for record in examples}
    yield from (("example", latest[key]) for key in sorted(latest))
    for name, records in sorted(by_variant.items()):
        size = min(MOST_TRIALS, 1 + len(records) // TRIALS_A_CASE)
        drawn = random.Random(str(name)).sample(records, size)
        yield from (("built-in", record) for record in drawn)
        seen = {(record.layer, record.batch, record.config) for record in drawn}
        rest = [r for r in records if (r.layer, r.batch, r.config) not in seen]
        yield from (
            ("unseen", r) for r in random.Random(f"{name} again").sample(rest, min(len(rest), size // 2))
        )


def cases() -> Iterator[Case]:
    freshness = Freshness()
    for group, record in chosen_records(freshness):
        if (variant := freshness.variant_of(record)) and freshness.is_fresh(record):
            source = render(variant, record.problem, variant.in_order(record.config), record.architecture)
            yield Case(group, record, variant, source, count(source))
