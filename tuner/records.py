"""One measurement, and how it is written. docs/results.md describes the format."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from types import UnionType
from typing import Any, get_args

from tuner.verdict import Status, Verdict
from variants import Config, Problem, UserError

FORMAT = 1


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class Record:
    kind: str  # trial, final, peer, baseline, ceilings or transfer
    gpu: str  # the card's model, or "emulator"
    driver: str = ""
    arch: int = 0
    compiler: str = ""
    created: str = field(default_factory=_now)
    run: str = ""  # shared by all that was timed side by side

    workload: str = ""
    layer: str = ""
    batch: int = 0
    precision: str = ""
    variant: str = ""
    path: str = ""  # of a user's own variant
    config: Config = field(default_factory=Config)
    source_hash: str = ""

    status: Status = Status.OK
    message: str = ""
    rel_error: float | None = None
    time_us: float | None = None
    spread_us: float | None = None
    samples: int | None = None
    prepare_us: float | None = None
    threads: int | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    spill_bytes: int | None = None
    occupancy: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # what only one kind has

    @property
    def problem(self) -> Problem:
        return Problem.parse(self.layer, self.batch, self.precision, self.workload)

    def is_about(self, problem: Problem) -> bool:
        return (self.layer, self.batch, self.precision) == (
            problem.layer,
            problem.batch,
            problem.precision.name,
        )

    def to_json(self) -> dict[str, Any]:
        values = {**vars(self), "config": dict(self.config), "status": self.status.value}
        return {"format": FORMAT} | {
            key: value for key, value in values.items() if value not in (None, "", {})
        }

    @staticmethod
    def from_json(values: Any, place: str) -> "Record":
        version = values.get("format") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise UserError(
                f"{place} is a record in format {version}, and this kernellab reads format {FORMAT}. "
                "Upgrade kernellab, or move the file away."
            )
        if version != FORMAT or "kind" not in values or "gpu" not in values:
            raise UserError(f"{place} is not a kernellab record. Move the file away, or delete the line.")
        known = {key: value for key, value in values.items() if key in _JSON_TYPES}
        for key, value in known.items():
            is_finite = not isinstance(value, float) or math.isfinite(value)
            if (
                not isinstance(value, _JSON_TYPES[key])
                or not is_finite
                or (key == "status" and value not in _STATUSES)
            ):
                raise UserError(f"{place}: `{key}` cannot be {value!r}. Mend the line, or delete it.")
        return Record(
            **known | {"config": Config(known.get("config", {})), "status": Status(known.get("status", "ok"))}
        )


def _json_types(annotation: Any) -> tuple[type, ...]:
    if isinstance(annotation, UnionType):
        return (int, *get_args(annotation))
    return {str: (str,), Status: (str,), int: (int,)}.get(annotation, (dict,))


_JSON_TYPES = {entry.name: _json_types(entry.type) for entry in fields(Record)}
_STATUSES = tuple(Status)


def about(problem: Problem) -> dict[str, Any]:
    """The fields of a record that name its problem."""
    precision = problem.precision.name
    return {
        "workload": problem.workload,
        "layer": problem.layer,
        "batch": problem.batch,
        "precision": precision,
    }


def outcome_of(verdict: Verdict) -> dict[str, Any]:
    """The fields of a record that hold a verdict, to six significant digits."""
    values = {"status": verdict.status, "message": verdict.message, "rel_error": verdict.rel_error}
    for part in filter(None, (verdict.resources, verdict.timing)):
        values |= asdict(part)
    return {
        key: float(f"{value:.6g}") if isinstance(value, float) else value for key, value in values.items()
    }
