"""Finds convolutions, dense layers and pooling in a graph, and fuses into each what follows it."""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.fx import Node
from torch.nn import functional

from kernellab.export.libraries import dtype_name
from kernellab.pytorch.capture import Captured, aten
from kernellab.pytorch.layers import ACTIVATIONS, MEMORY_FORMATS, OPERATOR, Layer
from kernellab.pytorch.settings import precision_of
from variants import Problem, UserError

BATCH_NORMS = ("batch_norm", "native_batch_norm", "cudnn_batch_norm", "_native_batch_norm_legit_no_training")


@dataclass
class _Match:
    op: str
    sizes: dict[str, int]
    function: Callable[..., Any]
    x_shape: Sequence[
        int
    ]  # as the operation has them: a 1-D convolution gains an axis, a dense layer loses some
    y_shape: Sequence[int]
    weights: dict[str, Any] = field(default_factory=dict)  # output channels first
    residual: Node | None = None


def fuse(captured: Captured, layout: str) -> list[Layer]:
    """Puts our operator in the place of each layer. They are returned in the graph's order."""
    layers, graph = [], captured.graph
    for node in list(graph.nodes):
        if node in captured.constants or not node.users or not (match := _match(node, captured.constants)):
            continue
        chain = _absorb_followers(node, match, captured.constants) if match.weights else [node]
        with suppress(UserError):  # a size or dtype that the operation lacks
            layers.append(layer := _layer(node, match, layout))
            with graph.inserting_before(last := chain[-1]):
                x = _reshaped(node.args[0], match.x_shape)
                residual = match.residual and _reshaped(match.residual, match.y_shape)
                y = graph.call_function(OPERATOR, (x, residual, id(layer)))
                y.meta["val"] = _value(last).new_empty(match.y_shape)
                last.replace_all_uses_with(_reshaped(y, _value(last).shape))
            for absorbed in reversed(chain):
                graph.erase_node(absorbed)
    return layers


def _layer(node: Node, match: _Match, layout: str) -> Layer:
    dtype, layout = _value(node).dtype, layout if len(match.x_shape) == 4 else "nchw"
    bias = match.weights.get("bias")
    sizes = match.sizes | ({} if bias is None else {"BIAS": 1})
    problem = Problem.of(match.op, sizes, precision_of(match.op, dtype), "", dtype_name(dtype), layout)
    weights: dict[str, Any] = {name: w if w is None else w.to(dtype) for name, w in match.weights.items()}
    if match.op == "conv":
        weights["w"] = weights["w"].contiguous(memory_format=MEMORY_FORMATS[layout])
    elif match.op == "gemm":
        weights["w"] = weights["w"].t()
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
    return Layer(paths[-1] if paths else node.name, problem, match.function, weights)


def _match(node: Node, constants: dict[Node, Any]) -> _Match | None:
    matcher = {
        "conv1d": _convolution,
        "conv2d": _convolution,
        "linear": _dense,
        "max_pool2d": _pooling,
        "avg_pool2d": _pooling,
        "adaptive_avg_pool2d": _global_average,
        "mean": _global_average,
    }.get(_name(node))
    if not matcher or any(each not in constants for each in node.all_input_nodes[1:]):
        return None
    given, x, y = _arguments(node, constants), _value(node.args[0]), _value(node)
    is_plain = node.args[0] not in constants and node.args[0] not in node.args[1:] and x.dtype == y.dtype
    return matcher(given, x.shape, y.shape) if is_plain and x.numel() and y.numel() else None


def _convolution(given: dict[str, Any], x: Sequence[int], y: Sequence[int]) -> _Match | None:
    weight, padding = given["weight"], given["padding"]
    if len(x) != weight.dim():  # an image with no batch
        return None

    def pair(values: Sequence[int], rows: int) -> tuple[int, int]:
        return (rows if len(x) == 3 else values[0], values[-1])

    filter_, stride, dilation = (
        pair(sides, 1) for sides in (weight.shape[2:], given["stride"], given["dilation"])
    )
    if isinstance(padding, str):
        reach = [
            step * (size - 1) * (padding == "same") for step, size in zip(dilation, filter_, strict=True)
        ]
        if any(pixels % 2 for pixels in reach):
            return None
        padding = [pixels // 2 for pixels in reach]
    geometry = {
        "stride": stride,
        "padding": pair(padding, 0),
        "dilation": dilation,
        "groups": given["groups"],
    }
    x_shape, y_shape = ((*shape[:2], *pair(shape[2:], 1)) for shape in (x, y))
    sizes = _sizes(x_shape, K=filter_, STRIDE=stride, PAD=pair(padding, 0), DILATION=dilation)
    weights = {"w": weight.reshape(*weight.shape[:2], *filter_), "bias": given["bias"]}
    function = partial(functional.conv2d, **geometry)
    return _Match("conv", sizes | {"M": y[1], "GROUPS": given["groups"]}, function, x_shape, y_shape, weights)


def _dense(given: dict[str, Any], x: Sequence[int], y: Sequence[int]) -> _Match | None:
    def function(x: Any, w: Any, bias: Any) -> Any:
        return functional.linear(x, w.t(), bias)

    rows, weights = math.prod(x[:-1]), {"w": given["weight"], "bias": given["bias"]}
    if weights["w"].dim() != 2 or (given["bias"] is not None and given["bias"].shape != y[-1:]):
        return None
    return _Match(
        "gemm", {"B": rows, "K": x[-1], "N": y[-1]}, function, (rows, x[-1]), (rows, y[-1]), weights
    )


def _pooling(given: dict[str, Any], x: Sequence[int], y: Sequence[int]) -> _Match | None:
    window, padding = given["kernel_size"], given["padding"]
    stride, is_average = given["stride"] or window, "count_include_pad" in given
    if is_average:
        is_plain = not given["divisor_override"] and (given["count_include_pad"] or not any(padding))
    else:
        is_plain = set(given["dilation"]) == {1}
    if len(x) != 4 or given["ceil_mode"] or not is_plain:
        return None
    pool = functional.avg_pool2d if is_average else functional.max_pool2d
    sizes = _sizes(x, K=window, STRIDE=stride, PAD=padding) | {"AVERAGE": int(is_average)}
    return _Match("pool2d", sizes, partial(pool, kernel_size=window, stride=stride, padding=padding), x, y)


def _global_average(given: dict[str, Any], x: Sequence[int], y: Sequence[int]) -> _Match | None:
    axes = {axis % 4 for axis in given.get("dim") or ()} if "output_size" not in given else {2, 3}
    if len(x) != 4 or axes != {2, 3} or math.prod(y[2:]) != 1:
        return None
    function = partial(torch.mean, dim=(2, 3), keepdim=True)
    return _Match("pool2d", _sizes(x, K=x[2:]) | {"AVERAGE": 1}, function, x, (*x[:2], 1, 1))


def _absorb_followers(node: Node, match: _Match, constants: dict[Node, Any]) -> list[Node]:
    """BatchNorm, a residual and an activation, in this order. No other node may need what lies between."""
    chain = [node]

    def follower(*names: str) -> Node | None:
        user, *others = chain[-1].users
        return user if not others and _name(user) in names else None

    if (norm := follower(*BATCH_NORMS)) and _fold(norm, match, constants):
        chain += [norm, *(user for user in norm.users if _name(norm) != "batch_norm")]
    if (add := follower("add")) and len(add.all_input_nodes) == 2 and add.kwargs.get("alpha", 1) == 1:
        other, y = next(each for each in add.all_input_nodes if each is not chain[-1]), _value(node)
        if (_value(other).shape, _value(other).dtype) == (y.shape, y.dtype):
            match.residual, match.sizes["RESIDUAL"] = other, 1
            chain.append(add)
    if activation := follower("hardtanh", *map(str.lower, ACTIVATIONS)):
        given, name = _arguments(activation, constants), _name(activation)
        if given.get("approximate", "none") == "none" and (
            given.get("min_val", 0),
            given.get("max_val", 6),
        ) == (0, 6):
            match.sizes["RELU6" if name == "hardtanh" else name.upper()] = 1
            chain.append(activation)
    return chain


def _fold(norm: Node, match: _Match, constants: dict[Node, Any]) -> bool:
    """Scales the weights and shifts the bias, in float64. Says whether it could."""
    given = _arguments(norm, constants)
    gives_only_y = _name(norm) == "batch_norm" or [(u.target, u.args[1:]) for u in norm.users] == [
        (operator.getitem, (0,))
    ]
    is_per_output = match.op == "conv" or _value(norm.args[0]).dim() == 2
    is_fixed = not given.get("training") and all(each in constants for each in norm.all_input_nodes[1:])
    if not (gives_only_y and is_per_output and is_fixed):
        return False

    def wide(tensor: Any, absent: int = 0) -> Any:
        return absent if tensor is None else tensor.double()

    epsilon = given["eps" if "eps" in given else "epsilon"]
    scale = wide(given["weight"], 1) / (wide(given["running_var"]) + epsilon).sqrt()
    w, bias = match.weights.values()
    match.weights = {
        "w": wide(w) * scale.reshape(-1, *[1] * (w.dim() - 1)),
        "bias": (wide(bias) - wide(given["running_mean"])) * scale + wide(given["bias"]),
    }
    return True


def _sizes(x: Sequence[int], **pairs: Sequence[int]) -> dict[str, int]:
    sides = {
        f"{name}_{side}": pair[index] for name, pair in pairs.items() for side, index in (("H", 0), ("W", -1))
    }
    return dict(zip("BCHW", x, strict=True)) | sides


def _arguments(node: Node, constants: dict[Node, Any]) -> dict[str, Any]:
    """By name, with defaults and the values of constants filled in."""
    declared = node.target._schema.arguments
    given = {a.name: a.default_value for a in declared} | node.kwargs
    given |= {a.name: value for a, value in zip(declared, node.args, strict=False)}
    given |= {a.name: [given[a.name]] for a in declared if a.N and isinstance(given[a.name], int)}
    return {name: constants.get(v, v) if isinstance(v, Node) else v for name, v in given.items()}


def _reshaped(node: Node, shape: Sequence[int]) -> Node:
    if _value(node).shape == tuple(shape):
        return node
    reshaped = node.graph.call_function(aten.reshape.default, (node, list(shape)))
    reshaped.meta["val"] = _value(node).new_empty(shape)
    return reshaped


def _name(node: Node) -> str:
    """Of an ATen operator, without its overload."""
    return str(node.target).split(".")[1] if str(node.target).startswith("aten.") else ""


def _value(node: Node) -> Any:
    """A tensor with the node's shape and dtype, but no data."""
    return node.meta["val"]
