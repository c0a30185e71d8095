"""A tuned layer in the place of PyTorch's nn.Conv2d."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from kernellab.export.arguments import Layout, check_array
from kernellab.export.layer import TunedLayer, tuned_layer
from kernellab.export.libraries import library_of
from variants import UserError

KEEP_IT = "Keep PyTorch's own module for this layer."


def replace_conv2d(module: Any, example_input: Any, *, results: str | Path = "results") -> Any:
    """An nn.Module for inference on inputs like this one, with a copy of the module's present weights."""
    import torch

    if getattr(type(module), "forward", None) is not torch.nn.Conv2d.forward:
        raise UserError(f"A {type(module).__name__} is not a plain nn.Conv2d. {KEEP_IT}")
    if not isinstance(example_input, torch.Tensor):
        raise UserError("The example input is not a tensor. Pass one like those that the module will get.")
    shape = layer_of(module, example_input.shape)
    layout, address = library_of(example_input).describe(example_input)
    if not module.weight.is_cuda:
        raise UserError("The module is not on a GPU. Move it and its input there with .cuda().")
    dtype = str(module.weight.dtype).removeprefix("torch.")
    check_array("The example input", layout, address, Layout(layout.shape, dtype, module.weight.get_device()))
    precision = "fp64" if dtype == "float64" else "fp32"
    batch = len(example_input)
    layer = tuned_layer(shape, module.weight, module.bias, batch=batch, precision=precision, results=results)
    return _module_class()(layer).eval()


def layer_of(conv: Any, input_shape: Sequence[int]) -> str:
    """The shape, as `--layer` takes it, of an nn.Conv2d that is given such inputs."""
    if len(input_shape) != 4 or input_shape[1] != conv.in_channels:
        raise UserError(
            f"The example input has the shape {tuple(input_shape)}. "
            f"Pass one of (batch, {conv.in_channels}, height, width)."
        )
    size = conv.kernel_size[0]
    # "same" pads an even filter more on one side than on the other.
    named_paddings = {"valid": (0, 0), "same": ((size - 1) // 2, size // 2)}
    padding = named_paddings[conv.padding] if isinstance(conv.padding, str) else conv.padding
    needs = {
        "groups": (conv.groups == 1, "one group"),
        "dilation": (set(conv.dilation) == {1}, "no dilation"),
        "kernel_size": (len(set(conv.kernel_size)) == 1, "a square filter"),
        "stride": (len(set(conv.stride)) == 1, "one stride for rows and columns"),
        "padding": (len(set(padding)) == 1, "the same padding on every side"),
        "padding_mode": (conv.padding_mode == "zeros", "padding with zeros"),
    }
    for name, (is_met, need) in needs.items():
        if not is_met:
            raise UserError(f"The kernels need {need}, but {name} is {getattr(conv, name)!r}. {KEEP_IT}")
    _, channels, height, width = input_shape
    return (
        f"conv:C={channels},H={height},W={width},M={conv.out_channels},K={size},"
        f"STRIDE={conv.stride[0]},PAD={padding[0]},BIAS={int(conv.bias is not None)}"
    )


@cache
def _module_class() -> Any:
    """Defined on first use, because its base class is PyTorch's."""
    import torch

    class TunedConv2d(torch.nn.Module):  # type: ignore[misc]
        def __init__(self, layer: TunedLayer) -> None:
            super().__init__()
            self.layer = layer

        def forward(self, x: Any) -> Any:
            return self.layer(x)

        def extra_repr(self) -> str:
            return repr(self.layer)

    return TunedConv2d
