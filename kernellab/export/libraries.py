"""CuPy and PyTorch behind one small interface. Neither is imported until an array of it turns up."""

import sys
from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import numpy as np

from kernellab import arrays
from kernellab.export.arguments import Layout
from variants import UserError
from variants.model.operation import Array


class Library(ABC):
    def __init__(self, module: Any) -> None:
        self._module = module

    @abstractmethod
    def describe(self, array: Any) -> tuple[Layout, int]:
        """Returns the array's layout and address."""

    @abstractmethod
    def address(self, array: Any) -> int: ...

    @abstractmethod
    def empty(self, layout: Layout) -> Any: ...

    @abstractmethod
    def current_stream(self, device: int) -> int: ...


class CuPy(Library):
    def describe(self, array: Any) -> tuple[Layout, int]:
        data = array.data
        return Layout(
            array.shape, dtype_name(array.dtype), data.device_id, array.flags.c_contiguous
        ), data.ptr

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def empty(self, layout: Layout) -> Any:
        with self._module.cuda.Device(layout.device):
            return self._module.empty(layout.shape, layout.dtype)

    def current_stream(self, device: int) -> int:
        return int(self._module.cuda.get_current_stream(device).ptr)


class PyTorch(Library):
    def describe(self, array: Any) -> tuple[Layout, int]:
        if array.requires_grad and self._module.is_grad_enabled():
            raise UserError("The tensor needs gradients, but a tuned layer has none. Use torch.no_grad().")
        if self._module._C._is_tracing():  # the trace would hold only the allocation of the output
            raise UserError("torch.jit.trace cannot record a tuned layer. Use a CUDA graph, or trace first.")
        device = array.get_device() if array.is_cuda else -1
        return Layout(array.shape, dtype_name(array.dtype), device, array.is_contiguous()), array.data_ptr()

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def empty(self, layout: Layout) -> Any:
        return self._module.empty(
            layout.shape, dtype=getattr(self._module, layout.dtype), device=layout.device
        )

    def current_stream(self, device: int) -> int:
        # torch.cuda.current_stream gives the same handle, but builds a Stream around it on every call.
        return int(self._module._C._cuda_getCurrentRawStream(device))


def library_of(array: object) -> Library:
    kind: type = type(array)
    return _library_of_type(kind)


@cache
def _library_of_type(kind: type) -> Library:
    if _belongs_to(kind, "cupy", "ndarray"):
        return CuPy(sys.modules["cupy"])
    if _belongs_to(kind, "torch", "Tensor"):
        return PyTorch(sys.modules["torch"])
    raise UserError(
        f"A tuned layer takes CuPy arrays or PyTorch CUDA tensors, not {kind.__module__}.{kind.__name__}. "
        "Put the data on the GPU, as with cupy.asarray."
    )


def to_numpy(weights: Any) -> tuple[Array, int]:
    """Returns the values, and the GPU that they were on, or -1."""
    if _belongs_to(type(weights), "cupy", "ndarray"):
        with weights.device:
            return weights.get(), weights.device.id
    if _belongs_to(type(weights), "torch", "Tensor"):
        return arrays.to_numpy(weights), weights.get_device() if weights.is_cuda else -1
    return np.asarray(weights), -1


def _belongs_to(kind: type, module: str, base: str) -> bool:
    return module in sys.modules and issubclass(kind, getattr(sys.modules[module], base))


@cache
def dtype_name(dtype: object) -> str:
    """Takes a NumPy or PyTorch type, or its name."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
