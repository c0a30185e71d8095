"""A graph of Dynamo's, whose guards watch the Python side, while we follow its weights by their contents."""

import re
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import torch

from kernellab.pytorch.build import build, building, place_of
from kernellab.pytorch.graph.capture import Captured
from kernellab.pytorch.graph.flat import Flat
from kernellab.pytorch.recurring import MOST_SHAPES
from kernellab.pytorch.replay import Plan, Replay
from kernellab.pytorch.settings import Options, Unsupported, allows_tf32, first_line
from tuner import Record

PATH_NOISE = re.compile(r"^\w\['\w+'\]|\._modules|['\]]")


@dataclass
class _Shape:
    """What serves inputs of one shape: a plan, or the reason why there is none."""

    plan: Plan | None = None
    reason: str = ""
    result: Any = None
    replays: dict[tuple[int, ...], tuple[Replay | None, object]] = field(default_factory=dict)


class CompiledGraph:
    """Dynamo passes the weights with each call, and models of one class share a graph."""

    def __init__(self, graph: Any, example: Sequence[Any], options: Options) -> None:
        self.graph, self._options = graph, options
        self._is_tensor = [isinstance(x, torch.Tensor) for x in example]
        self._is_weight = [
            isinstance(x, torch.nn.Parameter) or hasattr(x, "_dynamo_static_input_type") for x in example
        ]
        self._inputs = [position for position, is_weight in enumerate(self._is_weight) if not is_weight]
        self.has_inputs = any(self._is_tensor[position] for position in self._inputs)
        self._shapes: dict[object, _Shape] = {}
        self.record: Record | None = None

    @property
    def is_optimized(self) -> bool:
        return any(shape.plan for shape in self._shapes.values())

    def form(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """Returns what a plan depends on that Dynamo's guards may let vary."""
        inputs = (arguments[position] for position in self._inputs)
        return allows_tf32("conv"), *((x.shape, x.stride()) if hasattr(x, "stride") else x for x in inputs)

    def knows(self, arguments: Sequence[Any]) -> bool:
        return self.form(arguments) in self._shapes

    def run(self, arguments: Sequence[Any]) -> Any:
        """Returns the graph's outputs, or None if it is not prepared for these arguments."""
        if not (shape := self._shapes.get(self.form(arguments))):
            return None
        replay, _ = shape.replays.get(self._addresses(arguments), (None, None))
        return replay and shape.result.filled(replay(list(compress(arguments, self._is_tensor))))

    def prepare(self, arguments: Sequence[Any]) -> None:
        """Optimizes a new shape, or takes on weights at new addresses. Raises Unsupported if it cannot."""
        tensors = list(compress(arguments, self._is_tensor))
        if not (shape := self._shapes.get(form := self.form(arguments))):
            if len(self._shapes) == MOST_SHAPES:
                raise Unsupported(f"it has been optimized for {MOST_SHAPES} shapes already")
            shape = self._shapes[form] = _Shape(reason="it was not optimized to the end")
        elif not shape.plan:
            raise Unsupported(shape.reason)
        elif self._addresses(arguments) not in shape.replays:
            # A tensor that is replaced in every call is not worth a graph, so new ones must come twice.
            return self._remember(shape, arguments, None)
        try:
            with building(place_of(tensors, self._options)):
                replay = Replay(shape.plan, tensors) if shape.plan else self._build(shape, arguments, tensors)
        except (Unsupported, torch.OutOfMemoryError) as error:
            shape.plan, shape.reason = None, first_line(error)
            raise Unsupported(shape.reason) from None
        return self._remember(shape, arguments, replay)

    def _build(self, shape: _Shape, arguments: Sequence[Any], tensors: Sequence[Any]) -> Replay:
        flat = Flat(self.graph, arguments, {})
        weights = {at for at, is_weight in enumerate(compress(self._is_weight, self._is_tensor)) if is_weight}
        names = {
            x.data_ptr(): _path_of(node)
            for node, x in zip(self.graph.graph.find_nodes(op="placeholder"), arguments, strict=True)
            if isinstance(x, torch.Tensor)
        }
        captured = Captured(flat, tensors, weights)
        replay, record = build(captured, flat, tensors, names, self._options)
        self.record = self.record or record
        shape.plan, shape.result = replay.plan, flat.result
        return replay

    def _addresses(self, arguments: Sequence[Any]) -> tuple[int, ...]:
        return tuple(map(torch.Tensor.data_ptr, compress(arguments, self._is_weight)))

    def _remember(self, shape: _Shape, arguments: Sequence[Any], replay: Replay | None) -> None:
        """Keeps the replay until one of its weights is freed."""
        addresses, owner = self._addresses(arguments), weakref.ref(shape)

        def forget(_: object) -> None:
            if alive := owner():
                alive.replays.pop(addresses, None)

        weights = compress(arguments, self._is_weight)
        shape.replays[addresses] = replay, [weakref.ref(x.untyped_storage(), forget) for x in weights]


def _path_of(placeholder: Any) -> str:
    """Returns the path within the model of the module that uses a weight, such as "layer1.0.conv1"."""
    stacks = (user.meta.get("nn_module_stack", {}) for user in placeholder.users)
    paths = [path for path, _ in next(stacks, {}).values()]
    return PATH_NOISE.sub("", paths[-1]).replace("[", ".").strip(".") if paths else ""
