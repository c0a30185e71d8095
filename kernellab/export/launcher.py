"""A program with its weights, launched with as little Python as possible."""

import ctypes
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, cast

import cupy
from cupy.cuda import driver, runtime

from tuner.compile import Binary
from tuner.devices.cuda import tensor_maps
from tuner.devices.cuda.card import Card
from tuner.devices.cuda.device import CudaModule, Gpu
from tuner.devices.program import Program
from tuner.validate.validator import Validator
from variants.arguments import pack
from variants.header.tensor_map import TensorMap
from variants.model.operation import Array
from variants.source import Launch

Addresses = Mapping[str, ctypes.c_uint64]
KEPT_TENSOR_MAPS = 64  # an allocator hands out the same few addresses again and again


class Step:
    """One launch in the driver's terms. It points at the addresses, and so follows their changes."""

    def __init__(self, binary: Binary, launch: Launch, function: int, addresses: Addresses) -> None:
        source = binary.source
        self._cleared = [(addresses[name], source.bytes_of(name)) for name in launch.clear]
        self._setting = (function, *launch.grid, *launch.block, launch.shared)
        packed = pack(launch.args, binary.parameters[launch.kernel], lambda _: 0, lambda _: b"")
        self._values: list[Any] = [
            addresses[arg] if isinstance(arg, str) else ctypes.create_string_buffer(value.tobytes())
            for arg, value in zip(launch.args, packed, strict=True)
        ]
        self._pointers = (ctypes.c_void_p * len(self._values))(*map(ctypes.addressof, self._values))
        remembered = lru_cache(KEPT_TENSOR_MAPS)
        self._maps = [
            (value, addresses[m.of], remembered(partial(tensor_maps.encode, m, dtype=source.dtype_of(m.of))))
            for m, value in zip(launch.args, self._values, strict=True)
            if isinstance(m, TensorMap)
        ]

    def queue(self, stream: int) -> None:
        for address, nbytes in self._cleared:
            runtime.memsetAsync(address.value, 0, nbytes, stream)
        for value, address, encode in self._maps:
            value.raw = encode(address.value)
        driver.launchKernel(*self._setting, stream, ctypes.addressof(self._pointers), 0)


class Launcher(Program):
    """Its arguments are packed once, so that a call changes only the addresses of inputs and outputs."""

    def __init__(self, card: Card, binary: Binary, weights: Mapping[str, Array]) -> None:
        with _borrowed(card) as gpu:
            super().__init__(gpu, binary)
            self._buffers = self.bind({name: gpu.upload(values) for name, values in weights.items()})
            gpu.synchronize()
            module, launches = cast(CudaModule, self.module), self.source.launches
            for launch in launches:
                module.allow_shared(launch.kernel, launch.shared)
        self._card, self._binary, self._lock = card, binary, threading.Lock()
        of_a_call = {t.name: ctypes.c_uint64() for t in self.source.problem.with_role("input", "output")}
        self._addresses = {name: ctypes.c_uint64(b.address) for name, b in self._buffers.items()} | of_a_call
        self._steps = [
            Step(binary, each, module.function(each.kernel).ptr, self._addresses) for each in launches
        ]

    def __call__(self, addresses: Sequence[tuple[str, int]], stream: int) -> None:
        previous = runtime.getDevice()
        runtime.setDevice(self._card.index)  # even if it is current: a new thread has no context yet
        try:
            with self._lock:  # the driver reads the arguments while other threads may run
                for name, address in addresses:
                    self._addresses[name].value = address
                for step in self._steps:
                    step.queue(stream)
        finally:
            if previous != self._card.index:
                runtime.setDevice(previous)

    def validate(self) -> None:
        """Raises Rejected if the kernel is wrong. It is loaded again, to keep this one's constant memory."""
        with _borrowed(self._card) as gpu:
            Validator(gpu, self.source.problem).validate(
                Program(gpu, self._binary), not self.source.is_built_in
            )


def current_device() -> int:
    return int(runtime.getDevice())


@contextmanager
def _borrowed(card: Card) -> Iterator[Gpu]:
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
