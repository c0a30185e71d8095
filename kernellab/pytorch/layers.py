"""The layers that our kernels can run, and the operator that stands for one in a graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch.nn import functional

from variants import Problem

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "RELU": functional.relu,
    "RELU6": functional.relu6,
    "SILU": functional.silu,
    "HARDSWISH": functional.hardswish,
    "GELU": functional.gelu,
}
MEMORY_FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}

_layers: "WeakValueDictionary[int, Layer]" = WeakValueDictionary()


@dataclass(eq=False)
class Layer:
    """Its tensors have PyTorch's order of axes. The problem's layout is in their strides."""

    name: str
    problem: Problem
    function: Callable[..., Any]  # PyTorch's own, of x and the weights, without residual or activation
    weights: dict[str, Any] = field(default_factory=dict)  # BatchNorm is folded in; an absent bias is None
    kernel: Callable[[dict[str, Any]], None] | None = None  # without one, PyTorch runs the layer

    def __post_init__(self) -> None:
        _layers[id(self)] = self

    def __call__(self, x: Any, residual: Any = None) -> Any:
        if self.kernel is None:
            return self.by_pytorch(x, residual)
        self.kernel(self.arguments(y := self.empty("y", x), x, residual))
        return y

    def by_pytorch(self, x: Any, residual: Any = None) -> Any:
        """In the dtype of x."""
        y = self.function(x, *(w if w is None else w.to(x.dtype) for w in self.weights.values()))
        y = y if residual is None else y + residual
        return next(
            (function(y) for flag, function in ACTIVATIONS.items() if self.problem.shape.get(flag)), y
        )

    def empty(self, name: str, like: Any) -> Any:
        tensor = like.new_empty(self.problem.tensors[name].shape)
        return tensor.permute(0, 3, 1, 2) if self.problem.layout == "nhwc" else tensor

    def arguments(self, y: Any, x: Any, residual: Any) -> dict[str, Any]:
        """As a kernel needs them: dense, and aligned for its widest loads."""
        inputs = {"x": x} if residual is None else {"x": x, "residual": residual}
        for name, tensor in inputs.items():
            if tensor.data_ptr() % 16 or not tensor.is_contiguous(
                memory_format=MEMORY_FORMATS[self.problem.layout]
            ):
                inputs[name] = self.empty(name, tensor).copy_(tensor)
        return {"y": y, **inputs}


def _run(x: Any, residual: Any, layer: int) -> Any:
    return _layers[layer](x, residual)


torch.library.define("kernellab::layer", "(Tensor x, Tensor? residual, int layer) -> Tensor")
torch.library.impl("kernellab::layer", ("cpu", "cuda"), _run)
torch.library.register_fake("kernellab::layer", lambda x, residual, layer: _layers[layer].empty("y", x))
OPERATOR = torch.ops.kernellab.layer.default
