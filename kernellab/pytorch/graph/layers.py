"""A layer that our kernels can run, and the operator that stands for one in a graph."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from kernellab.pytorch.graph.activation import Activation
from kernellab.pytorch.graph.capture import aten
from variants import Config, Problem, Source, Variant, render
from variants.cards import Architecture
from variants.header.text import Line

MEMORY_FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}

# Those of the model that is running. Its graph names them by index, so one graph serves many sets of weights.
KERNELS: ContextVar[Sequence[Any]] = ContextVar("kernels")


@dataclass(frozen=True)
class Layer:
    """Layers that compute the same are equal. Their tensors have PyTorch's order of axes."""

    problem: Problem
    function: Callable[..., Any] = field(compare=False)  # PyTorch's own, of x and the weights
    activation: Activation = field(default_factory=Activation)
    name: str = field(default="", compare=False)

    def by_pytorch(self, x: Any, residual: Any, *weights: Any) -> Any:
        y = self.function(x, *weights)
        return self.activation(y if residual is None else y + residual)

    def by_kernel(self, index: int, x: Any, residual: Any) -> Any:
        def dense(tensor: Any) -> Any:
            return None if tensor is None else aten.contiguous.default(self.in_memory_order(tensor))

        y = OPERATOR(dense(x), dense(residual), list(self.problem.tensors["y"].shape), index)
        return self.in_pytorch_order(y)

    def in_memory_order(self, tensor: Any) -> Any:
        return aten.permute.default(tensor, [0, 2, 3, 1]) if self.problem.layout == "nhwc" else tensor

    def in_pytorch_order(self, tensor: Any) -> Any:
        return aten.permute.default(tensor, [0, 3, 1, 2]) if self.problem.layout == "nhwc" else tensor

    def source(self, variant: Variant, config: Config, arch: Architecture) -> Source:
        source = render(variant, self.problem, config, arch)
        if not (code := self.activation.code):
            return source
        definition = Line(f"#define GENERATED_ACTIVATION {code}", str(variant.path), 0)
        return replace(source, lines=(definition, *source.lines))


def _run(x: Any, residual: Any, shape: list[int], index: int) -> Any:
    KERNELS.get()[index](y := x.new_empty(shape), x, residual)
    return y


torch.library.define("kernellab::layer", "(Tensor x, Tensor? residual, int[] shape, int index) -> Tensor")
torch.library.impl("kernellab::layer", ("cpu", "cuda"), _run)
torch.library.register_fake("kernellab::layer", lambda x, residual, shape, index: x.new_empty(shape))
OPERATOR = torch.ops.kernellab.layer.default
