"""Splits a fused graph in two: what depends only on the weights, and what runs in every call."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.fx.node import map_arg
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._pytree import tree_map_only

from kernellab.pytorch.graph.capture import Captured, aten, value
from kernellab.pytorch.graph.concatenation import Span
from kernellab.pytorch.graph.layers import MEMORY_FORMATS, Layer
from kernellab.pytorch.graph.rewrites import scale_and_shift
from tuner.compile import Binary


@dataclass
class Parts:
    """A slot holds what is made of weights: a kernel with its packed ones, or a tensor that `forward` reads.

    Positions count the tensors of a call, weights included.
    """

    slots: list[Binary | None] = field(default_factory=list)  # None for a tensor
    constants: dict[int, tuple[Any, ...]] = field(default_factory=dict)  # what some are loaded with, once
    refresh: Any = None  # loads the others, given the slots and the weights at `followed`
    followed: list[int] = field(default_factory=list)
    forward: Any = None  # takes the tensors at `read`, and then those in slots
    read: list[int] = field(default_factory=list)


def partition(captured: Captured, binaries: Mapping[Layer, Binary]) -> Parts:
    """Layers that have no binary go back to PyTorch."""
    return _Partition(captured, binaries).parts


class _Partition:
    def __init__(self, captured: Captured, binaries: Mapping[Layer, Binary]) -> None:
        self._captured, self._binaries, self.parts = captured, binaries, Parts()
        self._forward, self._refresh, self._root = Graph(), Graph(), torch.nn.Module()
        self._tracer, self._slots = GraphAppendingTracer(self._forward), self._refresh.placeholder("slots")
        self._in_forward: dict[Node, Node] = {}
        self._in_refresh: dict[Node, Node] = {}
        self._constants: dict[Node, Any] = {}
        self._tensors: dict[Node, Proxy] = {}  # of concatenations
        self._written: set[Span] = set()
        for graph, copies in ((self._forward, self._in_forward), (self._refresh, self._in_refresh)):
            copies |= {node: graph.placeholder(node.name) for node in captured.placeholders}
        self._first_step = self._forward.output(())  # marks the end of the placeholders
        *steps, output = captured.graph.nodes
        for node in steps:
            if node in captured.live and node.op != "placeholder":
                self._in_forward[node] = self._lowered(node)
        self._forward.output(tuple(map(self._needed, output.args[0])))
        self._forward.erase_node(self._first_step)
        self._refresh.output(None)
        self.parts.read = self._used(self._forward, self._in_forward)
        self.parts.followed = self._used(self._refresh, self._in_refresh)
        self.parts.forward = GraphModule(torch.nn.Module(), self._forward)
        self.parts.refresh = GraphModule(self._root, self._refresh) if self.parts.followed else None

    def _lowered(self, node: Node) -> Node:
        if node.target is scale_and_shift:
            return scale_and_shift(*map_arg(node.args, self._proxy)).node
        if layer := node.meta.get("layer"):
            return self._layer(layer, node)
        if span := node.meta.get("span"):
            return self._concatenation(span)
        return self._forward.node_copy(node, self._needed)

    def _layer(self, layer: Layer, node: Node) -> Node:
        given, weights = node.args
        inputs = {name: self._proxy(each) for name, each in given.items()}
        if layer.problem.shape.get("X_GAP"):
            self._concatenation(read := given["x"].meta["span"])
            inputs["x"] = self._view(read.whole)
        if not (binary := self._binaries.get(layer)):
            return layer.by_pytorch(
                inputs, [w and self._proxy(self._for_pytorch(w, node)) for w in weights]
            ).node
        if not (span := node.meta.get("span")):
            return layer.by_kernel(self._slot(binary, *weights), inputs).node
        layer.by_kernel_into(
            self._joined(span.whole), span.channels.start, self._slot(binary, *weights), inputs
        )
        self._written.add(span)
        return self._view(span.whole, span.channels).node

    def _concatenation(self, span: Span) -> Node:
        """Copies the pieces that no kernel has written in place."""
        for at, piece in enumerate(span.pieces, span.first):
            if (part := replace(span, first=at, count=1)) not in self._written:
                aten.copy_.default(self._view(span.whole, part.channels), self._proxy(piece))
                self._written.add(part)
        return self._view(span.whole, span.channels).node

    def _joined(self, whole: Node) -> Proxy:
        """Returns a concatenation's tensor, which has its channels last."""
        if whole not in self._tensors:
            y = value(whole)
            form = {"dtype": y.dtype, "device": y.device}
            empty = self._forward.call_function(
                aten.empty.memory_format, (list(y.movedim(1, 3).shape),), form
            )
            self._tensors[whole] = Proxy(empty, self._tracer)
        return self._tensors[whole]

    def _view(self, whole: Node, channels: range | None = None) -> Proxy:
        view = aten.permute.default(self._joined(whole), [0, 3, 1, 2])
        return view if channels is None else aten.slice.Tensor(view, 1, channels.start, channels.stop)

    def _proxy(self, node: Node) -> Proxy:
        return Proxy(self._needed(node), self._tracer)

    def _for_pytorch(self, weight: Node, node: Node) -> Node:
        dtype, is_filter = value(node).dtype, value(weight).dim() == 4
        if value(weight).dtype == dtype and not is_filter:
            return weight
        form = MEMORY_FORMATS[node.meta["layer"].problem.layout] if is_filter else torch.preserve_format
        with self._captured.graph.inserting_before(node):
            return self._captured.insert(_converted, weight, dtype, form)

    def _needed(self, node: Node) -> Node:
        """Returns a value's node in `forward`. That reads a weight, or a view of one, where it lies."""
        if node not in self._in_forward:
            if _is_view_of_a_weight(node):
                self._in_forward[node] = self._forward.node_copy(node, self._needed)
            else:
                with self._forward.inserting_before(self._first_step):
                    self._in_forward[node] = self._forward.placeholder(f"slot_{self._slot(None, node)}")
        return self._in_forward[node]

    def _slot(self, binary: Binary | None, *values: Node | None) -> int:
        index = len(self.parts.slots)
        self.parts.slots.append(binary)
        if all(map(self._is_constant, filter(None, values))):
            constants = map_arg(values, self._constants.__getitem__)
            self.parts.constants[index] = tree_map_only(
                torch.Tensor, lambda x: x.to("cpu", copy=True), constants
            )
        else:
            self._refresh.call_function(_load, (self._slots, index, *map_arg(values, self._derived)))
        return index

    def _is_constant(self, node: Node) -> bool:
        """Works its value out, if it is."""
        if node.op == "get_attr":
            self._constants[node] = attrgetter(node.target)(self._captured.module).detach()
        is_new = node not in self._constants and node not in self._in_refresh
        if is_new and all(map(self._is_constant, node.all_input_nodes)):
            args, keywords = map_arg((node.args, node.kwargs), self._constants.__getitem__)
            self._constants[node] = node.target(*args, **keywords)
        return node in self._constants

    def _derived(self, node: Node) -> Node:
        """Returns a value's node in `refresh`."""
        if node not in self._in_refresh:
            if self._is_constant(node):
                setattr(self._root, node.name, self._constants[node])
                self._in_refresh[node] = self._refresh.get_attr(node.name)
            else:
                self._in_refresh[node] = self._refresh.node_copy(node, self._derived)
        return self._in_refresh[node]

    def _used(self, graph: Graph, copies: Mapping[Node, Node]) -> list[int]:
        """Removes the placeholders that the graph does not use, and returns the positions of the others."""
        placeholders = [copies[node] for node in self._captured.placeholders]
        for node in placeholders:
            if not node.users:
                graph.erase_node(node)
        return [position for position, node in enumerate(placeholders) if node.users]


def _is_view_of_a_weight(node: Node) -> bool:
    return node.op == "placeholder" or (
        getattr(node.target, "is_view", False) and _is_view_of_a_weight(node.args[0])
    )


def _converted(weight: Any, dtype: Any, memory_format: Any) -> Any:
    return weight.to(dtype, memory_format=memory_format, copy=True)


def _load(slots: Any, index: int, *values: Any) -> None:
    slots[index].load(*values)
