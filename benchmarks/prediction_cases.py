"""The recorded times that predictions are fitted to and held against."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from experiments.recorded import recorded
from tuner import Record, Store
from tuner.predict.counts import Counts
from tuner.predict.probes import probes
from tuner.predict.sampling import count
from tuner.results.freshness import Freshness
from tuner.results.standings import ranked
from tuner.verdict import Rejected
from variants import Source, Variant, render

EXAMPLES = Path(__file__).parents[1] / "examples" / "recorded"
RECORDED = Path(__file__).with_name("recorded")
LADDER = ("conv1", "conv2")
UNRELATED = ("naive", "shared")  # each operation has written its own
MOST_TRIALS, TRIALS_A_CASE = 8, 30  # of one variant


@dataclass(frozen=True)
class Case:
    group: str  # ladder, built-in, example, probe; or unseen or yours, which no fit uses
    record: Record
    variant: Variant
    source: Source
    counts: list[Counts]

    @property
    def kernel(self) -> str:
        """What is left out of a fit together. Two operations' variants of one name may share their code."""
        name = self.variant.name
        if self.group == "probe":
            return f"probe/{name}/{self.record.config.get('KIND', '')}"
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


def cases(results: Sequence[Path] = ()) -> Iterator[Case]:
    """Yields the shipped cases, and every kernel of the user's that was timed in these results."""
    freshness = Freshness()
    yours = [
        ("yours", r) for folder in results for r in Store(folder).read(["trial"]) if r.time_us and r.path
    ]
    timed = {record.source_hash: record for record in Store(RECORDED).read(["trial"])}
    for variant, problem, config in probes():
        if (source := render(variant, problem, config)).digest in timed:
            yield Case("probe", timed[source.digest], variant, source, count(source))
    for group, record in [*chosen_records(freshness), *yours]:
        if (variant := freshness.variant_of(record)) and freshness.is_fresh(record):
            source = render(variant, record.problem, variant.in_order(record.config), record.architecture)
            try:
                yield Case(group, record, variant, source, count(source))
            except Rejected as rejected:
                print(f"No prediction for {variant.op}/{variant.name}: {rejected}")
