"""A kernel's PTX, loaded. Tells the runtime where each array lies, and traces its reports to lines."""

import ctypes
import json
import re
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from tuner.compile import Binary
from tuner.compile.errors import HEADER_FILE
from tuner.devices.base import Buffer, Module
from tuner.devices.emulator.library import FAILURES, EmuKernel, EmuLaunch, encode_tensor_map, library
from tuner.verdict import Rejected, Status
from variants.arguments import pack
from variants.header.tensor_map import TensorMap
from variants.source import FILE_NAME, Launch

MULTIPROCESSORS = 132
DEVICE_BIT = 1 << 46  # flipped in an array's address, so that host code faults where it follows the pointer
OWN_FOLDER = re.compile(rf'(\.file\t\d+ ").*/(?=({re.escape(FILE_NAME)}|{HEADER_FILE})")')  # NVRTC adds it
# The compiler makes of these what it likes, so its PTX no longer shows them.
UNDEFINED = re.compile(rf"^({re.escape(FILE_NAME)}\(\d+\)): warning #(?:549|940)-D: (.*)", re.MULTILINE)


class EmulatedModule(Module):
    def __init__(self, binary: Binary) -> None:
        self._binary, self._source, self._library = binary, binary.source, library()
        self._handle = self._library.emu_load(OWN_FOLDER.sub(r"\1", binary.cubin.ptx).encode())
        if not self._handle:
            raise Rejected(Status.NOT_CHECKED, self._text(self._library.emu_message()))
        weakref.finalize(self, self._library.emu_unload, self._handle)
        warnings = (f"{place}: {warning}." for place, warning in UNDEFINED.findall(binary.cubin.log))
        self._notes = list(map(self._source.locate, warnings))
        self._unchecked: str | None = None

    def set_constant(self, symbol: str, values: Buffer) -> None:
        name = self._binary.cubin.symbols[symbol].encode()
        address = self._library.emu_symbol(self._handle, name, ctypes.c_size_t())
        ctypes.memmove(self._library.emu_storage(address, values.nbytes), values.address, values.nbytes)

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        self._run(self._library.emu_launch, launch, buffers, read_only)

    def count(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str]) -> Any:
        """Runs a few blocks of the grid, and returns what runtime/counting.cpp found."""
        self._run(self._library.emu_count, launch, buffers, read_only)
        return json.loads(self._library.emu_message())

    def notes(self) -> list[str]:
        return self._notes

    def unchecked(self) -> str | None:
        return self._unchecked

    def _run(
        self, function: Any, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str]
    ) -> None:
        kernel = self._binary.cubin.symbols[launch.kernel].encode()
        request = EmuLaunch(
            grid=launch.grid,
            block=launch.block,
            shared_bytes=launch.shared,
            multiprocessors=MULTIPROCESSORS,
            parameters=self._parameters(kernel, launch, buffers),
        )
        with mapped(launch, buffers, read_only):
            result = function(self._handle, kernel, request)
        self._notes = list(dict.fromkeys([*self._notes, *self._text(self._library.emu_notes()).splitlines()]))
        self._unchecked = self._unchecked or self._text(self._library.emu_unchecked()) or None
        if result:
            raise Rejected(FAILURES[result], self._text(self._library.emu_message()))

    def _parameters(self, kernel: bytes, launch: Launch, buffers: Mapping[str, Buffer]) -> bytes:
        self._library.emu_kernel(self._handle, kernel, layout := EmuKernel())
        packed = b""
        for index, value in enumerate(packed_arguments(self._binary, launch, buffers)):
            packed = packed.ljust(layout.offsets[index], b"\0") + value.tobytes()
        return packed

    def _text(self, report: bytes) -> str:
        return self._source.locate(report.decode(errors="replace"))


def packed_arguments(binary: Binary, launch: Launch, buffers: Mapping[str, Buffer]) -> list[np.generic]:
    def encode(described: TensorMap) -> bytes:
        array = buffers[described.of]
        return encode_tensor_map(described, _address(array), np.dtype(array.dtype).name, array.itemsize)

    return pack(launch.args, binary.parameters[launch.kernel], lambda name: _address(buffers[name]), encode)


@contextmanager
def mapped(launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str]) -> Iterator[None]:
    """Kernels see only the arrays that the launch is given."""
    arrays = {name: buffers[name] for name in launch.arrays}
    # A network updates its weights in place, by giving one buffer as an input and as an output.
    written = {array.address for name, array in arrays.items() if name not in read_only}
    for name, array in arrays.items():
        place = (_address(array), array.address, array.nbytes, array.itemsize)
        library().emu_map(name.encode(), *place, array.address not in written)
    try:
        yield
    finally:
        for array in arrays.values():
            library().emu_unmap(_address(array))


def _address(array: Buffer) -> int:
    return array.address ^ DEVICE_BIT
