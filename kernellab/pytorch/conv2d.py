"""A tuned layer in the place of PyTorch's nn.Conv2d, where that is faster."""

import shlex
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from kernellab.export.arguments import checked_weights
from kernellab.export.layer import TunedLayer, candidate_layers
from kernellab.export.libraries import to_numpy
from kernellab.pytorch.settings import precision_of
from kernellab.pytorch.timing import CallTime, is_faster, time_calls
from tuner.verdict import Rejected
from variants import Problem, UserError

KEEP_IT = "Keep PyTorch's own module for this layer."


def replace_conv2d(
    module: Any, example_input: Any, *, results: str | Path = "results", only_if_faster: bool = True
) -> Any:
    """An nn.Module for inference on inputs like this one, with a copy of the module's present weights.

    Where no known kernel is faster than the module, it warns and returns the module itself.
    """
    problems = problems_of(module, example_input)
    if not example_input.is_cuda:
        raise UserError("The module is not on a GPU. Move it and its input there with .cuda().")
    given = [None if tensor is None else to_numpy(tensor)[0] for tensor in (module.weight, module.bias)]
    weights = checked_weights(problems[0], given, {})
    layers = candidate_layers(problems, weights, example_input.get_device(), results)
    rivals = [_module_class()(layer).eval() for layer in layers]
    # `forward` leaves out the module's hooks, which should not see these calls.
    theirs, *ours = time_calls([each.forward for each in (module, *rivals)], example_input.detach())
    ranking = sorted(zip(ours, rivals, strict=True), key=lambda entry: entry[0].graph_us + entry[0].eager_us)
    faults = []
    for time, rival in ranking:
        if is_faster(time, theirs) or not only_if_faster:
            try:
                rival.layer.validate()
            except (Rejected, MemoryError) as error:
                faults.append(f"{rival.layer.choice.variant.name} did not pass its check ({error})")
            else:
                return rival
    best = [f"it takes {_described(theirs)}, and the best known kernel {_described(t)}" for t, _ in ranking]
    reason = (*faults, *best, "no known kernel runs on this card")[0]
    advice = f"To tune one: {sweep_command(problems[0], results)}"
    if not only_if_faster:
        raise UserError(f"{module} cannot be replaced: {reason}. {advice}")
    warnings.warn(f"{module} is kept: {reason}. {advice}", stacklevel=2)
    return module


def sweep_command(problem: Problem, results: str | Path) -> str:
    options = ["--layer", problem.layer, "--batch", str(problem.batch), "--precision", problem.precision.name]
    return shlex.join(["kernellab", "sweep", *options, "--results", str(results)])


def problems_of(module: Any, x: Any) -> list[Problem]:
    """The module on such inputs, in each precision that PyTorch's present settings allow."""
    import torch

    if getattr(type(module), "forward", None) is not torch.nn.Conv2d.forward:
        raise UserError(f"A {type(module).__name__} is not a plain nn.Conv2d. {KEEP_IT}")
    if not isinstance(x, torch.Tensor):
        raise UserError("The example input is not a tensor. Pass one like those that the module will get.")
    layer, weight = layer_of(module, x.shape), module.weight
    if (x.device, x.dtype) != (weight.device, weight.dtype):
        raise UserError(
            f"The example input is {x.dtype} on {x.device}, but the module is {weight.dtype} on "
            f"{weight.device}. Convert one of them with .to()."
        )
    # The layers that follow must get the layout that they had.
    y = module.forward(x.detach()[:2])
    if y.dtype != x.dtype:
        raise UserError(f"Under autocast the module gives {y.dtype}. Convert it and its input with .to().")
    layouts = [t.is_contiguous(memory_format=torch.channels_last) and not t.is_contiguous() for t in (x, y)]
    is_ambiguous = y.is_contiguous() and y.is_contiguous(memory_format=torch.channels_last)
    layout = "nhwc" if layouts[0 if is_ambiguous else 1] else "nchw"
    precisions = dict.fromkeys([precision_of("conv", x.dtype), None])
    return [Problem.parse(layer, len(x), name, dtype=str(x.dtype), layout=layout) for name in precisions]


def layer_of(conv: Any, input_shape: Sequence[int]) -> str:
    """The shape, as `--layer` takes it, of an nn.Conv2d that is given such inputs."""
    if len(input_shape) != 4 or input_shape[1] != conv.in_channels:
        raise UserError(
            f"The example input has the shape {tuple(input_shape)}. "
            f"Pass one of (batch, {conv.in_channels}, height, width)."
        )
    if conv.padding_mode != "zeros":
        raise UserError(f"The kernels pad with zeros, but padding_mode is {conv.padding_mode!r}. {KEEP_IT}")
    reach = [step * (size - 1) for step, size in zip(conv.dilation, conv.kernel_size, strict=True)]
    if conv.padding == "same" and any(pixels % 2 for pixels in reach):
        raise UserError(
            f"The kernels pad both sides alike, but padding is 'same' on an even filter. {KEEP_IT}"
        )
    named = {"valid": (0, 0), "same": [pixels // 2 for pixels in reach]}
    padding = named[conv.padding] if isinstance(conv.padding, str) else conv.padding
    pairs = {"K": conv.kernel_size, "STRIDE": conv.stride, "PAD": padding, "DILATION": conv.dilation}
    _, channels, height, width = input_shape
    return (
        f"conv:C={channels},H={height},W={width},M={conv.out_channels},GROUPS={conv.groups},"
        + "".join(f"{name}={rows}x{columns}," for name, (rows, columns) in pairs.items())
        + f"BIAS={int(conv.bias is not None)}"
    )


def _described(time: CallTime) -> str:
    return f"{time.eager_us:,.1f} µs ({time.graph_us:,.1f} in a graph)"


@cache
def _module_class() -> Any:
    """Defined on first use, because its base class is PyTorch's."""
    import torch

    class TunedConv2d(torch.nn.Module):  # type: ignore[misc]
        def __init__(self, layer: TunedLayer) -> None:
            super().__init__()
            self.layer = layer

        def forward(self, x: Any) -> Any:
            if self.layer.problem.layout == "nchw" or x.dim() != 4:
                return self.layer(x.contiguous())
            return self.layer(x.permute(0, 2, 3, 1).contiguous()).permute(0, 3, 1, 2)

        def extra_repr(self) -> str:
            return repr(self.layer)

    return TunedConv2d
