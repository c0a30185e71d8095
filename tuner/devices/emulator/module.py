"""A kernel's library, loaded: tells the runtime where each array lies, and traces its reports to lines."""

import ctypes
import re
import shutil
import subprocess
import weakref
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from tuner.compile import Binary
from tuner.compile.cache import scratch_folder
from tuner.compile.for_emulator import dynamic_shared_name
from tuner.devices.base import Buffer, Module
from tuner.verdict import Rejected, Status
from variants.source import FILE_NAME, Launch

FAILURES = {1: Status.CRASH, 2: Status.WRONG}
SYMBOL = re.compile(r"^ *\d+: (\w+) +(\w+) (TLS|OBJECT) +\w+ +\w+ +\d+ (.+)$", re.MULTILINE)
NOT_THE_KERNELS = re.compile(r"emulator[:_]|(completed\.0|threadIdx|blockIdx|blockDim|gridDim)$")
CLUSTER_LIMIT = (
    "The emulator could not check this: it runs a grid that is one cluster, of whole warps, "
    "with at most 2,048 threads and 256 KB of shared memory in all. Use a GPU."
)
LIBC = ctypes.CDLL(None)


class Space(IntEnum):
    """As in memory.h."""

    READ_ONLY, GLOBAL, SHARED, CONSTANT = range(4)


class Region(ctypes.Structure):
    """As in memory.h."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("start", ctypes.c_void_p),
        ("bytes", ctypes.c_size_t),
        ("space", ctypes.c_long),
        ("item_bytes", ctypes.c_long),
        ("words", ctypes.c_void_p),
    )


class Variable(NamedTuple):
    """A __shared__, __constant__ or __device__ variable."""

    name: str
    offset: int
    size: int
    is_shared: bool


class EmulatedModule(Module):
    def __init__(self, binary: Binary) -> None:
        assert binary.library, "built without emulated=True"
        self._source, self._path = binary.source, binary.library
        # A file is loaded only once, so without a copy two modules would share their constant memory.
        with scratch_folder() as folder:
            self._library = ctypes.CDLL(str(shutil.copy(self._path, folder)))
        weakref.finalize(self, LIBC.dlclose, ctypes.c_void_p(self._library._handle))
        self._variables = list(_variables_of(self._path))
        self._is_cluster = "__cluster_dims__" in self._source.text
        self._dynamic_name = dynamic_shared_name(self._source)

    def set_constant(self, symbol: str, values: Buffer) -> None:
        ctypes.memmove(self._address_of(f"constant_{symbol}"), values.address, values.nbytes)

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        if self._is_cluster and not _fits_as_cluster(launch):
            raise Rejected(Status.INVALID, CLUSTER_LIMIT)
        regions = list(self._regions(launch, buffers, read_only))
        args = [buffers[arg].address if isinstance(arg, str) else arg or 0 for arg in launch.args]
        result = self._library.emulator_launch(
            self._library[f"emulator_kernel_{self._source.kernels.index(launch.kernel)}"],
            (ctypes.c_long * len(args))(*args),
            len(args),
            (ctypes.c_uint * 6)(*launch.grid, *launch.block),
            (Region * len(regions))(*regions),
            len(regions),
            self._is_cluster,
        )
        LIBC.fflush(None)  # the kernel's printf
        if result:
            report = ctypes.string_at(self._address_of("message")).decode(errors="replace")
            message = re.sub(r"<(0x[0-9a-f]+)>", self._line, report)
            raise Rejected(FAILURES[result], self._source.locate(message))

    def _regions(
        self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str]
    ) -> Iterator[Region]:
        """All the memory that this launch may touch."""
        item_bytes = self._source.problem.precision.itemsize
        dynamic = self._address_of("dynamic_shared")
        dynamic_bytes = launch.shared * (launch.grid[0] if self._is_cluster else 1)
        yield Region(self._dynamic_name.encode(), dynamic, dynamic_bytes, Space.SHARED, item_bytes)
        for name in dict.fromkeys(arg for arg in launch.args if isinstance(arg, str)):
            buffer, space = buffers[name], Space.READ_ONLY if name in read_only else Space.GLOBAL
            yield Region(name.encode(), buffer.address, buffer.nbytes, space, buffer.itemsize)
        library, static_shared = self._address_of("library"), self._address_of("static_shared")
        for name, offset, size, is_shared in self._variables:
            if is_shared:
                yield Region(name.encode(), static_shared + offset, size, Space.SHARED, item_bytes)
            else:
                space = Space.CONSTANT if name in self._source.constants else Space.GLOBAL
                yield Region(name.encode(), library + offset, size, space, item_bytes)

    def _address_of(self, name: str) -> int:
        function = self._library[f"emulator_{name}"]
        function.restype = ctypes.c_void_p
        return int(function())

    def _line(self, code_offset: re.Match[str]) -> str:
        """The innermost line of the kernel's own source, where the code was inlined from a built-in."""
        places = _output_of("addr2line", "--inlines", "--exe", self._path, code_offset[1])
        found = re.search(rf"{re.escape(FILE_NAME)}:\d+", places)
        return found[0] if found else "a built-in function"


def _fits_as_cluster(launch: Launch) -> bool:
    blocks, *others = launch.grid
    is_small = blocks * launch.threads <= 2048 and blocks * launch.shared <= 2**18
    return is_small and others == [1, 1] and launch.threads % 32 == 0


def _variables_of(library: Path) -> Iterator[Variable]:
    table = _output_of("readelf", "--syms", "--wide", "--demangle", library)
    for offset, size, kind, name in SYMBOL.findall(table):
        if int(size, 0) and not NOT_THE_KERNELS.match(name):
            yield Variable(name.rpartition("::")[2], int(offset, 16), int(size, 0), kind == "TLS")


def _output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
