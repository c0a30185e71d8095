"""Recognizes the convolutions, dense layers and pooling that our operations describe."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.fx import Node
from torch.nn import functional

from kernellab.pytorch.graph.capture import Captured, arguments, name_of, value
from kernellab.pytorch.graph.rewrites import first_result


@dataclass
class Match:
    """The shapes are the operation's: a 1-D convolution gains an axis."""

    op: str
    sizes: dict[str, int]
    function: Callable[..., Any]
    x: Node
    x_shape: Sequence[int]
    y: Node
    y_shape: Sequence[int]
    weights: list[Any] = field(default_factory=list)  # the nodes of w and the bias, which may be None


def match(captured: Captured, node: Node) -> Match | None:
    if not (matcher := MATCHERS.get(name_of(node))) or node not in captured.live:
        return None
    with captured.graph.inserting_before(node):
        found = matcher(captured, node, arguments(node))
    if not found or captured.live.intersection(found.weights):
        return None
    x, y = value(found.x), value(found.y)
    return found if x.dtype == y.dtype and x.numel() and y.numel() else None


def product(x: Any, w: Any, bias: Any) -> Any:
    return torch.mm(x, w) if bias is None else torch.addmm(bias, x, w)


def _convolution(captured: Captured, node: Node, given: dict[str, Any]) -> Match | None:
    x, weight = value(given["input"]).shape, value(given["weight"]).shape
    if len(x) > 4 or (given["transposed"] and given["groups"] > 1):
        return None

    def pair(sides: Sequence[int], rows: int = 1) -> tuple[int, int]:
        return (rows if len(x) == 3 else sides[0], sides[-1])

    stride, padding, dilation = pair(given["stride"]), pair(given["padding"], 0), pair(given["dilation"])
    x_shape, y_shape, w_shape = ((*shape[:2], *pair(shape[2:])) for shape in (x, value(node).shape, weight))
    sizes = _sizes(x_shape, K=w_shape[2:], STRIDE=stride, PAD=padding, DILATION=dilation)
    sizes |= {"M": y_shape[1], "GROUPS": given["groups"]}
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": given["groups"]}
    op, function = "conv", partial(torch.conv2d, **geometry)
    if given["transposed"]:
        sizes |= _sizes(x_shape, OUTPUT_PAD=(extra := pair(given["output_padding"], 0)))
        op, function = "conv_transpose", partial(torch.conv_transpose2d, output_padding=extra, **geometry)
    weights = [captured.reshaped(given["weight"], w_shape), given["bias"]]
    return Match(op, sizes, function, given["input"], x_shape, node, y_shape, weights)


def _dense(captured: Captured, node: Node, given: dict[str, Any]) -> Match | None:
    bias, x, w = (None, *node.args)[-3:]
    (rows, depth), y_shape = value(x).shape, value(node).shape
    if bias and (value(bias).shape, given["alpha"], given["beta"]) != (y_shape[1:], 1, 1):
        return None
    sizes = {"B": rows, "K": depth, "N": y_shape[1]}
    return Match("gemm", sizes, product, x, (rows, depth), node, y_shape, [w, bias])


def _pooling(captured: Captured, node: Node, given: dict[str, Any]) -> Match | None:
    window, padding, x = given["kernel_size"], given["padding"], value(given["self"]).shape
    stride, is_average = given["stride"] or window, "count_include_pad" in given
    if is_average:
        is_plain = not given["divisor_override"] and (given["count_include_pad"] or not any(padding))
    else:
        is_plain = set(given["dilation"]) == {1}
    y = node if is_average else first_result(node)
    if len(x) != 4 or given["ceil_mode"] or not is_plain or not y:
        return None
    pool = functional.avg_pool2d if is_average else torch.max_pool2d
    function = partial(pool, kernel_size=window, stride=stride, padding=padding)
    sizes = _sizes(x, K=window, STRIDE=stride, PAD=padding) | {"AVERAGE": int(is_average)}
    return Match("pool2d", sizes, function, given["self"], x, y, value(y).shape)


def _global_average(captured: Captured, node: Node, given: dict[str, Any]) -> Match | None:
    x, axes = value(given["self"]).shape, {axis % 4 for axis in given.get("dim") or ()}
    if len(x) != 4 or axes != {2, 3} or math.prod(value(node).shape[2:]) != 1:
        return None
    function = partial(torch.mean, dim=(2, 3), keepdim=True)
    return Match(
        "pool2d", _sizes(x, K=x[2:]) | {"AVERAGE": 1}, function, given["self"], x, node, (*x[:2], 1, 1)
    )


def _sizes(x: Sequence[int], **pairs: Sequence[int]) -> dict[str, int]:
    sizes = dict(zip("BCHW", x, strict=True))
    for name, pair in pairs.items():
        sizes |= {f"{name}_H": pair[0], f"{name}_W": pair[-1]}
    return sizes


MATCHERS = {
    "convolution": _convolution,
    "addmm": _dense,
    "mm": _dense,
    "max_pool2d_with_indices": _pooling,
    "avg_pool2d": _pooling,
    "mean": _global_average,
}
