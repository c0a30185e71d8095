"""Holds a whole optimized model to the original."""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from kernellab.pytorch.capture import Unsupported

WHOLE_MODEL = 3  # times the tolerance of one layer, or the original's own error
MOST_ERROR = 0.5  # beyond this, a comparison shows nothing


def check_outputs(model: Any, fast: Any, args: Any, keywords: Any, tolerance: float) -> float:
    """On the example, and on its elements in reverse order. Returns the larger relative difference."""
    largest = 0.0
    for change in (torch.clone, lambda x: x.flip(list(range(x.dim()))) if x.is_floating_point() else x):
        given = tree_map_only(torch.Tensor, change, (args, keywords))
        got, expected = _called(fast, given), _called(model, given)
        largest = max(largest, difference := distance(got, expected))
        if difference > WHOLE_MODEL * tolerance and not _is_as_accurate(model, given, got, expected):
            advice = ". Call model.eval()" * model.training
            raise Unsupported(f"our outputs differ from its own by {difference:.1e}{advice}")
    return largest


def _is_as_accurate(model: Any, given: Any, got: Sequence[Any], expected: Sequence[Any]) -> bool:
    """A deep model magnifies rounding errors, its own too. Both sides are then held to float64."""
    with suppress(RuntimeError, TypeError):  # the model cannot be copied, or insists on its dtype
        wide = tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, given)
        exact = _called(copy.deepcopy(model).double(), wide)
        return distance(got, exact) <= WHOLE_MODEL * distance(expected, exact) < MOST_ERROR
    return False


def _called(model: Any, given: Any) -> list[Any]:
    return list(tree_leaves(model(*given[0], **given[1])))


def distance(got: Sequence[Any], expected: Sequence[Any]) -> float:
    """Of the worst output. Infinities and NaNs must be in the same places."""
    worst = 0.0
    for ours, theirs in zip(got, expected, strict=True):
        if isinstance(theirs, torch.Tensor):
            ours, theirs = (y.to(torch.promote_types(y.dtype, torch.float64)) for y in (ours, theirs))
            is_same = (ours == theirs) | (ours.isnan() & theirs.isnan())
            if error := float(torch.where(is_same, 0, ours - theirs).norm()):
                size = float(theirs.nan_to_num(0, 0, 0).norm())
                worst = max(worst, error / size if size and not math.isnan(error) else math.inf)
    return worst
