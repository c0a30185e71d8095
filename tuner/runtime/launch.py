"""The one way in which a variant's kernel is launched on a card."""

import ctypes
import threading
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from tuner.runtime import tensor_maps
from tuner.runtime.driver import api, call, current_stream
from variants.arguments import pack
from variants.header.tensor_map import TensorMap
from variants.source import Launch

KEPT_TENSOR_MAPS = 64  # an allocator hands out the same few addresses again and again
KEPT_STREAMS = 8

# Programmatic dependent launch: whether a kernel that waits for the one before it may start early.
OVERLAP = ContextVar("overlap", default=False)


class View(NamedTuple):
    """Memory that something else owns, with as much of a Buffer as a launch needs."""

    address: int
    nbytes: int
    dtype: type[np.generic]

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    def clear(self) -> None:
        call("cuMemsetD8Async", self.address, 0, self.nbytes, current_stream())


class Step:
    """A launch whose arguments are packed once, so that queueing it changes only the addresses."""

    def __init__(
        self, function: int, launch: Launch, parameters: Sequence[np.dtype[Any] | None], waits: bool = False
    ) -> None:
        """`waits` says that the kernel itself waits for the one before it."""
        packed = pack(launch.args, parameters, lambda _: 0, lambda _: b"")
        self._values: list[Any] = [
            ctypes.c_uint64() if isinstance(arg, str) else ctypes.create_string_buffer(value.tobytes())
            for arg, value in zip(launch.args, packed, strict=True)
        ]
        self._pointers = (ctypes.c_void_p * len(self._values))(*map(ctypes.addressof, self._values))
        pairs = list(zip(self._values, launch.args, strict=True))
        self._arrays = [(value, arg) for value, arg in pairs if isinstance(arg, str)]
        self._maps = [
            (value, arg.of, lru_cache(KEPT_TENSOR_MAPS)(partial(tensor_maps.encode, arg)))
            for value, arg in pairs
            if isinstance(arg, TensorMap)
        ]
        self._function, self._lock = api().CUfunction(function), threading.Lock()
        self._configured = lru_cache(KEPT_STREAMS)(partial(_config, launch, waits and not launch.clear))

    def queue(self, buffers: Mapping[str, Any]) -> None:
        config = self._configured(OVERLAP.get(), current_stream())
        with self._lock:  # the driver reads the arguments while other threads may run
            for value, name in self._arrays:
                value.value = buffers[name].address
            for value, name, encode in self._maps:
                value.raw = encode(buffers[name].address, np.dtype(buffers[name].dtype))
            call("cuLaunchKernelEx", config, self._function, ctypes.addressof(self._pointers), 0)


def _config(launch: Launch, waits: bool, overlaps: bool, stream: int) -> Any:
    config = api().CUlaunchConfig()
    config.hStream = stream
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
    config.sharedMemBytes = launch.shared
    if waits and overlaps:
        early = api().CUlaunchAttribute()
        early.id = api().CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early.value.programmaticStreamSerializationAllowed = 1
        config.attrs, config.numAttrs = [early], 1
    return config
