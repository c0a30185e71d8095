"""A binary that runs on PyTorch's tensors: on its current stream, or on the emulator for those on the CPU."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch

from kernellab.export.arguments import ALIGNMENT
from kernellab.export.libraries import dtype_name
from tuner.compile import Binary
from tuner.devices.base import Buffer, Device, Module
from tuner.devices.emulator import Emulator
from tuner.devices.program import Program
from tuner.runtime.driver import STREAM, setting
from variants.model.precision import numpy_type


class _TensorBuffer:
    """As much of a Buffer as a launch needs."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.address, self.size = tensor, tensor.data_ptr(), tensor.numel()
        self.nbytes, self.itemsize = tensor.nbytes, tensor.itemsize
        self.dtype = numpy_type(dtype_name(tensor.dtype))

    def clear(self) -> None:
        self.tensor.zero_()


class _TensorDevice:
    """As much of a Device as a program needs."""

    def __init__(self, place: Any) -> None:
        self._place = place

    def allocate(self, size: int, dtype: type[np.generic]) -> _TensorBuffer:
        return _TensorBuffer(
            torch.empty(size, dtype=getattr(torch, np.dtype(dtype).name), device=self._place)
        )

    def load(self, binary: Binary) -> Module:
        if self._place.type == "cpu":
            return Emulator().load(binary)

        from tuner.devices.cuda.device import CudaModule  # it needs CuPy

        return CudaModule(binary.cubin, binary.parameters)


class Kernel:
    """One layer's program, and the memory for its weights, which keeps its address when they change."""

    def __init__(self, binary: Binary, place: Any) -> None:
        self._problem, self._place = binary.source.problem, place
        self._program = Program(cast(Device, _TensorDevice(place)), binary)
        with on_pytorch_stream(place):
            bound = self._program.bind(_buffers(self._zeros()))
        launched = {name for launch in binary.source.launches for name in (*launch.arrays, *launch.clear)}
        self._bound: dict[str, Any] = {
            name: buffer
            for name, buffer in bound.items()
            if name in launched or name in binary.source.workspaces
        }

    def load(self, *weights: Any) -> None:
        """Takes them in the operation's order, in any dtype and layout. An absent bias is None."""
        dense = self._zeros() | {name: buffer.tensor for name, buffer in self._bound.items()}
        for tensor, values in zip(self._problem.with_role("weight"), weights, strict=True):
            if values is not None:
                dense[tensor.name].copy_(values)
        with on_pytorch_stream(self._place):
            self._program.prepare(_buffers(dense))

    def __call__(self, y: Any, given: Sequence[Any]) -> None:
        inputs = {t.name: aligned(x) for t, x in zip(self._problem.with_role("input"), given, strict=True)}
        with on_pytorch_stream(self._place):
            self._program.run(self._bound | _buffers({"y": y, **inputs}))

    def _zeros(self) -> dict[str, Any]:
        form = {"dtype": getattr(torch, self._problem.dtype), "device": self._place}
        return {
            tensor.name: torch.zeros(tensor.shape, **form) for tensor in self._problem.with_role("weight")
        }


@contextmanager
def on_pytorch_stream(place: Any) -> Iterator[None]:
    with setting(STREAM, torch.cuda.current_stream(place).cuda_stream if place.type == "cuda" else None):
        yield


def aligned(tensor: Any) -> Any:
    """Returns the tensor as a kernel needs it: dense, and aligned for its widest loads."""
    is_ready = tensor.is_contiguous() and tensor.data_ptr() % ALIGNMENT == 0
    return tensor if is_ready else tensor.clone(memory_format=torch.contiguous_format)


def _buffers(tensors: Mapping[str, Any]) -> dict[str, Buffer]:
    return {name: cast(Buffer, _TensorBuffer(tensor)) for name, tensor in tensors.items()}
