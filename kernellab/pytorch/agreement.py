"""Holds a whole optimized graph to the original."""

import copy
import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import torch

from kernellab.pytorch.settings import Unsupported

WHOLE_MODEL = 3  # times the tolerance of one layer, or the original's own error
MOST_ERROR = 0.5  # beyond this, a comparison shows nothing


def check_outputs(
    original: Any,
    fast: Callable[[Any], Any],
    example: Sequence[Any],
    inputs: Collection[int],
    tolerance: float,
) -> float:
    """Compares them on the example and on fresh inputs. Returns the larger relative difference."""
    generator = torch.Generator(example[0].device).manual_seed(0)  # the user's random numbers stay theirs
    fresh = [_redrawn(x, generator) if position in inputs else x for position, x in enumerate(example)]
    largest = 0.0
    for tensors in (example, fresh):
        got, expected = fast(tensors), original(*tensors)
        largest = max(largest, difference := distance(got, expected))
        if difference > WHOLE_MODEL * tolerance and not _is_as_accurate(original, tensors, got, expected):
            raise Unsupported(f"our outputs differ from its own by {difference:.1e}")
    return largest


def _redrawn(x: Any, generator: Any) -> Any:
    """Stays within the example's range, which the model may rely on, unless that is a single value."""
    if not x.is_floating_point() or not (finite := x[x.isfinite()]).numel():
        return x
    low, high = (float(end) for end in finite.aminmax())
    shares = torch.rand(x.shape, generator=generator, dtype=torch.float64, device=x.device)
    return torch.where(x.isfinite(), (low + shares * (high - low or 1)).to(x.dtype), x)


def _is_as_accurate(original: Any, tensors: Any, got: Sequence[Any], expected: Sequence[Any]) -> bool:
    """A deep model magnifies rounding errors, its own too. Both sides are then held to float64."""
    with suppress(RuntimeError, TypeError):  # the model cannot be copied, or insists on its dtype
        exact = copy.deepcopy(original).double()(
            *(x.double() if x.is_floating_point() else x for x in tensors)
        )
        return distance(got, exact) <= WHOLE_MODEL * distance(expected, exact) < MOST_ERROR
    return False


def distance(got: Sequence[Any], expected: Sequence[Any]) -> float:
    """Returns the worst output's relative error. Infinities and NaNs must be in the same places."""
    worst = 0.0
    for pair in zip(got, expected, strict=True):
        ours, theirs = (y.to(torch.promote_types(y.dtype, torch.float64)) for y in pair)
        is_same = (ours == theirs) | (ours.isnan() & theirs.isnan())
        if error := float(torch.where(is_same, 0, ours - theirs).norm()):
            size = float(theirs.nan_to_num(0, 0, 0).norm())
            worst = max(worst, error / size if size and not math.isnan(error) else math.inf)
    return worst
