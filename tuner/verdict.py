"""What is said of one configuration: a status, and for a right one its error, resources and time."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    INVALID = "invalid"  # the card would refuse to launch it
    COMPILE_ERROR = "compile-error"
    WRONG = "wrong"
    CRASH = "crash"
    TIMEOUT = "timeout"


class Rejected(Exception):
    """A kernel's fault. It ends one trial, never a sweep."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


@dataclass(frozen=True)
class Resources:
    """What the variant's heaviest kernel takes, by the compiler's report."""

    threads: int
    registers: int
    shared_bytes: int
    spill_bytes: int
    occupancy: float


@dataclass(frozen=True)
class Timing:
    time_us: float  # the median
    spread_us: float  # the interquartile range
    samples: int
    prepare_us: float | None = None


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str = ""
    rel_error: float | None = None
    resources: Resources | None = None
    timing: Timing | None = None
