"""A validated program with its weights, launched with as little Python as possible."""

import ctypes
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import cast

import cupy
from cupy.cuda import driver, runtime

from tuner.compile import Binary
from tuner.devices.cuda.card import Card
from tuner.devices.cuda.device import CudaModule, Gpu
from tuner.devices.program import Program
from tuner.validate.validator import Validator
from variants.operation import Array
from variants.source import Launch, Source

Addresses = Mapping[str, ctypes.c_uint64]


class Step:
    """One launch in the driver's terms. It points at the addresses, and so follows their changes."""

    def __init__(self, source: Source, launch: Launch, function: int, addresses: Addresses) -> None:
        itemsize = source.problem.precision.itemsize
        self._cleared = [(addresses[name], source.size_of(name) * itemsize) for name in launch.clear]
        self._setting = (function, *launch.grid, *launch.block, launch.shared)
        self._values = [addresses[arg] if isinstance(arg, str) else ctypes.c_int(arg) for arg in launch.args]
        self._pointers = (ctypes.c_void_p * len(self._values))(*map(ctypes.addressof, self._values))

    def queue(self, stream: int) -> None:
        for address, nbytes in self._cleared:
            runtime.memsetAsync(address.value, 0, nbytes, stream)
        driver.launchKernel(*self._setting, stream, ctypes.addressof(self._pointers), 0)


class Launcher(Program):
    """Its arguments are packed once, so that a call changes only the addresses of x and y."""

    def __init__(self, gpu: Gpu, binary: Binary, weights: Mapping[str, Array]) -> None:
        """Raises Rejected if the kernel is wrong."""
        super().__init__(gpu, binary)
        self._validate(gpu)  # whose launches also make the opt-in for shared memory
        problem = self.source.problem
        given = {name: gpu.allocate(values.size, problem.precision.dtype) for name, values in weights.items()}
        for name, values in weights.items():
            given[name].write(values)
        self._buffers = self.bind(given)
        gpu.synchronize()

        self._index, self._lock = gpu.card.index, threading.Lock()
        self._addresses = {name: ctypes.c_uint64(buffer.address) for name, buffer in self._buffers.items()}
        self._addresses |= {"x": ctypes.c_uint64(), "y": ctypes.c_uint64()}
        module = cast(CudaModule, self._module)
        self._steps = [
            Step(self.source, launch, module.function(launch.kernel).ptr, self._addresses)
            for launch in self.source.launches
        ]

    def __call__(self, y: int, x: int, stream: int) -> None:
        previous = runtime.getDevice()
        runtime.setDevice(self._index)  # even if it is current: a new thread has no context yet
        try:
            with self._lock:  # the driver reads the arguments while other threads may run
                self._addresses["y"].value, self._addresses["x"].value = y, x
                for step in self._steps:
                    step.queue(stream)
        finally:
            if previous != self._index:
                runtime.setDevice(previous)

    def _validate(self, gpu: Gpu) -> None:
        validator = Validator(gpu, self.source.problem)
        self.run(buffers := self.bind(validator.tensors))
        validator.verify(buffers, validator.first)
        validator.rerun(self, buffers)


def current_device() -> int:
    return int(runtime.getDevice())


@contextmanager
def borrowed(card: Card) -> Iterator[Gpu]:
    """The card, with CuPy's current device and stream put back afterwards."""
    # Memory from CuPy's pool would stay there after the validation, out of PyTorch's reach.
    with cupy.cuda.Device(card.index), cupy.cuda.using_allocator(_outside_the_pool):
        stream = cupy.cuda.get_current_stream()
        try:
            yield Gpu(card)
        finally:
            stream.use()


def _outside_the_pool(nbytes: int) -> object:
    return cupy.cuda.MemoryPointer(cupy.cuda.Memory(nbytes), 0)
