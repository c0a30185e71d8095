"""What is said of one configuration: a status, and for a right one its error, resources and time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np


class Status(StrEnum):
    OK = "ok"
    INVALID = "invalid"  # the card would refuse to launch it
    COMPILE_ERROR = "compile-error"
    WRONG = "wrong"
    CRASH = "crash"
    TIMEOUT = "timeout"
    NOT_CHECKED = "not-checked"  # the emulator lacks one of its instructions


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

    @staticmethod
    def of(samples_us: Sequence[float], prepare_us: float | None = None) -> "Timing":
        low, median, high = map(float, np.percentile(samples_us, [25, 50, 75]))
        return Timing(median, high - low, len(samples_us), prepare_us)


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str = ""
    rel_error: float | None = None
    resources: Resources | None = None
    timing: Timing | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # a course file's class, times and notes
