"""A host function on the emulator. It runs in this process, linked with the stand-in for CUDA's runtime."""

import ctypes
import os
from collections.abc import Collection, Mapping

import numpy as np

from tuner.compile import Binary
from tuner.compile.cache import scratch_folder
from tuner.devices.base import Buffer, Module
from tuner.devices.emulator.module import mapped, packed_arguments
from tuner.devices.libcudart import report
from tuner.verdict import Rejected
from variants.source import Launch


class HostModule(Module):
    def __init__(self, binary: Binary) -> None:
        self._binary, self._source = binary, binary.source
        self._library = ctypes.CDLL(str(binary.cubin.path))
        self._notes: list[str] = []
        self._unchecked: str | None = None

    def set_constant(self, symbol: str, values: Buffer) -> None:
        raise AssertionError("a host function fills its own constants")

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        values = [np.array([value]) for value in packed_arguments(self._binary, launch, buffers)]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with scratch_folder() as folder, mapped(launch, buffers, read_only):
            (path := folder / "report").touch()
            os.environ[report.VARIABLE] = str(path)
            self._library.kernellab_call(self._library.kernellab_host, pointers)
            faults, notes, unchecked = report.read_report(path, self._binary.cubin.path, self._line)
        self._unchecked = self._unchecked or unchecked
        self._notes += map(self._source.locate, notes)
        if faults:
            raise Rejected(faults[0].status, self._source.locate(faults[0].message))

    def notes(self) -> list[str]:
        return self._notes

    def unchecked(self) -> str | None:
        return self._unchecked

    def _line(self, file: str, number: int) -> str:
        return "".join(line.text for line in self._source.lines[number - 1 : number])
