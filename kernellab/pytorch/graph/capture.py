"""A model as a graph of ATen operations that change nothing in place."""

import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from kernellab.pytorch.settings import Unsupported, first_line

aten = torch.ops.aten
IDENTITIES = ("clone", "alias", "detach")
IN_EVAL_MODE = "If it is in training mode, call model.eval()"


class Captured:
    """`weights` are the positions of tensors that seldom change. A node is live if the others reach it."""

    def __init__(
        self, function: Callable[..., Any], tensors: Sequence[Any], weights: Collection[int]
    ) -> None:
        self.module = traced(torch.func.functionalize(function), tensors)
        self.graph = self.module.graph
        self.placeholders = list(self.graph.find_nodes(op="placeholder"))
        self._fake_mode = detect_fake_mode(list(map(value, self.placeholders)))
        self.live = {node for index, node in enumerate(self.placeholders) if index not in weights}
        # Pooling to one pixel restates the strides in place, where functionalization does not reach.
        for node in self.graph.find_nodes(op="call_function", target=aten.as_strided_.default):
            if _is_identity(node):
                node.target = aten.as_strided.default
        for node in list(self.graph.nodes):
            _refuse_what_cannot_be_replayed(node)
        self.graph.eliminate_dead_code()
        for node in list(self.graph.nodes):
            if self.live.intersection(node.all_input_nodes):
                self.live.add(node)
                self._free_its_layout(node)

    def insert(self, function: Callable[..., Any], *args: Any) -> Node:
        """Adds a call at the graph's present insertion point."""
        node = self.graph.call_function(function, args)
        with self._fake_mode:
            node.meta["val"] = function(*map_arg(args, value))
        if self.live.intersection(node.all_input_nodes):
            self.live.add(node)
        return node

    def reshaped(self, node: Node, shape: Sequence[int]) -> Node:
        is_so_already = value(node).shape == tuple(shape)
        return node if is_so_already else self.insert(aten.reshape.default, node, list(shape))

    def _free_its_layout(self, node: Node) -> None:
        """The layout is ours to choose, so no node may depend on the strides that it was traced with."""
        if node.target in (aten.view.default, aten._unsafe_view.default):
            node.target = aten.reshape.default
        elif name_of(node) in IDENTITIES or (node.target is aten.as_strided.default and _is_identity(node)):
            node.replace_all_uses_with(node.args[0])
            self.graph.erase_node(node)
        elif name_of(node).startswith("as_strided"):
            raise Unsupported("it calls as_strided, which depends on how a tensor is laid out")


def traced(function: Callable[..., Any], tensors: Sequence[Any]) -> Any:
    """Runs the function on tensors that have no data. Those that it finds by itself become constants."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # Detached, since one tensor that is passed twice would be taken for one input.
            trace = make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True)
            return trace(*(x.detach() for x in tensors))
    except Unsupported:
        raise
    except Exception as error:  # tracing runs the model's own code, which may raise anything
        raise Unsupported(f"PyTorch cannot capture it ({first_line(error)})") from None


def _refuse_what_cannot_be_replayed(node: Node) -> None:
    values = tree_leaves(node.meta.get("val"))
    sizes = [size for each in values for size in getattr(each, "shape", [each])]
    if isinstance(node.target, torch._ops.HigherOrderOperator) or any(
        isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool) for size in sizes
    ):
        raise Unsupported("its sizes or branches depend on the values of its tensors")
    if not isinstance(node.target, torch._ops.OpOverload):
        return
    given = arguments(node)
    if name_of(node) == "_linalg_check_errors":
        raise Unsupported("it waits for the card, to raise an error if a matrix is singular")
    if node.target._schema.is_mutable or (given.get("training") and given.get("running_mean")):
        raise Unsupported(f"it changes its buffers or inputs in place. {IN_EVAL_MODE}")
    if torch.Tag.nondeterministic_seeded in node.target.tags and given.get("dropout_p", 1):
        raise Unsupported(f"it draws random numbers. {IN_EVAL_MODE}")


def _is_identity(node: Node) -> bool:
    x, y = value(node.args[0]), value(node)
    has_same_steps = all(n == 1 or a == b for n, a, b in zip(x.shape, x.stride(), y.stride(), strict=False))
    return has_same_steps and (x.shape, x.storage_offset()) == (y.shape, y.storage_offset())


def arguments(node: Node) -> dict[str, Any]:
    """Returns an ATen node's arguments by name, with the defaults filled in."""
    declared = node.target._schema.arguments
    given: dict[str, Any] = {a.name: a.default_value for a in declared} | node.kwargs
    given |= {a.name: each for a, each in zip(declared, node.args, strict=False)}
    return given | {a.name: [given[a.name]] for a in declared if a.N and isinstance(given[a.name], int)}


def name_of(node: Node) -> str:
    """Returns an ATen operator's name without its overload, and nothing for any other node."""
    is_aten = isinstance(node.target, torch._ops.OpOverload) and node.target.namespace == "aten"
    return str(node.target).split(".")[1] if is_aten else ""


def value(node: Any) -> Any:
    """Returns a tensor with the node's shape and dtype, but no data."""
    return node.meta["val"]
