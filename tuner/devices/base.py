"""What the tuner asks of a device."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.compile import Binary
from variants import Problem
from variants.model.operation import Array
from variants.model.tensor import POISON
from variants.source import Launch, Source

# What the emulator stores in place of a value that was computed from memory which nothing had set.
UNDEFINED = {1: 0xF5, 2: 0x7FF5, 4: 0x7FF57FF5, 8: 0x7FF57FF5_7FF57FF5}


def has_bits(values: Array, patterns: Mapping[int, int]) -> Array:
    matches: Array = values.view(f"u{values.itemsize}") == patterns[values.itemsize]
    return matches


def relative_errors(got: Array, expected: Array, floor: float | Array) -> Array:
    """Each is relative to `floor`, or to half the expected element if that is more. NaN may match NaN."""
    with np.errstate(all="ignore"):
        values = got.astype(np.float64)
        errors = np.abs(values - expected) / np.maximum(np.abs(expected.astype(np.float64)) / 2, floor)
        is_number = ~(has_bits(got, POISON) | has_bits(got, UNDEFINED))
        agrees = (values == expected) | is_number & (np.isnan(values) & np.isnan(expected) | np.isinf(floor))
    if expected.dtype == np.float64:  # poison there says that the element is to be left alone
        agrees = np.where(has_bits(expected, POISON), has_bits(got, POISON), agrees)
    return np.where(agrees, 0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))


def wrong_elements(got: Array, expected: Array, tolerance: float, floor: float | Array) -> Array:
    """If there is no tolerance, the elements are integers, and `floor` is how far each may be off."""
    if tolerance:
        return relative_errors(got, expected, floor) > tolerance
    is_near = np.not_equal(floor, 0) & (np.abs(got.astype(np.float64) - expected) <= floor)
    wrong: Array = (got != expected) & ~is_near
    return wrong


@dataclass(frozen=True)
class Deviation:
    """How a buffer differs from the reference."""

    squared_errors: float  # the sum over `relative_errors`
    size: int
    wrong: int
    first_wrong: int  # a flat index, if any is wrong

    @staticmethod
    def between(got: Array, expected: Array, tolerance: float, floor: float | Array) -> "Deviation":
        errors = relative_errors(got, expected, floor)
        wrong = errors > tolerance if tolerance else wrong_elements(got, expected, tolerance, floor)
        with np.errstate(over="ignore"):
            return Deviation(float(errors @ errors), got.size, int(wrong.sum()), int(wrong.argmax()))

    @property
    def error(self) -> float:
        """The error in relative norm."""
        return float((self.squared_errors / self.size) ** 0.5)


class Buffer(ABC):
    """A flat array on a device, between guard bands. It starts out poisoned."""

    address: int

    def __init__(self, size: int, dtype: type[np.generic]) -> None:
        self.size, self.dtype, self.itemsize = size, dtype, np.dtype(dtype).itemsize
        self.nbytes = size * self.itemsize

    @abstractmethod
    def write(self, values: Array) -> None: ...

    @abstractmethod
    def read(self, start: int = 0, stop: int | None = None) -> Array: ...

    @abstractmethod
    def clear(self) -> None: ...

    @abstractmethod
    def poison(self) -> None: ...

    @abstractmethod
    def randomize(self, seed: int, scale: float, mean: float = 0) -> None:
        """Fills it with uniform numbers around `mean`, with the standard deviation `scale`."""

    @abstractmethod
    def copy_from(self, other: "Buffer") -> None: ...

    @abstractmethod
    def equals(self, other: "Buffer") -> bool:
        """Bit for bit."""

    @abstractmethod
    def guards_intact(self) -> bool: ...

    @abstractmethod
    def deviation(self, expected: "Buffer", tolerance: float, floor: float) -> Deviation:
        """Compares floats with a float64 buffer, as `Deviation.between` does."""


class Module(ABC):
    """A loaded binary."""

    @abstractmethod
    def set_constant(self, symbol: str, values: Buffer) -> None: ...

    @abstractmethod
    def launch(
        self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()
    ) -> None: ...

    def launch_once(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str]) -> None:
        """A launch that is only counted. Its outputs are not read, and no other follows it."""
        self.launch(launch, buffers, read_only)

    def queue(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        """A launch that is timed. Its outputs need only be in the buffers after `collect`."""
        self.launch(launch, buffers, read_only)

    def collect(self) -> None:  # noqa: B027
        pass

    def undisturbed(self) -> AbstractContextManager[None]:
        """Goes around a series of `queue`s."""
        return nullcontext()

    def with_source(self, source: Source) -> "Module":
        return self

    def precision(self, ptx: str) -> str:
        """Returns the class that follows from the code that it launched, or "" if the problem's holds."""
        return ""

    def own_times(self) -> dict[str, Any]:
        """Repeats the last launch, if it reads the host's clock itself, and returns those times."""
        return {}

    def notes(self) -> list[str]:
        """What its launches did that may be harmless, but would explain a failure."""
        return []

    def launched_kernels(self) -> tuple[str, ...]:
        """Returns the symbols of the kernels that host code has launched, where they are known."""
        return ()

    def unchecked(self) -> str | None:
        """What the device could not check in its launches."""
        return None


class Device(ABC):
    spare_bytes = 2**30  # for keeping test data that could be made again

    @abstractmethod
    def allocate(self, size: int, dtype: type[np.generic]) -> Buffer:
        """Raises MemoryError if there is no room."""

    @abstractmethod
    def load(self, binary: Binary) -> Module: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    def uses_numpy(self, problem: Problem) -> bool:
        """Whether `reference` runs on the host."""
        return True

    def reference(
        self, problem: Problem, given: Mapping[str, Buffer], scalars: Mapping[str, float] | None = None
    ) -> dict[str, Buffer]:
        """Computes the outputs in float64."""
        outputs = problem.reference(download(problem, given), scalars)
        return {name: self.upload(_as_expected(problem, name, values)) for name, values in outputs.items()}

    def upload(self, values: Array) -> Buffer:
        buffer = self.allocate(values.size, values.dtype.type)
        buffer.write(values)
        return buffer

    def clone(self, original: Buffer) -> Buffer:
        buffer = self.allocate(original.size, original.dtype)
        buffer.copy_from(original)
        return buffer


def _as_expected(problem: Problem, name: str, values: Array) -> Array:
    """Integers get the output's type only if it holds them all, so that a cast never changes the answer."""
    stored = values.astype(problem.dtype_of(problem.tensors[name]))
    if problem.tensors[name].is_integer:
        return stored if np.array_equal(stored, values) else values.astype(np.float64)
    values = values.astype(np.float64, copy=False)
    # What overflows the output's type is an infinity, unless a user has given the answer.
    return values if problem.operation.has_fixed_answer else np.where(np.isinf(stored), stored, values)


def download(problem: Problem, buffers: Mapping[str, Buffer]) -> dict[str, Array]:
    """Tensors in their own shape, with floats as float64."""
    arrays = {name: buffer.read().reshape(problem.tensors[name].shape) for name, buffer in buffers.items()}
    return {name: a if a.dtype.kind in "iu" else a.astype(np.float64) for name, a in arrays.items()}
