"""Puts operations into forms that our layers can take over or absorb."""

import operator
from typing import Any

import torch
from torch.fx import Node

from kernellab.pytorch.graph.capture import Captured, arguments, aten, name_of, value

BATCH_NORMS = (
    "native_batch_norm",
    "cudnn_batch_norm",
    "_native_batch_norm_legit_no_training",
    "_batch_norm_no_update",
)
LARGE_PATCH = 8  # pixels on a side; the convolution kernels serve smaller ones well


def rewrite(captured: Captured) -> None:
    for node in list(captured.graph.nodes):
        if node not in captured.live or captured.live.intersection(node.all_input_nodes[1:]):
            continue
        with captured.graph.inserting_before(node):
            if name_of(node) in BATCH_NORMS:
                _batch_norm(captured, node)
            elif name_of(node) == "_adaptive_avg_pool2d" and value(node).shape == value(node.args[0]).shape:
                node.replace_all_uses_with(node.args[0])
            elif name_of(node) == "convolution" and _takes_large_patches(arguments(node)):
                node.replace_all_uses_with(_patches(captured, node))
    captured.graph.eliminate_dead_code()


def first_result(node: Node) -> Node | None:
    """Returns the node that picks the first of several results, if no other is used."""
    user, *others = node.users
    return user if not others and (user.target, user.args[1:]) == (operator.getitem, (0,)) else None


def scale_and_shift(x: Any, scale: Any, shift: Any, dtype: Any) -> Any:
    return aten.to.dtype(aten.addcmul.default(shift, x, scale), dtype)


def widened(tensor: Any) -> Any:
    """Weights are combined in a wider type, so that they are rounded only once."""
    return tensor.float() if tensor.itemsize < 4 else tensor.double()


def _batch_norm(captured: Captured, node: Node) -> None:
    given, x = arguments(node), value(node.args[0])
    if given.get("training") or not (result := first_result(node)):
        return
    tensors = (given[name] for name in ("weight", "bias", "running_mean", "running_var"))
    both = captured.insert(_norm_factors, *tensors, given.get("eps", given.get("epsilon")), x.dim())
    scale, shift = (captured.insert(operator.getitem, both, index) for index in range(2))
    result.replace_all_uses_with(captured.insert(scale_and_shift, node.args[0], scale, shift, x.dtype))


def _norm_factors(weight: Any, bias: Any, mean: Any, variance: Any, epsilon: float, axes: int) -> Any:
    dtype = torch.promote_types(mean.dtype, torch.float32)
    scale = (variance.to(dtype) + epsilon).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    return tuple(each.reshape(-1, *[1] * (axes - 2)) for each in (scale, shift))


def _takes_large_patches(given: dict[str, Any]) -> bool:
    window = list(value(given["weight"]).shape[2:])
    is_plain = given["groups"] == 1 and not any([*given["padding"], given["transposed"]])
    is_disjoint = len(window) == 2 and window == given["stride"] and set(given["dilation"]) == {1}
    return is_plain and is_disjoint and min(window) >= LARGE_PATCH


def _patches(captured: Captured, node: Node) -> Node:
    """A convolution is then a dense layer on the patches."""
    x, weight, bias = node.args[:3]
    (batch, outputs, down, across), (_, inputs, rows, columns) = value(node).shape, value(weight).shape
    if value(x).shape[2:] != (down * rows, across * columns):
        return node
    x = captured.reshaped(_permuted(captured, x, 0, 2, 3, 1), (batch, down, rows, across, columns * inputs))
    x = captured.reshaped(_permuted(captured, x, 0, 1, 3, 2, 4), (batch * down * across, -1))
    weight = captured.reshaped(_permuted(captured, weight, 2, 3, 1, 0), (-1, outputs))
    product = (aten.addmm.default, bias) if bias else (aten.mm.default,)
    y = captured.reshaped(captured.insert(*product, x, weight), (batch, down, across, outputs))
    return _permuted(captured, y, 0, 3, 1, 2)


def _permuted(captured: Captured, node: Node, *order: int) -> Node:
    return captured.insert(aten.permute.default, node, list(order))
