"""Runs CUDA source on the CPU, watching every memory access. It tells right from wrong, and times nothing."""

import ctypes
import mmap

import numpy as np

from tuner.compile import Binary
from tuner.devices.base import Buffer, Deviation, Device, Module
from tuner.devices.course_module import CourseModule
from tuner.devices.emulator.host_module import HostModule
from tuner.devices.emulator.module import EmulatedModule
from tuner.devices.function_module import FunctionModule
from tuner.devices.solution_module import SolutionModule
from variants.model.operation import Array
from variants.model.tensor import POISON

MARGIN = 2**24  # untouched bytes around a buffer, so that a stray access does not land in the next one
GUARD = 4096  # for a Python function. The emulator itself stops a launch at a stray write


class HostBuffer(Buffer):
    def __init__(self, size: int, dtype: type[np.generic]) -> None:
        super().__init__(size, dtype)
        memory = mmap.mmap(-1, self.nbytes + 2 * MARGIN, flags=mmap.MAP_PRIVATE)
        self.array: Array = np.frombuffer(memory, dtype, size, offset=MARGIN)
        self.address = self.array.ctypes.data
        self._guards = [
            np.frombuffer(memory, np.uint8, GUARD, at) for at in (MARGIN - GUARD, MARGIN + self.nbytes)
        ]
        for guard in self._guards:
            guard[:] = POISON[1]
        self.poison()

    def write(self, values: Array) -> None:
        self.array[:] = values.ravel()

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        return self.array[start:stop].copy()

    def clear(self) -> None:
        self.array[:] = 0

    def poison(self) -> None:
        self.array.view(f"u{self.itemsize}")[:] = POISON[self.itemsize]

    def randomize(self, seed: int, scale: float, mean: float = 0) -> None:
        self.write(np.random.default_rng(seed).uniform(-1, 1, self.size) * scale * 3**0.5 + mean)

    def copy_from(self, other: Buffer) -> None:
        ctypes.memmove(self.address, other.address, self.nbytes)

    def equals(self, other: Buffer) -> bool:
        return self.array.tobytes() == other.read().tobytes()

    def guards_intact(self) -> bool:
        return all((guard == POISON[1]).all() for guard in self._guards)

    def deviation(self, expected: Buffer, tolerance: float, floor: float) -> Deviation:
        return Deviation.between(self.array, expected.read(), tolerance, floor)


class Emulator(Device):
    def allocate(self, size: int, dtype: type[np.generic]) -> Buffer:
        return HostBuffer(size, dtype)

    def load(self, binary: Binary) -> Module:
        if binary.source.is_function:
            return FunctionModule(binary.source, on_card=False)
        if binary.source.course:
            return CourseModule(binary, None)
        if binary.source.confined:
            return SolutionModule(binary)
        return HostModule(binary) if binary.source.host else EmulatedModule(binary)

    def synchronize(self) -> None:
        """A launch is over when it returns."""
