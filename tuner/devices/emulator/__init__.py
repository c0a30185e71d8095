"""Runs CUDA source on the CPU, watching every memory access. It tells right from wrong, never fast from slow."""

import ctypes
import mmap
import re
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from tuner.compile import Binary
from tuner.devices.base import POISON, Buffer, Deviation, Device, Module
from tuner.verdict import Rejected, Status
from variants import Problem
from variants.operation import Array
from variants.source import FILE_NAME, Launch

MARGIN = 2**24  # untouched bytes around a buffer, so that a stray access does not land in the next one
READ_ONLY, GLOBAL, SHARED = range(3)
FAILURES = {1: Status.CRASH, 2: Status.WRONG}


class HostBuffer(Buffer):
    def __init__(self, size: int, dtype: type[np.generic]) -> None:
        super().__init__(size, dtype)
        memory = mmap.mmap(-1, self.nbytes + 2 * MARGIN, flags=mmap.MAP_PRIVATE)
        self.array: Array = np.frombuffer(memory, dtype, size, offset=MARGIN)
        self.address = self.array.ctypes.data
        self.poison()

    def write(self, values: Array) -> None:
        self.array[:] = values.ravel()

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        return self.array[start:stop].copy()

    def clear(self) -> None:
        self.array[:] = 0

    def poison(self) -> None:
        self.array.view(f"u{self.itemsize}")[:] = POISON[self.itemsize]

    def randomize(self, seed: int, scale: float) -> None:
        self.write(np.random.default_rng(seed).uniform(-1, 1, self.size) * scale * 3**0.5)

    def copy_from(self, other: Buffer) -> None:
        ctypes.memmove(self.address, other.address, self.nbytes)

    def equals(self, other: Buffer) -> bool:
        return self.array.tobytes() == other.read().tobytes()

    def guards_intact(self) -> bool:
        return True  # a stray write has already stopped the launch

    def deviation(self, expected: Buffer, tolerance: float, typical: float) -> Deviation:
        return Deviation.between(self.array, expected.read(), tolerance, typical)


class _Region(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("start", ctypes.c_void_p),
        ("bytes", ctypes.c_size_t),
        ("space", ctypes.c_long),
        ("item_bytes", ctypes.c_long),
        ("words", ctypes.c_void_p),
    )


class EmulatedModule(Module):
    def __init__(self, binary: Binary) -> None:
        assert binary.library, "built without emulated=True"
        self._source, self._path = binary.source, binary.library
        self._library = ctypes.CDLL(str(self._path))
        self._library.last_message.restype = ctypes.c_char_p
        self._shared_arrays = _thread_local_symbols(self._path)

    def set_constant(self, symbol: str, values: Buffer) -> None:
        ctypes.memmove(self._address(f"constant_{symbol}"), values.address, values.nbytes)

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        item_bytes, static_shared = (
            self._source.problem.precision.itemsize,
            self._address("static_shared_address"),
        )
        shared = [(name, static_shared + offset, size) for name, offset, size in self._shared_arrays]
        shared.append(("the dynamic shared array", self._address("dynamic_shared_address"), launch.shared))
        regions = [_Region(name.encode(), start, size, SHARED, item_bytes) for name, start, size in shared]
        for name in dict.fromkeys(arg for arg in launch.args if isinstance(arg, str)):
            buffer, space = buffers[name], READ_ONLY if name in read_only else GLOBAL
            regions.append(_Region(name.encode(), buffer.address, buffer.nbytes, space, buffer.itemsize))
        args = [buffers[arg].address if isinstance(arg, str) else arg for arg in launch.args]
        result = self._library.launch(
            self._library[f"kernel_{self._source.kernels.index(launch.kernel)}"],
            (ctypes.c_long * len(args))(*args),
            len(args),
            (ctypes.c_uint * 6)(*launch.grid, *launch.block),
            (_Region * len(regions))(*regions),
            len(regions),
        )
        ctypes.CDLL(None).fflush(None)  # the kernel's printf
        if result:
            message = re.sub(r"<(0x[0-9a-f]+)>", self._line, self._library.last_message().decode())
            raise Rejected(FAILURES[result], self._source.locate(message))

    def _address(self, function_name: str) -> int:
        function = self._library[function_name]
        function.restype = ctypes.c_void_p
        return int(function())

    def _line(self, code_offset: re.Match[str]) -> str:
        """The innermost line of the kernel's own source, where the code was inlined from a built-in."""
        places = _output_of("addr2line", "--inlines", "--exe", self._path, code_offset[1])
        found = re.search(rf"{re.escape(FILE_NAME)}:\d+", places)
        return found[0] if found else "a built-in function"


class Emulator(Device):
    def allocate(self, size: int, dtype: type[np.generic]) -> Buffer:
        return HostBuffer(size, dtype)

    def load(self, binary: Binary) -> Module:
        return EmulatedModule(binary)

    def synchronize(self) -> None:
        """A launch is over when it returns."""

    def reference(self, problem: Problem, given: Mapping[str, Buffer]) -> dict[str, Buffer]:
        return self.reference_by_numpy(problem, given)


def _thread_local_symbols(library: Path) -> list[tuple[str, int, int]]:
    """The name, offset and size of each __shared__ variable."""
    table = _output_of("readelf", "--syms", "--wide", "--demangle", library)
    rows = re.findall(r"(?m)^ *\d+: (\w+) +(\w+) TLS .*?(\w+)$", table)
    return [(name, int(offset, 16), int(size, 0)) for offset, size, name in rows if name != "anchor"]


def _output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
