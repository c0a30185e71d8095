"""A stranger's `solve` on the emulator. Each call is a confined process, which never sees the answer."""

import os
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tuner import confine
from tuner.compile import Binary
from tuner.devices.base import Buffer, Module
from tuner.devices.course_module import SPARE_MEMORY
from tuner.devices.libcudart import report
from tuner.verdict import Rejected, Status
from variants.source import Launch


class SolutionModule(Module):
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._unchecked: str | None = None

    def set_constant(self, symbol: str, values: Buffer) -> None:
        raise AssertionError("a host function fills its own constants")

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        source, program = self._binary.source, self._binary.cubin.path
        with TemporaryDirectory(prefix="kernellab-", ignore_cleanup_errors=True) as scratch:
            (reported := (folder := Path(scratch)) / "report").touch()
            for name in launch.arrays:
                buffers[name].read().tofile(folder / f"{name}.bin")
            words = [str(folder / f"{arg}.bin" if isinstance(arg, str) else arg) for arg in launch.args]
            prefix = confine.prefix(folder, [program, *self._binary.libraries], SPARE_MEMORY)
            done = subprocess.run(
                [*prefix, program, *words], env=os.environ | {report.VARIABLE: str(reported)},
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            )  # fmt: skip
            faults, _, unchecked = report.read_report(_own_file(reported), program)
            self._unchecked = self._unchecked or unchecked
            if faults:
                raise Rejected(faults[0].status, source.locate(faults[0].message))
            if done.returncode:
                raise Rejected(Status.CRASH, f"It ended its process, with the status {done.returncode}.")
            for name, buffer in ((name, buffers[name]) for name in launch.arrays):
                values = np.fromfile(_own_file(folder / f"{name}.bin"), buffer.dtype, buffer.size)
                buffer.write(np.resize(values, buffer.size))

    def unchecked(self) -> str | None:
        return self._unchecked


def _own_file(path: Path) -> Path:
    """The program could have put a link to another file in its place."""
    if path.is_symlink() or not path.is_file():
        raise Rejected(Status.CRASH, f"It has replaced the file {path.name}.")
    return path
