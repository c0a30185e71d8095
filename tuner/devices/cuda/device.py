"""Buffers, modules and launches on a GPU. CuPy supplies memory, streams and modules; all kernels are ours."""

import ctypes
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from tuner.compile import Binary, nvrtc
from tuner.compile.ptx import code_of
from tuner.devices.base import Buffer, Deviation, Device, Module
from tuner.devices.course_module import on_card
from tuner.devices.cuda.card import Card
from tuner.devices.function_module import FunctionModule
from tuner.devices.twin import twin_code
from tuner.runtime.driver import current_stream
from tuner.runtime.launch import Step
from tuner.verdict import Rejected, Status
from variants import Problem, UserError
from variants.arguments import pack
from variants.model.operation import Array
from variants.model.precision import DTYPES
from variants.model.tensor import POISON
from variants.source import Launch

GUARD_BYTES = 2**16
WAIT = "griddepcontrol.wait"  # a kernel that has this instruction may be launched early
NUMPY_FLOPS = 10**8  # above this, the reference's twin on the GPU stands in for NumPy
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # a CUfunction_attribute
WORDS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "u64"}
REALS = {dtype.numpy: dtype.c_type for dtype in DTYPES.values()}
UTILITIES = [
    *(f"{name}<{word}>" for name in ("fill", "compare_words", "compare_guards") for word in WORDS.values()),
    *(f"{name}<{real}>" for name in ("randomize", "deviation") for real in REALS.values()),
    "evict",
    "nothing",
]
TALLY = np.dtype([("squared_errors", "f8"), ("wrong", "u8"), ("first_inverted", "u8")])


class CudaModule(Module):
    def __init__(self, cubin: nvrtc.Cubin, parameters: Mapping[str, Any] | None = None) -> None:
        self._parameters = parameters or {}
        self._cubin, self._symbols = cubin, cubin.symbols
        # Not RawModule, which shares modules by path: two layers would share one constant memory.
        self._module = cupy.cuda.Module()
        self._module.load_file(str(cubin.path))
        self._functions: dict[str, Any] = {}
        self._shared_allowed: dict[str, int] = {}
        self._steps: dict[int, tuple[Step, Launch]] = {}

    def set_constant(self, symbol: str, values: Buffer) -> None:
        _copy(self._module.get_global_var(self._symbols[symbol]), values.address, values.nbytes)

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        if id(launch) not in self._steps:  # hashing a launch would take longer than queueing it
            self.allow_shared(kernel := launch.kernel, launch.shared)
            waits = WAIT in self._cubin.ptx and WAIT in code_of(self._cubin.ptx, (self._symbols[kernel],))
            step = Step(self.function(kernel).ptr, launch, self._parameters[kernel], waits)
            self._steps[id(launch)] = step, launch
        self._steps[id(launch)][0].queue(buffers)

    def call(
        self, kernel: str, grid: Sequence[int], block: Sequence[int], args: Sequence[Any], shared: int = 0
    ) -> None:
        """Launches on CuPy's current stream."""
        self.allow_shared(kernel, shared)
        self.function(kernel)(tuple(grid), tuple(block), tuple(args), shared_mem=shared)

    def allow_shared(self, kernel: str, nbytes: int) -> None:
        if nbytes > self._shared_allowed.get(kernel, 0):
            driver.funcSetAttribute(self.function(kernel).ptr, MAX_DYNAMIC_SHARED_SIZE_BYTES, nbytes)
            self._shared_allowed[kernel] = nbytes

    def function(self, kernel: str) -> Any:
        if kernel not in self._functions:
            self._functions[kernel] = self._module.get_function(self._symbols[kernel])
        return self._functions[kernel]


class HostModule(CudaModule):
    """A host function may use any stream, so the whole card finishes its work before and after the call."""

    def __init__(self, binary: Binary) -> None:
        self._parameters = binary.parameters
        self._library = ctypes.CDLL(str(binary.cubin.path))
        self._library.kernellab_last_error.restype = ctypes.c_char_p

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        if cupy.cuda.get_current_stream().is_capturing():
            raise UserError(f"This needs a CUDA graph, which cannot hold the host function {launch.kernel}.")
        packed = pack(
            launch.args, self._parameters[launch.kernel], lambda name: buffers[name].address, lambda _: b""
        )
        values = [np.array([value]) for value in packed]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        runtime.deviceSynchronize()
        self._library.kernellab_host(pointers)
        runtime.deviceSynchronize()
        if error := self._library.kernellab_last_error():
            raise Rejected(
                Status.INVALID, f"A launch or a CUDA call in {launch.kernel} failed: {error.decode()}."
            )


class CudaBuffer(Buffer):
    def __init__(self, gpu: "Gpu", size: int, dtype: type[np.generic], bare_memory: Any = None) -> None:
        """In `bare_memory`, a CuPy memory pointer, it has neither guard bands nor poison."""
        super().__init__(size, dtype)
        self._guard_bytes = 0 if bare_memory else GUARD_BYTES
        self._gpu, self._word = gpu, WORDS[self.itemsize]
        self._guard_words = self._guard_bytes // self.itemsize
        self._memory = bare_memory or cupy.cuda.alloc(self.nbytes + 2 * GUARD_BYTES)
        self.address = self._memory.ptr + self._guard_bytes
        if not bare_memory:
            self._fill(self._memory.ptr, size + 2 * self._guard_words)

    def as_array(self, shape: Sequence[int] | None = None) -> Any:
        """A CuPy array over the same memory."""
        return cupy.ndarray(shape or (self.size,), self.dtype, self._memory + self._guard_bytes)

    def write(self, values: Array) -> None:
        self.words.set(np.ascontiguousarray(values, self.dtype).ravel().view(self.words.dtype))

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        values: Array = self.words[start:stop].get().view(self.dtype)
        return values

    def clear(self) -> None:
        runtime.memsetAsync(self.address, 0, self.nbytes, current_stream())

    def poison(self) -> None:
        self._fill(self.address, self.size)

    def randomize(self, seed: int, scale: float, mean: float = 0) -> None:
        args = (self.address, self.size, seed, scale * 3**0.5, float(mean))
        self._gpu.utility(f"randomize<{REALS[self.dtype]}>", self.size, *args)

    def copy_from(self, other: Buffer) -> None:
        _copy(self.address, other.address, self.nbytes)

    def equals(self, other: Buffer) -> bool:
        return not self._gpu.tally(
            f"compare_words<{self._word}>", self.size, self.address, other.address, self.size
        )["wrong"]

    def guards_intact(self) -> bool:
        args = (self._memory.ptr, self.address + self.nbytes, self._guard_words, POISON[self.itemsize])
        return not self._gpu.tally(f"compare_guards<{self._word}>", self._guard_words, *args)["wrong"]

    def deviation(self, expected: Buffer, tolerance: float, floor: float) -> Deviation:
        args = (
            self.address,
            expected.address,
            self.size,
            float(tolerance),
            float(floor),
            POISON[self.itemsize],
            POISON[8],
        )
        errors, wrong, first_inverted = self._gpu.tally(f"deviation<{REALS[self.dtype]}>", self.size, *args)
        return Deviation(float(errors), self.size, int(wrong), int(~first_inverted) if wrong else 0)

    @property
    def words(self) -> Any:
        """As integers, since CuPy lacks bfloat16."""
        return cupy.ndarray((self.size,), f"u{self.itemsize}", self._memory + self._guard_bytes)

    def _fill(self, address: int, count: int) -> None:
        self._gpu.utility(f"fill<{self._word}>", count, address, count, POISON[self.itemsize])


class Gpu(Device):
    """Makes this card, and a stream of its own, CuPy's current ones."""

    def __init__(self, card: Card) -> None:
        self.card, self.spare_bytes = card, card.memory_bytes // 8
        cupy.cuda.Device(card.index).use()
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.stream.use()
        self._tally = cupy.empty(TALLY.itemsize, np.uint8)
        self._utilities = self.compile(Path(__file__).with_name("utilities.cu").read_text(), UTILITIES)

    def allocate(self, size: int, dtype: type[np.generic]) -> CudaBuffer:
        return CudaBuffer(self, size, dtype)

    def allocate_bare(self, size: int, dtype: type[np.generic]) -> CudaBuffer:
        """One cudaMalloc of exactly this size, as a program outside the lab would make."""
        memory = cupy.cuda.Memory(size * np.dtype(dtype).itemsize)
        return CudaBuffer(self, size, dtype, cupy.cuda.MemoryPointer(memory, 0))

    def load(self, binary: Binary) -> Module:
        if binary.source.is_function:
            return FunctionModule(binary.source, on_card=True)
        if binary.source.course:
            return on_card(binary, self.card.index)
        return HostModule(binary) if binary.source.host else CudaModule(binary.cubin, binary.parameters)

    def synchronize(self) -> None:
        self.stream.synchronize()

    def uses_numpy(self, problem: Problem) -> bool:
        return problem.flops <= NUMPY_FLOPS or not twin_code(problem)

    def reference(
        self, problem: Problem, given: Mapping[str, Buffer], scalars: Mapping[str, float] | None = None
    ) -> dict[str, Buffer]:
        if self.uses_numpy(problem):
            return super().reference(problem, given, scalars)
        return self.reference_by_twin(problem, given)

    def reference_by_twin(self, problem: Problem, given: Mapping[str, Buffer]) -> dict[str, Buffer]:
        types = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
        twin = self.compile(f"{types}{twin_code(problem)}", ["reference"])
        outputs: dict[str, Buffer] = {
            t.name: self.allocate(t.size, np.float64) for t in problem.with_role("output")
        }
        known = {name: buffer.address for name, buffer in {**given, **outputs}.items()}
        addresses = [np.uint64(known.get(name, 0)) for name in problem.operation.declared]
        twin.call("reference", [32 * self.card.multiprocessors], [256], addresses)
        self.synchronize()
        return outputs

    def compile(self, text: str, kernels: Sequence[str]) -> CudaModule:
        """For the tuner's own kernels, which are trusted to compile."""
        return CudaModule(nvrtc.compile_cubin(text, self.card.arch, kernels))

    def empty_cache(self) -> None:
        count = self._zeros.nbytes // 16
        self.utility("evict", count, self._tally.data.ptr, self._zeros.address, count)

    def utility(self, kernel: str, count: int, *args: int | float) -> None:
        """Runs one of utilities.cu over `count` elements."""
        blocks = min(count // 256 + 1, 16 * self.card.multiprocessors)
        values = [np.float64(arg) if isinstance(arg, float) else np.uint64(arg) for arg in args]
        self._utilities.call(kernel, [blocks], [256], values)

    def tally(self, kernel: str, count: int, *args: int | float) -> Any:
        self._tally.data.memset_async(0, TALLY.itemsize)
        self.utility(kernel, count, self._tally.data.ptr, *args)
        return self._tally.get().view(TALLY)[0]

    @cached_property
    def _zeros(self) -> Buffer:
        zeros = self.allocate(3 * self.card.l2_bytes // 4, np.float32)
        zeros.clear()
        return zeros


def _copy(to: int, source: int, nbytes: int) -> None:
    runtime.memcpyAsync(to, source, nbytes, runtime.memcpyDeviceToDevice, current_stream())
