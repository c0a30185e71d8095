"""What the tuner asks of a device."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from tuner.compile import Binary
from variants import Problem
from variants.model.operation import Array
from variants.source import Launch

# By item size. As floats these are NaNs that no arithmetic makes, so an output that was never written
# can be told from one that was added to.
POISON = {1: 0xA5, 2: 0x7FA5, 4: 0x7FA5A5A5, 8: 0x7FF4A5A5_7FA5A5A5}


def wrong_elements(got: Array, expected: Array, tolerance: float, typical: float) -> Array:
    """Where the error is over `tolerance` times the larger of the element and a typical element. NaN is."""
    if got.dtype.kind in "iu":
        return np.not_equal(got, expected)
    with np.errstate(invalid="ignore"):
        wrong: Array = ~(
            np.abs(got.astype(np.float64) - expected) <= tolerance * np.maximum(np.abs(expected), typical)
        )
    return wrong


@dataclass(frozen=True)
class Deviation:
    """How a buffer differs from the reference."""

    squared_error: float
    squared_reference: float
    wrong: int
    first_wrong: int  # a flat index, if any is wrong

    @staticmethod
    def between(got: Array, expected: Array, tolerance: float, typical: float) -> "Deviation":
        wrong = wrong_elements(got, expected, tolerance, typical)
        with np.errstate(invalid="ignore", over="ignore"):
            squared_error = np.sum((got.astype(np.float64) - expected) ** 2)
        return Deviation(
            float(squared_error), float(np.sum(expected**2)), int(wrong.sum()), int(wrong.argmax())
        )

    @property
    def rel_error(self) -> float:
        # Outputs are near 1. The few of a tiny layer may cancel to nearly 0, which is not the kernel's fault.
        return float((self.squared_error / max(self.squared_reference, 1.0)) ** 0.5)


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
    def randomize(self, seed: int, scale: float) -> None:
        """Uniform around 0, with the standard deviation `scale`."""

    @abstractmethod
    def copy_from(self, other: "Buffer") -> None: ...

    @abstractmethod
    def equals(self, other: "Buffer") -> bool:
        """Bit for bit."""

    @abstractmethod
    def guards_intact(self) -> bool: ...

    @abstractmethod
    def deviation(self, expected: "Buffer", tolerance: float, typical: float) -> Deviation:
        """From a float64 buffer, by the rule of `wrong_elements`."""


class Module(ABC):
    """A loaded binary."""

    @abstractmethod
    def set_constant(self, symbol: str, values: Buffer) -> None: ...

    @abstractmethod
    def launch(
        self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()
    ) -> None: ...

    def notes(self) -> list[str]:
        """What its launches did that may be harmless, but would explain a failure."""
        return []


class Device(ABC):
    @abstractmethod
    def allocate(self, size: int, dtype: type[np.generic]) -> Buffer:
        """Raises MemoryError if there is no room."""

    @abstractmethod
    def load(self, binary: Binary) -> Module: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def reference(self, problem: Problem, given: Mapping[str, Buffer]) -> dict[str, Buffer]:
        """The outputs in float64."""

    def upload(self, values: Array) -> Buffer:
        buffer = self.allocate(values.size, values.dtype.type)
        buffer.write(values)
        return buffer

    def clone(self, original: Buffer) -> Buffer:
        buffer = self.allocate(original.size, original.dtype)
        buffer.copy_from(original)
        return buffer

    def reference_by_numpy(self, problem: Problem, given: Mapping[str, Buffer]) -> dict[str, Buffer]:
        """Integers keep their type, since they are compared exactly."""
        outputs = problem.reference(download(problem, given))
        types = {n: t.dtype if t.is_integer else np.float64 for n, t in problem.tensors.items()}
        return {name: self.upload(values.astype(types[name], copy=False)) for name, values in outputs.items()}


def download(problem: Problem, buffers: Mapping[str, Buffer]) -> dict[str, Array]:
    """Tensors in their own shape, with floats as float64."""
    arrays = {name: buffer.read().reshape(problem.tensors[name].shape) for name, buffer in buffers.items()}
    return {name: a if a.dtype.kind in "iu" else a.astype(np.float64) for name, a in arrays.items()}
