"""The hardware counters in the report."""

from dataclasses import replace

import pytest

from experiments.recorded import recorded
from reports.counters import limit_by_counters
from reports.evidence import Evidence
from tuner import Record


@pytest.mark.parametrize(
    ("dram", "l1", "fma", "issue", "limit"),
    [
        (0.9, 0.3, 0.2, 0.3, "memory"),
        (0.1, 0.98, 0.2, 0.7, "L1 and shared memory"),
        (0.4, 0.3, 0.75, 0.87, "arithmetic"),
        (0.1, 0.7, 0.2, 0.9, "other instructions"),
        (0.1, 0.2, 0.1, 0.2, "waiting at a barrier"),
    ],
)
def test_the_limit_is_the_busiest_unit(dram, l1, fma, issue, limit):
    shares = {"dram_share": dram, "l1_share": l1, "fma_share": fma, "issue_share": issue}
    record = Record("counters", "card", details={**shares, "stalls": [["waiting at a barrier", 0.6]]})
    assert limit_by_counters(record) == limit


def test_counters_are_shown_only_for_the_code_that_was_timed():
    records = [r for r in recorded() if r.kind == "ceilings" or (r.workload, r.batch) == ("conv1", 1000)]
    edited = [
        replace(r, source_hash="old") if (r.kind, r.variant) == ("counters", "shared") else r for r in records
    ]
    evidence = Evidence(edited, is_recorded=True)
    names = [record.variant for record in evidence.counters(evidence.standings[0])]
    assert names[:2] == ["naive", "constant"]
