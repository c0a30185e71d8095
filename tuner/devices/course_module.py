"""A course file's running program. harness.cpp has the other side of the protocol."""

import os
import re
import select
import signal
import socket
import subprocess
import tempfile
import time
import weakref
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from tuner import confine
from tuner.compile import Binary
from tuner.compile.course import precision_of
from tuner.devices.base import Buffer, Module
from tuner.devices.libcudart import report
from tuner.runtime.driver import as_first_card
from tuner.verdict import Rejected, Status, Timing
from variants import UserError
from variants.course import METHOD
from variants.model.operation import Array
from variants.source import Launch

METHODS = f"{METHOD}_prolog", METHOD, f"{METHOD}_epilog"
ONE_METHOD, THREE_METHODS = 0b010, 0b111  # a bit for each that the file defines
REPLY = np.dtype(
    [
        ("phase_us", "f8", 3),
        ("kernel_us", "f8"),
        ("launches", "i4", 3),
        *((name, "i4") for name in ("threads", "registers", "shared_bytes", "error", "refusal")),
        *((name, "S80") for name in ("error_text", "refusal_text")),
        ("kernels", "S4096"),
    ]
)
NO_STRIDE = "Its methods take no stride."
SPARE_MEMORY, TENSOR_COPIES = 4 * 2**30, 8  # a confined program gets this, and so many times its tensors
KEPT_OUTPUT, SHOWN_LINES = 2000, 4
# Notes on host code that explain no wrong output.
HARMLESS = re.compile(r": cuda\w+ (gets|copies) |^The times|^host code")
POLL_S = 0.1
RUNS, SAMPLING_S = 5, 0.5  # a slow file gets fewer runs


class CourseModule(Module):
    """Starts the program on first use, and again after it has ended."""

    def __init__(self, binary: Binary, gpu: int | None) -> None:
        """`gpu` is the card's index, or None on the emulator."""
        self.binary, self._gpu = binary, gpu
        self.refusals: list[str] = []  # of launches, in the last run. The output may be right without them
        self.reply: np.void = np.zeros(1, REPLY)[0]  # to the last run
        self._notes: list[str] = []
        self._unchecked: str | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)

    def set_constant(self, symbol: str, values: Buffer) -> None:
        raise AssertionError("a course file fills its own constants")

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        self.load(launch, buffers)
        self.run()
        self.fetch(buffers["y"])

    def launch_once(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str]) -> None:
        with closing(self):
            self.load(launch, buffers)
            self.run()
        if self.refusals:
            raise Rejected(Status.INVALID, self.refusals[0])

    def precision(self, ptx: str) -> str:
        return precision_of(self.binary.source, ptx)

    def own_times(self) -> dict[str, Any]:
        return host_times(self.sample())

    def notes(self) -> list[str]:
        return self._notes

    def launched_kernels(self) -> tuple[str, ...]:
        return tuple(_printable(self.reply["kernels"]).split())

    def unchecked(self) -> str | None:
        return self._unchecked

    def load(self, launch: Launch, buffers: Mapping[str, Buffer]) -> None:
        sizes = np.array(launch.args[3:], np.int32)
        needed = SPARE_MEMORY + TENSOR_COPIES * sum(buffers[name].nbytes for name in launch.arrays)
        if not self._process or needed > self._memory:
            self._start(needed)
        if sizes[-1] != 1 and not self._takes_stride:
            raise Rejected(Status.INVALID, NO_STRIDE)
        self._send(b"L", sizes, buffers["x"].read(), buffers["w"].read())

    def run(self, traced: bool = False) -> np.void:
        """Calls the methods once. If `traced`, events time its kernels, and disturb the other times."""
        self._send(b"R", np.array([traced], np.int32))
        reply: np.void = self._receive(np.zeros(1, REPLY))[0]
        self.reply = reply
        faults = self._faults()
        self.refusals = [fault.message for fault in faults if fault.status is Status.INVALID]
        if reply["refusal"] and not self.refusals:
            self.refusals = [f"The card refused a launch: {_printable(reply['refusal_text'])}."]
        if fatal := [fault for fault in faults if fault.status is not Status.INVALID]:
            self.close()
            raise fatal[0]
        if reply["error"]:
            self.close()
            advice = "`check --device emulator` shows the line."
            raise Rejected(Status.CRASH, f"A kernel failed: {_printable(reply['error_text'])}. {advice}")
        return reply

    def sample(self, most: int = RUNS, traced: bool = False) -> Array:
        """Returns the replies to several runs."""
        replies: list[np.void] = []
        deadline = time.monotonic() + SAMPLING_S
        while not replies or (len(replies) < most and time.monotonic() < deadline):
            replies.append(self.run(traced))
        return np.array(replies)

    def fetch(self, y: Buffer) -> None:
        self._send(b"Y")
        y.write(self._receive(np.empty(y.size, np.float32)))

    def close(self) -> None:
        self._cleanup.close()
        self._process = None

    def _start(self, memory: int) -> None:
        self.close()
        source, program, enter = self.binary.source, self.binary.cubin.path, self._cleanup.enter_context
        folder = Path(enter(tempfile.TemporaryDirectory(prefix="kernellab-", ignore_cleanup_errors=True)))
        (scratch := folder / "scratch").mkdir()
        self._report, self._memory, self._output = folder / "report", memory, b""
        self._report.touch()
        self.refusals, self._notes = [], []
        environment = {**os.environ, report.VARIABLE: str(self._report), **as_first_card(self._gpu or 0)}
        readable = [program, *self.binary.libraries]
        # Twice as much may be reserved, as the stacks of threads are.
        prefix = confine.prefix(scratch, readable, 2 * memory, [self._report]) * source.confined
        self._channel, theirs = socket.socketpair()
        enter(self._channel).setblocking(False)
        with theirs:
            pipes = {"stdin": theirs.fileno(), "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = subprocess.Popen([*prefix, program], cwd=scratch, env=environment, **pipes)  # type: ignore[call-overload]
        self._process = enter(process)
        self._cleanup.callback(_end, process, self._channel)
        plain, strided, error = self._receive(np.zeros(3, np.int32))
        self._takes_stride, defined = bool(strided), strided or plain
        if error:
            self.close()
            cause = "It needs free memory there, and a card that is not in exclusive-process mode."
            raise UserError(f"The course file's process cannot open the GPU (CUDA error {error}). {cause}")
        if defined not in (ONE_METHOD, THREE_METHODS) or (plain and strided):
            self.close()
            missing = [name for bit, name in enumerate(METHODS) if not defined >> bit & 1] or METHODS
            message = f"It does not define GPUInterface::{' or '.join(missing)} with the course's parameters."
            raise Rejected(Status.COMPILE_ERROR, message)

    def _send(self, *parts: bytes | Array) -> None:
        for part in parts:
            rest = memoryview(part if isinstance(part, bytes) else part.view(np.uint8).data)
            while rest:
                self._wait(to_write=True)
                try:
                    rest = rest[self._channel.send(rest) :]
                except ConnectionError:
                    raise self._ended() from None

    def _receive(self, array: Array) -> Array:
        rest = array.view(np.uint8).data
        while rest:
            self._wait(to_write=False)
            count = 0
            with suppress(ConnectionError):
                count = self._channel.recv_into(rest)
            if not count:
                raise self._ended()
            rest = rest[count:]
        return array

    def _wait(self, to_write: bool) -> None:
        """Meanwhile it takes what the program prints, and holds a confined one to its memory."""
        assert self._process and self._process.stdout
        poll, channel = select.poll(), self._channel.fileno()
        poll.register(channel, select.POLLOUT if to_write else select.POLLIN)
        poll.register(output := self._process.stdout.fileno(), select.POLLIN)
        while channel not in (ready := dict(poll.poll(1000 * POLL_S))):
            if output in ready and not self._read_output():
                poll.unregister(output)
            if self.binary.source.confined and _resident_bytes(self._process.pid) > self._memory:
                self.close()
                raise Rejected(Status.CRASH, f"It takes over {self._memory / 2**30:.0f} GiB of host memory.")

    def _read_output(self) -> bool:
        assert self._process and self._process.stdout
        text = os.read(self._process.stdout.fileno(), 2**16)
        self._output = (self._output + text)[-KEPT_OUTPUT:]
        return bool(text)

    def _ended(self) -> Rejected:
        assert self._process
        while self._read_output():
            pass
        code, faults = self._process.wait(), self._faults()
        self.close()
        if faults:
            return faults[0]
        cause = f"crashed ({signal.strsignal(-code)})" if code < 0 else f"called exit({code})"
        last_lines = "\n".join(_printable(self._output).strip().splitlines()[-SHOWN_LINES:])
        printed = f" The last that it printed:\n{last_lines}" if last_lines else ""
        return Rejected(Status.CRASH, f"It {cause} before its work was done.{printed}")

    def _faults(self) -> list[Rejected]:
        """What the emulator saw. The program could write there too, so nothing counts in its favour."""
        source = self.binary.source

        def line_at(file: str, number: int) -> str:
            return "".join(line.text for line in source.lines[number - 1 : number])

        def shown(text: str) -> str:
            return _printable(source.locate(text[:KEPT_OUTPUT]).encode())

        try:
            faults, notes, self._unchecked = report.read_report(self._report, self.binary.cubin.path, line_at)
        except ValueError:
            faults, notes = [Rejected(Status.OK, "")], []
        if any(fault.status is Status.OK for fault in faults):
            return [Rejected(Status.CRASH, "It writes into the emulator's report.")]
        self._notes = [shown(note) for note in notes if not HARMLESS.search(note)]
        return [Rejected(fault.status, shown(fault.message)) for fault in faults]


def host_times(replies: Array) -> dict[str, Any]:
    methods_us = np.median(replies["phase_us"], axis=0).round(2).tolist()
    layer = Timing.of(replies["phase_us"].sum(axis=1).tolist())
    return {
        "op_time_us": methods_us[1],
        "layer_time_us": round(layer.time_us, 2),
        "layer_spread_us": round(layer.spread_us, 2),
        "methods_us": methods_us,
    }


_last: list[CourseModule] = []


def on_card(binary: Binary, gpu: int) -> CourseModule:
    """A process takes long to open a card, so the last one serves the same file's next layer too."""
    if not any(
        (m.binary.cubin.path, m.binary.source.lines) == (binary.cubin.path, binary.source.lines)
        for m in _last
    ):
        _last[:] = [CourseModule(binary, gpu)]
    return _last[0]


def _end(process: subprocess.Popen[bytes], channel: socket.socket) -> None:
    """It leaves by itself when the channel closes, which lets a profiler finish its output."""
    channel.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
    process.kill()


def _resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _printable(raw: bytes) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", raw.decode(errors="replace"))
