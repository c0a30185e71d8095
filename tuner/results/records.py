"""One measurement, and how it is written. docs/results.md describes the format."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from types import UnionType
from typing import Any, get_args

from tuner.timing.ceilings import Ceilings
from tuner.verdict import Status, Verdict
from variants import Config, Problem, UserError
from variants.cards import HOPPER, Architecture
from variants.model.operations import known_operation
from variants.space import Value

FORMAT = 1


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class Record:
    kind: str  # trial, final, peer, baseline, ceilings, transfer, stage or training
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
    multiprocessors: int | None = None
    binary_hash: str = ""
    relative_path: str = ""  # `path` from the results folder

    @property
    def architecture(self) -> Architecture:
        return Architecture.named(self.arch, self.multiprocessors or HOPPER.multiprocessors)

    @property
    def problem(self) -> Problem:
        operation = known_operation(self.layer.partition(":")[0])
        return Problem.parse(self.layer, self.batch, self.precision, self.workload, operation=operation)

    def is_about(self, problem: Problem) -> bool:
        same_size = self.layer == problem.layer and self.batch == problem.batch
        return same_size and self.precision == problem.precision.name

    def to_json(self) -> dict[str, Any]:
        values = {"format": FORMAT, **vars(self), "config": dict(self.config), "status": self.status.value}
        return {key: value for key, value in values.items() if value not in (None, "", {})}

    @staticmethod
    def from_json(values: Any, place: str) -> "Record":
        version = values.get("format") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise UserError(
                f"{place} is a record in format {version}, and this kernellab reads format {FORMAT}. "
                "Upgrade kernellab, or move the file away."
            )
        if version != FORMAT or not isinstance(values.get("kind"), str):
            raise UserError(f"{place} is not a kernellab record. Move the file away, or delete the line.")
        known = {key: value for key, value in values.items() if key in _JSON_TYPES and value is not None}
        for key in ("gpu", *_REQUIRED.get(known["kind"], ())):
            if not known.get(key):
                raise UserError(f"{place}: `{key}` is missing. Mend the line, or delete it.")
        for key, value in known.items():
            if not _is_valid(known["kind"], key, value):
                raise UserError(f"{place}: `{key}` cannot be {value!r:.60}. Mend the line, or delete it.")
        known.update(config=Config(known.get("config", {})), status=Status(known.get("status", "ok")))
        return Record(**known)


def _is_valid(kind: str, key: str, value: Any) -> bool:
    if type(value) not in _JSON_TYPES[key]:
        return False
    if key == "status":
        return value in tuple(Status)
    if key == "config":
        return all(isinstance(choice, Value) for choice in value.values())
    if (kind, key) == ("calibration", "details"):
        constants = value.get("constants")
        numbers = [value.get("error_factor"), *(constants.values() if type(constants) is dict else [None])]
        return all(type(number) in (int, float) and 0 < number < math.inf for number in numbers)
    if (kind, key) == ("ceilings", "details"):
        try:
            return all(rate > 0 for rate in vars(Ceilings(**value)).values() if rate is not None)
        except TypeError:
            return False
    return not isinstance(value, int | float) or 0 <= value < math.inf


def _json_types(annotation: Any) -> tuple[type, ...]:
    if isinstance(annotation, UnionType):
        return (int, *get_args(annotation))
    return {str: (str,), Status: (str,), int: (int,)}.get(annotation, (dict,))


_JSON_TYPES = {entry.name: _json_types(entry.type) for entry in fields(Record)}
_OF_A_KERNEL = ("layer", "batch", "precision", "variant", "arch")
_REQUIRED = {
    "trial": _OF_A_KERNEL,
    "final": _OF_A_KERNEL,
    "transfer": (*_OF_A_KERNEL, "details"),
    "prediction": (*_OF_A_KERNEL, "details"),
    "ceilings": ("details",),
    "model": ("details",),
    "calibration": ("details",),
}


def about(problem: Problem) -> dict[str, Any]:
    """The fields of a record that name its problem."""
    return {
        "workload": problem.workload,
        "layer": problem.layer,
        "batch": problem.batch,
        "precision": problem.precision.name,
    }


def outcome_of(verdict: Verdict) -> dict[str, Any]:
    """The fields of a record that hold a verdict, to six significant digits."""
    values: dict[str, Any] = {
        "status": verdict.status,
        "message": verdict.message,
        "rel_error": verdict.rel_error,
    }
    values |= {"details": verdict.details} if verdict.details else {}
    for part in (verdict.resources, verdict.timing):
        values |= asdict(part) if part else {}
    return {key: _rounded(value) if isinstance(value, float) else value for key, value in values.items()}


def _rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None  # JSON has no NaN
