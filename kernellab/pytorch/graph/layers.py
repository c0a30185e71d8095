"""A layer that our kernels can run, and the operator that stands for one in a graph."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from experiments.winners import applicable_variants
from kernellab.pytorch.graph.activation import Activation
from kernellab.pytorch.graph.capture import aten
from variants import Config, Problem, Source, Variant, render
from variants.cards import Architecture
from variants.header.text import Line

MEMORY_FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
MOST_PREFETCHED = 2**23  # bytes of weights; more would push the layer's input out of L2

# Those of the model that is running. Its graph names them by index, so one graph serves many sets of weights.
KERNELS: ContextVar[Sequence[Any]] = ContextVar("kernels")


@dataclass(frozen=True)
class Layer:
    """Layers that compute the same are equal. Their tensors have PyTorch's order of axes."""

    problem: Problem
    function: Callable[..., Any] = field(compare=False)  # PyTorch's own, of x and the weights
    activation: Activation = field(default_factory=Activation)
    prologue: Activation = field(default_factory=Activation)  # of x, once that is scaled
    name: str = field(default="", compare=False)

    def by_pytorch(self, inputs: Mapping[str, Any], weights: Sequence[Any]) -> Any:
        x = inputs["x"]
        if self.problem.shape.get("X_GAP"):
            x = x[:, : self.problem.shape["C"]]
        if "scale" in inputs:
            x = (x * inputs["scale"][:, None, None] + inputs["shift"][:, None, None]).type_as(x)
        if "gate" in inputs:
            x = x * inputs["gate"][:, :, None, None]
        y = self.function(self.prologue(x), *weights)
        return self.activation(y + inputs["residual"] if "residual" in inputs else y)

    def by_kernel(self, index: int, inputs: Mapping[str, Any]) -> Any:
        y = OPERATOR(self._dense(inputs), list(self.problem.tensors["y"].shape), index)
        return self.in_pytorch_order("y", y)

    def by_kernel_into(self, joined: Any, offset: int, index: int, inputs: Mapping[str, Any]) -> Any:
        """Writes the channels from `offset` on of a tensor that has its channels last."""
        return OPERATOR_INTO(joined, offset, self._dense(inputs), index)

    def in_memory_order(self, name: str, tensor: Any) -> Any:
        return aten.permute.default(tensor, [0, 2, 3, 1]) if self._has_channels_last(name) else tensor

    def in_pytorch_order(self, name: str, tensor: Any) -> Any:
        return aten.permute.default(tensor, [0, 3, 1, 2]) if self._has_channels_last(name) else tensor

    def has_tensor_core_kernel(self, arch: Architecture) -> bool:
        return any("fp32" not in variant.precisions for variant in applicable_variants(self.problem, arch))

    def source(self, variant: Variant, config: Config, arch: Architecture) -> Source:
        source = render(variant, self.problem, config, arch)
        tensors = {tensor.name for tensor in self.problem.with_role("weight")}
        read = {name for launch in source.launches for name in launch.arrays} & {*source.prepared, *tensors}
        macros = {
            "GENERATED_ACTIVATION": self.activation.code,
            "GENERATED_PROLOGUE": self.prologue.code_unless_relu,
            "DEPENDENT_LAUNCH": "1",
            "PREFETCHED_WEIGHT_BYTES": str(min(max(map(source.bytes_of, read), default=0), MOST_PREFETCHED)),
            "PREFETCHED_BIAS_BYTES": str(source.bytes_of("bias") if "bias" in tensors else 0),
        }
        definitions = [
            Line(f"#define {k} {text}", str(variant.path), 0) for k, text in macros.items() if text
        ]
        return replace(source, lines=(*definitions, *source.lines))

    def _has_channels_last(self, name: str) -> bool:
        return self.problem.layout == "nhwc" and len(self.problem.tensors[name].shape) == 4

    def _dense(self, inputs: Mapping[str, Any]) -> list[Any]:
        names = (tensor.name for tensor in self.problem.with_role("input"))
        return [aten.contiguous.default(self.in_memory_order(name, inputs[name])) for name in names]


def _run(inputs: list[Any], shape: list[int], index: int) -> Any:
    KERNELS.get()[index](y := inputs[0].new_empty(shape), inputs)
    return y


def _run_into(joined: Any, offset: int, inputs: list[Any], index: int) -> None:
    KERNELS.get()[index](joined.view(-1)[offset:], inputs)


torch.library.define("kernellab::layer", "(Tensor[] inputs, int[] shape, int index) -> Tensor")
torch.library.impl("kernellab::layer", ("cpu", "cuda"), _run)
torch.library.register_fake("kernellab::layer", lambda inputs, shape, index: inputs[0].new_empty(shape))
torch.library.define(
    "kernellab::layer_into", "(Tensor(a!) joined, int offset, Tensor[] inputs, int index) -> ()"
)
torch.library.impl("kernellab::layer_into", ("cpu", "cuda"), _run_into)
OPERATOR, OPERATOR_INTO = torch.ops.kernellab.layer.default, torch.ops.kernellab.layer_into.default
