"""Each rung's speedup over its parent: as `predict` foresees it, and as it was measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tuner import Record, Standings


@dataclass(frozen=True)
class Rung:
    name: str
    parent: str | None
    time_us: float
    prediction: Mapping[str, Any]  # empty where there is none
    estimated: float | None  # speedup over the parent
    measured: float | None

    @property
    def error(self) -> float | None:
        return self.estimated / self.measured - 1 if self.estimated and self.measured else None


def rungs_of(standings: Standings, predictions: Sequence[Record] = ()) -> list[Rung]:
    """Returns a rung for each timed row. Stale rows are left out, since their code has changed."""
    timed = {row.record.variant: row for row in standings.rows if row.time_us}
    times = {name: row.time_us or 0.0 for name, row in timed.items()}
    predicted = {record.variant: record.details for record in predictions}
    rungs = []
    for name, row in timed.items():
        parent = row.variant.parent if row.variant else None
        own, before = predicted.get(name, {}), predicted.get(parent or "")
        estimated = before["time_us"] / own["time_us"] if own and before else None
        measured = times[parent] / times[name] if parent in times else None
        rungs.append(Rung(name, parent, times[name], own, estimated, measured))
    return rungs
