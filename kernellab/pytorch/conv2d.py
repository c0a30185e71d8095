"""A tuned layer in the place of PyTorch's nn.Conv2d, where that is faster."""

import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kernellab.export.arguments import checked_weights
from kernellab.export.layer import candidate_layers
from kernellab.export.libraries import to_numpy
from kernellab.pytorch.settings import Unsupported, precision_of
from tuner.devices.cuda.card import local_architecture
from tuner.timing import graphs
from tuner.verdict import Rejected
from variants import Problem, UserError

if TYPE_CHECKING:
    from kernellab.pytorch.tuned_conv2d import TunedPass

KEEP_IT = "Keep PyTorch's own module for this layer."
CALLS, ROUNDS = 20, 7
MARGIN = 0.95  # a smaller gain could be noise
HOST_SWING = 2  # Python's share of a call can grow so many times when the machine is busy


class CallTime(NamedTuple):
    graph_us: float  # replayed in a CUDA graph: the device's time alone
    eager_us: float  # called back to back: the longer of the device's time and Python's
    host_us: float = 0  # Python's alone

    def __str__(self) -> str:
        return f"{self.eager_us:,.1f} µs ({self.graph_us:,.1f} in a graph)"

    def beats(self, other: "CallTime") -> bool:
        """In both ways, since nothing says how the model will be run. Device time is the steady figure."""
        wins_both = self.graph_us < MARGIN * other.graph_us and self.eager_us < MARGIN * other.eager_us
        return wins_both and HOST_SWING * self.host_us < other.graph_us


def replace_conv2d(
    module: Any, example_input: Any, *, results: str | Path = "results", only_if_faster: bool = True,
    frozen: bool = False,
) -> Any:  # fmt: skip
    """Returns a module for such inputs. It shares the parameters and can be trained, unless `frozen`.

    Each of the three passes is replaced only where a known kernel is faster. Where none is, it warns and
    returns the module itself.
    """
    import torch

    from kernellab.pytorch.tuned_conv2d import FORWARD, TunedConv2d, pytorch_passes

    problems = problems_of(module, example_input)
    if module._forward_pre_hooks and "weight" not in module._parameters and not frozen:
        raise UserError(
            "A hook computes its weights, so they cannot be followed. Keep it, or give frozen=True."
        )
    if not example_input.is_cuda:
        raise UserError("The module is not on a GPU. Move it and its input there with .cuda().")
    is_trained = not frozen and torch.is_grad_enabled()
    tuned, reasons = {}, {}
    with torch.no_grad():
        tensors = {"x": example_input, "w": module.weight, "bias": module.bias}
        tensors["dy"] = torch.ones_like(module.forward(example_input))
        for op, original in pytorch_passes(problems[0]).items():
            if op == FORWARD or is_trained:
                rivals = _rivals([_as_operation(op, problem) for problem in problems], tensors, results)
                given = {"x": example_input} if frozen else tensors
                calls = [partial(original, **tensors), *(partial(rival, **given) for rival in rivals)]
                try:
                    tuned[op] = _fastest(rivals, time_calls(calls, example_input.device), only_if_faster)
                except Unsupported as reason:
                    reasons[op] = reason
    if FORWARD in tuned or (tuned and only_if_faster):
        return TunedConv2d(problems[0], tuned, None if frozen else module)
    message = f"{reasons[FORWARD]}. To tune one: {sweep_command(problems[0], results)}"
    if not only_if_faster:
        raise UserError(f"{module} cannot be replaced: {message}")
    warnings.warn(f"{module} is kept: {message}", stacklevel=2)
    return module


def _as_operation(op: str, problem: Problem) -> Problem:
    layer = problem.layer if op == "conv" else op + problem.layer.removeprefix("conv").replace(",BIAS=1", "")
    return Problem.parse(layer, problem.batch, problem.precision.name)


def _rivals(
    problems: Sequence[Problem], tensors: Mapping[str, Any], results: str | Path
) -> list["TunedPass"]:
    from kernellab.pytorch.tuned_conv2d import TunedPass

    named = (tensors[weight.name] for weight in problems[0].with_role("weight"))
    weights = checked_weights(problems[0], [None if w is None else to_numpy(w)[0] for w in named], {})
    return list(map(TunedPass, candidate_layers(problems, weights, tensors["x"].get_device(), results)))


def _fastest(rivals: Sequence["TunedPass"], times: Sequence[CallTime], only_if_faster: bool) -> "TunedPass":
    """Returns the fastest right one, or raises Unsupported. The first time is PyTorch's."""
    theirs, *ours = times
    ranking = sorted(zip(ours, rivals, strict=True), key=lambda entry: entry[0].graph_us + entry[0].eager_us)
    faults = []
    for time, rival in ranking:
        if time.beats(theirs) or not only_if_faster:
            try:
                rival.layer.validate()
            except (Rejected, MemoryError) as error:
                faults.append(f"{rival.layer.choice.variant.name} did not pass its check ({error})")
            else:
                return rival
    best = [f"it takes {theirs}, and the best known kernel {time}" for time, _ in ranking]
    raise Unsupported((*faults, *best, "no known kernel runs on this card")[0])


def time_calls(functions: Sequence[Callable[[], object]], place: Any) -> list[CallTime]:
    """Times the functions in turns, under PyTorch's present settings."""
    import torch

    from kernellab.pytorch.graphs import captured
    from kernellab.pytorch.kernels import on_pytorch_stream

    eager = [graphs.call_directly(lambda _, f=f: f(), CALLS) for f in functions]  # type: ignore[misc]
    with torch.cuda.device(place), on_pytorch_stream(place):
        replayed = [graphs.Replay(captured(calls.launch, place).launch, CALLS) for calls in eager]
        in_graphs = graphs.side_by_side(None, replayed, graphs.Mode.WARM, ROUNDS)
        back_to_back = graphs.side_by_side(None, eager, graphs.Mode.HOST, ROUNDS)
        hosts_us = [min(graphs.host_us(calls.launch) for _ in range(3)) / CALLS for calls in eager]
    return [
        CallTime(device.time_us, wall.time_us, host_us)
        for device, wall, host_us in zip(in_graphs, back_to_back, hosts_us, strict=True)
    ]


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
    precisions = dict.fromkeys([precision_of("conv", x.dtype, local_architecture()), None])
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
