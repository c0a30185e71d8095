"""One measurement, and how it is written. CONTRIBUTING.md describes the format."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import msgspec

from tuner.results import kinds
from tuner.verdict import Status, Verdict
from variants import Config, Operation, Problem, UserError
from variants.cards import HOPPER, Architecture
from variants.model.described import described
from variants.model.operations import loaded_operation
from variants.space import Value

Details = TypeVar("Details")
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
Count = Annotated[int, msgspec.Meta(ge=0)]

FORMAT = 1


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class Record:
    kind: str  # kinds.py has a class for the details of each
    gpu: str  # the card's model, or "emulator"
    driver: str = ""
    arch: Count = 0
    compiler: str = ""
    created: str = field(default_factory=_now)
    run: str = ""  # shared by all that was timed side by side

    workload: str = ""
    layer: str = ""
    batch: Count = 0
    precision: str = ""
    variant: str = ""
    path: str = ""  # of a user's own variant
    config: Config = field(default_factory=Config)
    source_hash: str = ""

    status: Status = Status.OK
    message: str = ""
    rel_error: Amount | None = None
    time_us: Amount | None = None
    spread_us: Amount | None = None
    samples: Count | None = None
    prepare_us: Amount | None = None
    threads: Count | None = None
    registers: Count | None = None
    shared_bytes: Count | None = None
    spill_bytes: Count | None = None
    occupancy: Amount | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # what only one kind has
    multiprocessors: Count | None = None
    binary_hash: str = ""
    relative_path: str = ""  # `path` from the results folder
    operation: Mapping[str, Any] = field(default_factory=dict)  # the description of a user's own

    @property
    def architecture(self) -> Architecture:
        return Architecture.named(self.arch, self.multiprocessors or HOPPER.multiprocessors)

    @property
    def problem(self) -> Problem:
        operation = self.find_operation()
        return Problem.parse(self.layer, self.batch, self.precision, self.workload, operation=operation)

    @property
    def kernels(self) -> list["Record"]:
        """The kernels that a network or a model ran, each as a record of its own."""
        kernels = self.details.get("kernels", ())
        return [replace(self, **kernel | {"config": Config(kernel["config"])}) for kernel in kernels]

    def find_operation(self) -> Operation:
        """Runs no file: a user's operation that this process has not loaded is known by its description."""
        loaded = loaded_operation(self.layer.partition(":")[0])
        return loaded or described(self.layer, self.operation, Path(self.path).parent)

    def details_as(self, kind: type[Details]) -> Details:
        """Returns the details as their class in `kinds`."""
        assert kinds.DETAILS[self.kind] is kind
        return cast(Details, self.details) if issubclass(kind, dict) else kind(**self.details)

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
        known = {key: value for key, value in values.items() if key in _TYPES and value is not None}
        for key in ("gpu", *kinds.REQUIRED_FIELDS.get(known["kind"], ())):
            if not known.get(key):
                raise UserError(f"{place}: `{key}` is missing. Mend the line, or delete it.")
        try:
            msgspec.convert(known, _schema(known["kind"]))
        except msgspec.ValidationError as error:
            key = re.findall(r"`\$\.(\w+)", str(error))[-1]
            raise UserError(
                f"{place}: `{key}` cannot be {known[key]!r:.60}: {error}. Mend the line, or delete it."
            ) from None
        known.update(config=Config(known.get("config", {})), status=Status(known.get("status", "ok")))
        return Record(**known)


_TYPES: dict[str, Any] = {entry.name: entry.type for entry in fields(Record)} | {"config": dict[str, Value]}


@cache
def _schema(kind: str) -> type:
    types = _TYPES | {"details": kinds.DETAILS.get(kind, dict)}
    return msgspec.defstruct("Record", [(key, each, None) for key, each in types.items()])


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
