"""Makes one node of each layer and its neighbours: scales and shifts, a residual, an activation, pooling."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from kernellab.export.libraries import dtype_name
from kernellab.pytorch.graph.activation import Activation
from kernellab.pytorch.graph.capture import Captured, aten, name_of, value
from kernellab.pytorch.graph.concatenation import join
from kernellab.pytorch.graph.layers import Layer
from kernellab.pytorch.graph.matching import Match, match
from kernellab.pytorch.graph.prologue import Prologue
from kernellab.pytorch.graph.rewrites import rewrite, scale_and_shift, widened
from kernellab.pytorch.settings import precision_of
from variants import Problem, UserError
from variants.cards import Architecture
from variants.model.operations import OPERATIONS

RESHAPES = ("reshape", "squeeze", "unsqueeze")
PERMUTATIONS = ("permute", "transpose", "t")
MOST_SCALED_OUTPUTS = 1024  # channels; with more, a pass of its own costs less than a prologue
FEWEST_POOLED_OUTPUTS = 2**21  # a smaller layer may need split-K, which the pooling kernel lacks
HALVING = {"K_H": 2, "K_W": 2, "STRIDE_H": 2, "STRIDE_W": 2, "PAD_H": 0, "PAD_W": 0}


def fuse(captured: Captured, layout: str, arch: Architecture, name: Callable[[Node], str]) -> list[Layer]:
    """Returns the layers in the graph's order. Each node has its own in `meta["layer"]`."""
    rewrite(captured)
    for node in list(captured.graph.nodes):
        if node.users and (found := match(captured, node)):
            with suppress(UserError):  # a size or dtype that the operation lacks
                label = (found.weights and name(found.weights[0])) or node.name
                _Fusion(captured, found, arch).apply(layout, label)
    captured.graph.eliminate_dead_code()
    join(captured, arch)
    return [node.meta["layer"] for node in captured.graph.nodes if "layer" in node.meta]


class _Fusion:
    """Follows a layer's output, through views too, for as long as no other node needs what lies between."""

    def __init__(self, captured: Captured, found: Match, arch: Architecture) -> None:
        self._captured, self._match, self._arch = captured, found, arch
        self._weights, self._residual, self._activation = found.weights, None, Activation()
        self._end = found.y
        self._views: list[Node] = []  # between the layer and `_end`
        while found.weights and self._absorb_next():
            pass

    def apply(self, layout: str, name: str) -> None:
        captured, found, plain = self._captured, self._match, self._layer(layout, name)
        with captured.graph.inserting_before(found.y):
            layer, inputs = self._with_prologue(plain)
        y_shapes = found.y_shape, value(found.y).shape
        if pooled := self._with_pooling(layer):
            layer, self._end = pooled
            y_shapes = (value(self._end).shape,) * 2
        with captured.graph.inserting_before(self._end):
            inputs["x"] = captured.reshaped(inputs["x"], found.x_shape)
            if self._residual:
                inputs["residual"] = self._residual
            y = captured.graph.call_function(Layer.by_pytorch, (inputs, self._weights))
            y.meta |= {"val": value(found.y).new_empty(y_shapes[0]), "layer": layer}
            captured.live.add(y)
            y = captured.reshaped(y, y_shapes[1])
            for view in self._views:
                y = captured.insert(view.target, y, *view.args[1:])
        self._end.replace_all_uses_with(y)
        self._erase(self._end)

    def _layer(self, layout: str, name: str) -> Layer:
        found, dtype = self._match, value(self._match.y).dtype
        sizes = found.sizes | self._activation.flags
        if self._weights:
            sizes |= {"BIAS": int(bool(self._weights[1])), "RESIDUAL": int(bool(self._residual))}
        precision = precision_of(found.op, dtype, self._arch)
        layout = "nchw" if found.op == "gemm" else layout
        problem = Problem.of(found.op, sizes, precision, "", dtype_name(dtype), layout)
        return Layer(problem, found.function, self._activation, name=name)

    def _with_prologue(self, layer: Layer) -> tuple[Layer, dict[str, Node]]:
        """Returns the layer and its inputs. Each tile of output channels repeats the prologue."""
        shape, x = layer.problem.shape, self._match.x
        is_pointwise = _is_square(layer) and (shape["K"], shape["STRIDE"], shape["PAD"]) == (1, 1, 0)
        if (
            is_pointwise
            and shape["M"] <= MOST_SCALED_OUTPUTS
            and (found := Prologue.before(self._captured, x))
        ):
            scaled = replace(_as_operation(layer, "scaled_conv", found.flags), prologue=found.activation)
            if scaled.has_tensor_core_kernel(self._arch):
                return scaled, found.inputs
        return layer, {"x": x}

    def _with_pooling(self, layer: Layer) -> tuple[Layer, Node] | None:
        """Returns the layer with the 2×2 max-pooling that alone follows it, and its new end."""
        shape, (user, *others) = layer.problem.shape, self._end.users
        is_simple = _is_square(layer) and shape["ACTIVATION"] <= 1 and not (self._residual or self._views)
        if others or not is_simple or value(self._end).numel() < FEWEST_POOLED_OUTPUTS:
            return None
        found = match(self._captured, user) if name_of(user) == "max_pool2d_with_indices" else None
        if not found or not HALVING.items() <= found.sizes.items():
            return None
        function = partial(_pooled, layer.function)
        pooled = replace(_as_operation(layer, "conv_pool", {"POOL": 2}), function=function)
        return (pooled, found.y) if pooled.has_tensor_core_kernel(self._arch) else None

    def _erase(self, node: Node) -> None:
        """Removes what the layer has absorbed, so that its input and residual show their true users."""
        if node.op == "call_function" and not node.users and node in self._captured.live:
            inputs = node.all_input_nodes
            self._captured.live.remove(node)
            self._captured.graph.erase_node(node)
            for each in inputs:
                self._erase(each)

    def _absorb_next(self) -> bool:
        last, views = self._end, list(self._views)
        while len(last.users) == 1 and name_of(user := next(iter(last.users))) in RESHAPES + PERMUTATIONS:
            views.append(last := user)
        user, *others = last.users
        if not others and not self._residual and user.op == "call_function":
            with self._captured.graph.inserting_before(user):
                if self._fold(last, user, views) or self._add_residual(last, user, views):
                    self._end, self._views = user, views
                    return True
        self._activation, chain = Activation.after(last)
        if chain:
            self._end, self._views = chain[-1], views
        return False

    def _fold(self, y: Node, user: Node, views: list[Node]) -> bool:
        """Takes into the weights a scale or a shift for each channel, such as BatchNorm's."""
        if user.target is scale_and_shift:
            scale, shift = user.args[1:3]
        elif other := _other_operand(y, user, "mul"):
            scale, shift = other, None
        elif other := _other_operand(y, user, "add"):
            scale, shift = None, other
        else:
            return False
        axis, shape = _channel_axis(views), value(y).shape
        for factor in filter(None, (scale, shift)):
            sizes = (*[1] * (len(shape) - value(factor).dim()), *value(factor).shape)
            if factor in self._captured.live or any(n > 1 and at != axis for at, n in enumerate(sizes)):
                return False
        both = self._captured.insert(_folded, *self._weights, scale, shift, int(self._match.op != "conv"))
        w, bias = (self._captured.insert(operator.getitem, both, index) for index in range(2))
        self._weights = [w, None if value(bias) is None else bias]
        return True

    def _add_residual(self, y: Node, user: Node, views: list[Node]) -> bool:
        other = _other_operand(y, user, "add")
        if not other or (value(other).shape, value(other).dtype) != (value(y).shape, value(y).dtype):
            return False
        for view in reversed(views):  # back to the layer's own order
            if name_of(view) in RESHAPES:
                other = self._captured.reshaped(other, value(view.args[0]).shape)
            else:
                order = _order(view)
                other = self._captured.insert(
                    aten.permute.default, other, sorted(order, key=order.__getitem__)
                )
        self._residual = self._captured.reshaped(other, self._match.y_shape)
        return True


def _is_square(layer: Layer) -> bool:
    """Whether it is a convolution with no groups or dilation, whose rows and columns are treated alike."""
    shape = layer.problem.shape
    is_alike = layer.problem.operation.name == "conv" and {"K", "STRIDE", "PAD", "DILATION"} <= shape.keys()
    return is_alike and shape["GROUPS"] == shape["DILATION"] == 1


def _as_operation(layer: Layer, op: str, more: dict[str, int]) -> Layer:
    problem, names = layer.problem, ("B", *OPERATIONS[op].sizes, *OPERATIONS[op].options)
    sizes = {name: size for name, size in problem.shape.items() if name in names} | more
    return replace(
        layer, problem=Problem.of(op, sizes, problem.precision.name, "", problem.dtype, problem.layout)
    )


def _pooled(function: Callable[..., Any], *tensors: Any) -> Any:
    return torch.max_pool2d(function(*tensors), 2)


def _other_operand(y: Node, user: Node, name: str) -> Node | None:
    """Returns the tensor that `user` combines y with, if its result has the shape and dtype of y."""
    if name_of(user) != name or len(user.all_input_nodes) != 2 or user.kwargs.get("alpha", 1) != 1:
        return None
    if (value(user).shape, value(user).dtype) != (value(y).shape, value(y).dtype):
        return None
    return next(each for each in user.all_input_nodes if each is not y)


def _order(view: Node) -> list[int]:
    """Returns the axes of a permutation's input, in the order in which its output has them."""
    axes = value(view).dim()
    if name_of(view) == "permute":
        return [axis % axes for axis in view.args[1]]
    first, second = (axis % axes for axis in view.args[1:] or (0, -1))
    return [{first: second, second: first}.get(axis, axis) for axis in range(axes)]


def _channel_axis(views: list[Node]) -> int | None:
    """Returns where the output channels are after these views, or None if they are mixed with an axis."""
    axis: int | None = 1
    for view in views:
        if axis is None:
            break
        if name_of(view) in PERMUTATIONS:
            axis = _order(view).index(axis)
            continue
        before, after = value(view.args[0]).shape, value(view).shape
        place = (math.prod(before[:axis]), before[axis])
        axis = next((at for at, size in enumerate(after) if (math.prod(after[:at]), size) == place), None)
    return axis


def _folded(w: Any, bias: Any, scale: Any, shift: Any, axis: int) -> tuple[Any, Any]:
    """The output channels are on that axis of w."""
    if scale is not None:
        w = widened(w) * scale.reshape(-1, *[1] * (w.dim() - 1 - axis))
        bias = None if bias is None else widened(bias) * scale.reshape(-1)
    if shift is not None:
        shift = shift.reshape(-1).expand(w.shape[axis])
        bias = shift if bias is None else widened(bias) + shift
    return w, bias
