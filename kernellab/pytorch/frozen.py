"""An independent copy of a model, whose weights are constants. Nothing is checked but its inputs' form."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from kernellab.pytorch.build import build, building, place_of
from kernellab.pytorch.graph.capture import Captured, traced
from kernellab.pytorch.graph.flat import PLAIN, Flat, Template, split
from kernellab.pytorch.recurring import MOST_SHAPES, Recurring
from kernellab.pytorch.replay import Replay
from kernellab.pytorch.settings import NEEDS_GRADIENTS, Options, Unsupported, first_line, is_capturing
from tuner import Record
from variants import UserError


@dataclass(frozen=True)
class Ready:
    replay: Replay
    result: Template


class Frozen:
    """`model` is a copy that nothing else changes. One that was loaded from a file has none."""

    def __init__(self, model: Any, options: Options) -> None:
        self._model, self._options, self._recurring = model, options, Recurring()
        self.shapes: dict[tuple[Any, ...], Ready] = {}
        self._attempts_left = MOST_SHAPES
        self.record: Record | None = None

    @property
    def is_optimized(self) -> bool:
        return bool(self.shapes)

    def add(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        tensors, form = split(args, keywords)
        with building(place_of([*tensors, *self._model.parameters()], self._options)):
            # Tracing runs the model's code, which may leave tensors with no data in its attributes.
            graph = traced(Flat(scratch := copy_of(self._model), args, keywords), tensors)
            captured, original = Captured(graph, tensors, ()), Flat(copy_of(self._model), args, keywords)
            _refuse_python_state(original, tensors)
            names = {w.data_ptr(): name.rpartition(".")[0] for name, w in scratch.named_parameters()}
            replay, record = build(captured, original, tensors, names, self._options, frozen=True)
        self.record = self.record or record
        self.shapes[form] = Ready(replay, original.result)

    def __call__(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Raises Unsupported if the call is left to the model itself."""
        tensors, form = split(args, keywords)
        if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
            raise Unsupported(NEEDS_GRADIENTS)
        if torch.is_autocast_enabled(tensors[0].device.type if tensors else "cuda"):
            raise Unsupported("autocast is on")
        if form not in self.shapes:
            may_add = self._model is not None and self._attempts_left and not is_capturing()
            if not (may_add and self._recurring.is_due(form)):
                raise Unsupported("the inputs differ in shape, dtype or device from what was optimized")
            self._attempts_left -= 1
            self.add(args, keywords)
        self._recurring.note_served()
        ready = self.shapes[form]
        return ready.result.filled(ready.replay(tensors))


def copy_of(model: Any) -> Any:
    """Returns a deep copy that needs no gradients."""
    attributes = (value for module in model.modules() for value in vars(module).values())
    # deepcopy refuses tensors that were computed from parameters, as the older weight_norm's are.
    computed = {
        id(x): x.detach().clone() for x in attributes if isinstance(x, torch.Tensor) and not x.is_leaf
    }
    try:
        with torch.inference_mode(False):
            return copy.deepcopy(model, computed).requires_grad_(False)
    except (RuntimeError, TypeError) as error:
        raise UserError(f"The model cannot be copied ({first_line(error)}). Leave out frozen=True.") from None


def _refuse_python_state(model: Any, tensors: list[Any]) -> None:
    """A first call may fill a cache, but a second must change nothing."""

    def attributes_after_a_call() -> list[Any]:
        model(*tensors)
        return tree_leaves([vars(module) for module in model.module.modules()])  # type: ignore[no-any-return]

    def are_same(first: Any, second: Any) -> bool:
        if isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor):
            return first is second or torch.equal(first, second)
        return first is second or (isinstance(first, PLAIN) and first == second)

    before, after = attributes_after_a_call(), attributes_after_a_call()
    if len(before) != len(after) or not all(map(are_same, before, after)):
        raise Unsupported("each call changes its attributes, which a frozen model cannot follow")
