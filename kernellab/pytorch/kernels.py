"""A binary that runs on PyTorch's tensors: on its current stream, or on the emulator for those on the CPU."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch

from kernellab.export.libraries import dtype_name
from tuner.compile import Binary
from tuner.devices.base import Buffer, Device, Module
from tuner.devices.emulator import Emulator
from tuner.devices.program import Program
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

    def __init__(self, like: Any) -> None:
        self._like = like

    def allocate(self, size: int, dtype: type[np.generic]) -> _TensorBuffer:
        return _TensorBuffer(self._like.new_empty(size, dtype=getattr(torch, np.dtype(dtype).name)))

    def load(self, binary: Binary) -> Module:
        if self._like.is_cpu:
            return Emulator().load(binary)

        from kernellab.pytorch.launches import StreamModule  # it needs CuPy

        return StreamModule(binary)


class Kernel:
    """With a layer's weights, prepared once. `like` is a tensor of their dtype and device."""

    def __init__(self, binary: Binary, weights: Mapping[str, Any], like: Any) -> None:
        tensors = binary.source.problem.tensors
        dense = {
            name: like.new_zeros(tensors[name].shape) if w is None else like.new_empty(w.shape).copy_(w)
            for name, w in weights.items()
        }
        self._program = Program(cast(Device, _TensorDevice(like)), binary)
        bound = self._program.bind(_buffers(dense))
        needed = {name for launch in binary.source.launches for name in (*launch.arrays, *launch.clear)}
        self._bound = {name: buffer for name, buffer in bound.items() if name in needed}

    def __call__(self, tensors: Mapping[str, Any]) -> None:
        self._program.run({**self._bound, **_buffers(tensors)})


def _buffers(tensors: Mapping[str, Any]) -> dict[str, Buffer]:
    return {name: cast(Buffer, _TensorBuffer(tensor)) for name, tensor in tensors.items()}
