"""One layer's transfer from host memory to the card and back, by each kind of memory."""

import ctypes
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import cupy
import cupyx
import numpy as np
from cuda.bindings import driver
from cupy.cuda import runtime

from tuner.compile import Binary
from tuner.devices.base import Buffer
from tuner.devices.cuda.device import CudaBuffer, Gpu
from tuner.devices.program import Program
from tuner.timing.graphs import time_once
from tuner.validate.validator import Validator
from tuner.verdict import Status, Timing, Verdict
from variants import Problem, UserError
from variants.errors import option
from variants.model.operation import Array

REPEATS = 5  # after one to warm up
STREAMS = 3  # one for each of upload, kernel and download
PAGE_BYTES = 4096
ALIGNMENT = 256


class Transfer:
    """The data starts and ends in host memory that exists already. Allocation is cudaMalloc and cudaFree."""

    def __init__(self, gpu: Gpu, whole: Binary, chunk: Binary) -> None:
        """`chunk` is the same kernel, for a part of the batch."""
        self._gpu, self._problem, self._chunk = gpu, whole.source.problem, chunk.source.problem
        self._validator = Validator(gpu, self._problem)
        self._program = Program(gpu, whole)
        self._streams = [(cupy.cuda.Stream(non_blocking=True), Program(gpu, chunk)) for _ in range(STREAMS)]
        self._phases: dict[str, float] = {}

    def measure(self, mode: str) -> tuple[Verdict, dict[str, Any]]:
        """The repeat with the median total, once its result has been validated."""
        empty = cupyx.empty_pinned if mode in ("pinned", "streams") else np.empty
        host = {
            name: empty(tensor.size, self._problem.real.numpy)
            for name, tensor in self._problem.tensors.items()
        }
        for name, values in self._validator.first.given.items():
            host[name][:] = values.read()
        host["y"][:] = np.nan
        repeats = []
        for _ in range(1 + REPEATS):
            self._phases = {}
            if mode.startswith("managed"):
                self._managed(host, prefetch=mode == "managed-prefetch")
            else:
                self._overlapped(host) if mode == "streams" else self._in_sequence(host)
            repeats.append(self._phases)
        self._validator.tensors["y"].write(host["y"])
        error = self._validator.verify(self._validator.tensors, self._validator.first, self._streams[0][1])
        repeats = sorted(repeats[1:], key=lambda phases: sum(phases.values()))
        timing = Timing.of([sum(phases.values()) for phases in repeats])
        details = {"memory": mode} | {
            f"{name}_us": round(us, 1) for name, us in repeats[REPEATS // 2].items()
        }
        if mode == "streams":
            details["chunks"] = -(-self._problem.batch // self._chunk.batch)
        return Verdict(Status.OK, rel_error=error, timing=timing), details

    def _in_sequence(self, host: Mapping[str, Array]) -> None:
        with self._phase("allocation"):
            tensors = self._allocate(self._problem, 1).pop()
        with self._phase("upload"):
            for name in self._validator.first.given:
                _copy(tensors[name].address, host[name].ctypes.data, tensors[name].nbytes)
            buffers = self._program.bind(tensors)
        self._phases["kernel"] = time_once(self._gpu, lambda: self._program.run(buffers))
        with self._phase("download"):
            _copy(host["y"].ctypes.data, tensors["y"].address, tensors["y"].nbytes)
        with self._phase("allocation"):
            tensors.clear()
            buffers.clear()

    def _overlapped(self, host: Mapping[str, Array]) -> None:
        """While one chunk comes down, the next is computed and a third goes up."""
        batch, chunk = self._problem.batch, self._chunk.batch
        starts = [min(start, batch - chunk) for start in range(0, batch, chunk)]
        streams = self._streams[: len(starts)]
        with self._phase("allocation"):
            of_stream = self._allocate(self._chunk, len(streams))
        with self._phase("overlapped"):
            for index, start in enumerate(starts):
                stream, program = streams[index % STREAMS]
                buffers = of_stream[index % STREAMS]
                stream.use()
                if index < STREAMS:
                    for name in (weight.name for weight in self._problem.with_role("weight")):
                        _copy(buffers[name].address, host[name].ctypes.data, buffers[name].nbytes)
                    buffers |= program.bind(buffers)
                x, y = (host[name].reshape(batch, -1)[start:].ctypes.data for name in "xy")
                _copy(buffers["x"].address, x, buffers["x"].nbytes)
                program.run(buffers)
                _copy(y, buffers["y"].address, buffers["y"].nbytes)
        self._gpu.stream.use()
        with self._phase("allocation"):
            for buffers in of_stream:
                buffers.clear()

    def _managed(self, host: Mapping[str, Array], prefetch: bool) -> None:
        """Pages move when they are touched, so without prefetch the upload hides in the kernel's time."""
        dtype, gpu = self._problem.real.numpy, self._gpu
        with self._phase("allocation"):
            tensors: dict[str, Buffer] = {
                name: CudaBuffer(gpu, values.size, dtype, cupy.cuda.malloc_managed(values.nbytes))
                for name, values in host.items()
            }
        for name in self._validator.first.given:
            ctypes.memmove(tensors[name].address, host[name].ctypes.data, host[name].nbytes)
        with self._phase("upload"):
            for buffer in tensors.values() if prefetch else ():
                _prefetch(buffer, gpu, to_host=False)
            buffers = self._program.bind(tensors)
        self._phases["kernel"] = time_once(gpu, lambda: self._program.run(buffers))
        address, nbytes = tensors["y"].address, tensors["y"].nbytes
        with self._phase("download"):
            if prefetch:
                _prefetch(tensors["y"], gpu, to_host=True)
                gpu.synchronize()
            np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))[::PAGE_BYTES].sum()
        ctypes.memmove(host["y"].ctypes.data, address, nbytes)
        with self._phase("allocation"):
            tensors.clear()
            buffers.clear()

    def _allocate(self, problem: Problem, copies: int) -> list[dict[str, Buffer]]:
        """One cudaMalloc for all, because each call costs the same whatever its size."""
        dtype, itemsize = problem.real.numpy, problem.real.itemsize
        padded = {name: -(-t.size * itemsize // ALIGNMENT) * ALIGNMENT for name, t in problem.tensors.items()}
        memory = cupy.cuda.Memory(copies * sum(padded.values()))
        offsets = accumulate(copies * list(padded.values()), initial=0)
        return [
            {
                name: CudaBuffer(
                    self._gpu, tensor.size, dtype, cupy.cuda.MemoryPointer(memory, next(offsets))
                )
                for name, tensor in problem.tensors.items()
            }
            for _ in range(copies)
        ]

    @contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        """By the host's clock, until the card is idle again."""
        runtime.deviceSynchronize()
        start = time.perf_counter()
        yield
        runtime.deviceSynchronize()
        self._phases[name] = self._phases.get(name, 0) + (time.perf_counter() - start) * 1e6


def free_bytes() -> int:
    return int(runtime.memGetInfo()[0])


def _copy(to: int, source: int, nbytes: int) -> None:
    runtime.memcpyAsync(to, source, nbytes, runtime.memcpyDefault, cupy.cuda.get_current_stream().ptr)


def _prefetch(buffer: Buffer, gpu: Gpu, to_host: bool) -> None:
    """Through the driver, because CuPy cannot name the host as the destination under CUDA 13."""
    location, kinds = driver.CUmemLocation(), driver.CUmemLocationType
    location.type = kinds.CU_MEM_LOCATION_TYPE_HOST if to_host else kinds.CU_MEM_LOCATION_TYPE_DEVICE
    location.id = gpu.card.index
    prefetch = getattr(driver, "cuMemPrefetchAsync_v2", driver.cuMemPrefetchAsync)  # its name in CUDA 12
    (result,) = prefetch(buffer.address, buffer.nbytes, location, 0, gpu.stream.ptr)
    if result != driver.CUresult.CUDA_SUCCESS:
        raise UserError(
            f"This system cannot prefetch managed memory ({result.name}). Leave out {option('memory')}."
        )
