"""Tensors: as an operation declares them, and with the sizes of one problem."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from variants.errors import UserError, suggestion
from variants.expression import evaluate, parsed
from variants.model.precision import DTYPES, INTEGERS, numpy_type

Shape = Mapping[str, int]
Array = np.ndarray[Any, np.dtype[Any]]
Draw = Callable[[np.random.Generator, tuple[int, ...]], Array]
Role = Literal["input", "weight", "output"]
Number = int | float | str  # a string is an expression of the operation's sizes

# What an output holds at first, by item size. As floats these are NaNs that no arithmetic makes, so an
# element that was never written can be told from one that was added to.
POISON = {1: 0xA5, 2: 0x7FA5, 4: 0x7FA5A5A5, 8: 0x7FF4A5A5_7FA5A5A5}


@dataclass(frozen=True)
class SizedTensor:
    """A named array of a problem. Weights may be prepared ahead; work on an input is always timed."""

    name: str
    role: Role
    axes: Mapping[str, int]  # what each axis counts, and its length, in the order of memory
    scale: float = 1.0  # the standard deviation of test data, chosen so that outputs are near 1
    dtype: type[np.generic] | None = None  # where it is not the problem's
    draw: Draw | None = None  # makes the test data, where signed random numbers will not do
    bounds: tuple[float, float] | None = None  # the range that `draw` covers, if it is one
    has_values: bool = False  # whether the operation says which values it takes
    is_updated: bool = False  # an output that is an input too

    @property
    def is_integer(self) -> bool:
        return np.dtype(self.dtype).kind in "iu"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.axes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Tensor:
    """An array of an operation: `Tensor("B", "N")`, or with words for messages, `Tensor(image="B", ...)`.

    Without a `dtype` it has the problem's, which is float32 by default. Test data comes from `values`,
    a range `(low, high)` or a function of a generator and a shape; otherwise it is centred on 0, with
    the standard deviation `scale`. Where `only_if` is false the tensor does not exist.
    """

    def __init__(
        self,
        *sizes: Any,
        dtype: Any = None,
        values: tuple[Number, Number] | Draw | None = None,
        scale: Number = 1,
        only_if: Number = 1,
        **axes: Number,
    ) -> None:
        dtype = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype
        if len(sizes) == 1 and isinstance(sizes[0], tuple | list):
            sizes = tuple(sizes[0])
        if dtype not in (None, *DTYPES, *INTEGERS):
            raise UserError(f"A tensor cannot be {dtype}. {suggestion(str(dtype), [*DTYPES, *INTEGERS])}")
        nouns = {1: ["element"], 2: ["row", "column"]}.get(len(sizes))
        self.axes: dict[str, Number] = dict(
            zip(nouns or [f"axis-{i} position" for i in range(len(sizes))], sizes, strict=True)
        )
        self.axes |= {noun.replace("_", " "): size for noun, size in axes.items()}
        self.axes = self.axes or {"element": 1}
        self.dtype, self.scale, self.only_if = dtype, scale, only_if
        self.values = _UsualIntegers((0, 100)) if values is None and dtype in INTEGERS else values

    def sized(self, name: str, role: Role, shape: Shape) -> SizedTensor:
        draw, bounds = self.values, None
        if isinstance(draw, tuple | list):
            low, high = (evaluate(end, shape) for end in draw)
            self._require_range(name, low, high)
            draw, bounds = partial(_between, low, high, self.dtype in INTEGERS), (low, high)
        axes = {noun: parsed(str(size)).whole_number(shape) for noun, size in self.axes.items()}
        dtype = numpy_type(self.dtype) if self.dtype else None
        has_values = self.values is not None and not isinstance(self.values, _UsualIntegers)
        return SizedTensor(name, role, axes, evaluate(self.scale, shape), dtype, draw, bounds, has_values)

    def _require_range(self, name: str, low: float, high: float) -> None:
        if self.dtype in INTEGERS:
            limits = np.iinfo(self.dtype)
            is_sound = limits.min <= low < high <= limits.max + 1
        else:
            is_sound = low <= high and math.isfinite(high - low)
        if not is_sound:
            raise UserError(
                f"{name} has values=({low}, {high}), which is no range of {self.dtype or 'floats'}."
            )


class _UsualIntegers(tuple[int, int]):
    """The range of an integer tensor whose operation names none."""


def _between(
    low: Any, high: Any, whole: bool, generator: np.random.Generator, size: tuple[int, ...]
) -> Array:
    """Draws values from `low` up to, but not including, `high`."""
    return generator.integers(low, high, size) if whole else generator.uniform(low, high, size)
