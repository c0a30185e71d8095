"""Nsight Compute's counters as a table, and the limit that they point to."""

from collections.abc import Sequence

from reports.table import Column, Table
from tuner import Record

BUSY = 0.6
MOSTLY_ARITHMETIC = 0.7  # of the instructions issued
COLUMNS = (
    Column("variant", "Variant"),
    Column("dram_mb", "DRAM MB", "number"),
    Column("dram_share", "DRAM", "share"),
    Column("l1_share", "L1", "share"),
    Column("fma_share", "FMA", "share"),
    Column("issue_share", "Issue", "share"),
    Column("achieved_occupancy", "Occupancy", "share"),
    Column("conflict_share", "Conflicts", "share"),
    Column("main_stalls", "Main stalls"),
)
LEGEND = (
    "DRAM, L1, FMA and Issue say how busy each is. Occupancy is the achieved one, and Conflicts the share "
    "of shared memory's passes that bank conflicts add."
)


def counters_table(records: Sequence[Record], name: str = "counters") -> Table:
    rows = []
    for record in records:
        counted = record.details
        passes = counted.get("shared_wavefronts") if record.shared_bytes else None
        read, written = counted.get("dram_read_bytes"), counted.get("dram_written_bytes")
        conflicts = counted.get("bank_conflicts")
        derived = {
            "dram_mb": None if read is None or written is None else (read + written) / 1e6,
            "conflict_share": conflicts / passes if passes and conflicts is not None else None,
            "main_stalls": "; ".join(f"{reason} {share:.0%}" for reason, share in counted["stalls"][:2]),
        }
        rows.append({"variant": record.variant, **counted, **derived})
    title = f"Nsight Compute's counters for {records[0].problem} on the {records[0].gpu}"
    return Table(name, title, COLUMNS, rows, LEGEND)


def limit_by_counters(record: Record) -> str:
    """Names the busiest unit or, if none is busy, what the warps mostly wait for."""
    counted = record.details
    issue = counted.get("issue_share", 0)
    is_arithmetic = counted.get("fma_share", 0) >= MOSTLY_ARITHMETIC * issue
    units = {
        "memory": counted.get("dram_share", 0),
        "L1 and shared memory": counted.get("l1_share", 0),
        "arithmetic" if is_arithmetic else "other instructions": issue,
    }
    busiest = max(units, key=units.__getitem__)
    return busiest if units[busiest] >= BUSY or not counted["stalls"] else str(counted["stalls"][0][0])
