"""Gives each concatenation of channels one tensor, which layers write their parts of straight away."""

from dataclasses import dataclass, replace
from itertools import accumulate

from torch.fx import Node

from experiments.winners import applicable_variants
from kernellab.pytorch.graph.capture import Captured, arguments, aten, value
from kernellab.pytorch.graph.layers import Layer
from variants.cards import Architecture

ALIGNED_CHANNELS = 8  # a part must start where a kernel's widest store can


@dataclass(frozen=True)
class Span:
    """Some neighbouring pieces of a concatenation. A node that has one is a view of `whole`'s tensor."""

    whole: Node
    all_pieces: tuple[Node, ...]
    first: int
    count: int = 1

    @property
    def pieces(self) -> tuple[Node, ...]:
        return self.all_pieces[self.first : self.first + self.count]

    @property
    def channels(self) -> range:
        starts = [0, *accumulate(value(piece).shape[1] for piece in self.all_pieces)]
        return range(starts[self.first], starts[self.first + self.count])

    @property
    def gap(self) -> int:
        return int(value(self.whole).shape[1]) - len(self.channels)


def join(captured: Captured, arch: Architecture) -> None:
    """Sets `meta["span"]` of concatenations and of the layers that write into them.

    A growing one, as in a dense block, is a view of the last and longest.
    """
    homes: dict[Node, Span] = {}
    for node in filter(_joins_channels, reversed(captured.graph.nodes)):
        pieces = tuple(_pieces(node))
        if (home := homes.get(pieces[0])) and (span := replace(home, count=len(pieces))).pieces == pieces:
            node.meta["span"] = span
            continue
        new = {piece: Span(node, pieces, at) for at, piece in enumerate(pieces) if piece not in homes}
        placed = [piece for piece, span in new.items() if _take_gap(piece, "GAP", span, arch)]
        for piece in placed:
            piece.meta["span"] = new[piece]
        if placed:
            homes |= new
            node.meta["span"] = Span(node, pieces, 0, len(pieces))
    for node in (node for node in captured.graph.nodes if "layer" in node.meta):
        if (read := node.args[0]["x"].meta.get("span")) and read.first == 0:
            _take_gap(node, "X_GAP", read, arch)


def _take_gap(node: Node, option: str, span: Span, arch: Architecture) -> bool:
    """Lets a layer step over the concatenation's other channels, if it keeps its fast kernels."""
    layer: Layer | None = node.meta.get("layer")
    if not layer or option not in layer.problem.shape or span.channels.start % ALIGNED_CHANNELS:
        return False
    wider = replace(layer, problem=layer.problem.reshaped({**layer.problem.shape, option: span.gap}))
    is_as_fast = wider.has_tensor_core_kernel(arch) == layer.has_tensor_core_kernel(arch)
    if layer.problem.layout != "nhwc" or not is_as_fast or not applicable_variants(wider.problem, arch):
        return False
    node.meta["layer"] = wider
    return True


def _joins_channels(node: Node) -> bool:
    if node.target is not aten.cat.default:
        return False
    forms = {(value(each).dim(), value(each).dtype) for each in node.args[0]}
    return forms == {(4, value(node).dtype)} and arguments(node)["dim"] % 4 == 1


def _pieces(node: Node) -> list[Node]:
    return [piece for each in node.args[0] for piece in _pieces(each)] if _joins_channels(node) else [node]
