"""What every operation provides: shapes, tensors, a float64 reference, and FLOP and byte counts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import getfile
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

Shape = Mapping[str, int]
Array = np.ndarray[Any, np.dtype[Any]]
Draw = Callable[[np.random.Generator, tuple[int, ...]], Array]


@dataclass(frozen=True)
class Tensor:
    """A named array of a problem. Weights may be prepared ahead; work on an input is always timed."""

    name: str
    role: Literal["input", "weight", "output"]
    axes: Mapping[str, int]  # what each axis counts, and its length
    scale: float = 1.0  # the standard deviation of test data, chosen so that outputs are near 1
    dtype: type[np.generic] | None = None  # where it is not the problem's precision
    draw: Draw | None = None  # makes the test data, where signed random numbers will not do

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.axes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Operation(ABC):
    """A kind of layer. Its variants, GPU reference and C baseline are the files in its folder."""

    name: ClassVar[str]
    sizes: ClassVar[tuple[str, ...]]  # names that a shape must give, besides the batch B
    options: ClassVar[Mapping[str, int]] = {}  # names that it may give, with their defaults
    derived: ClassVar[tuple[str, ...]] = ()
    example: ClassVar[Shape]
    makes_choices: ClassVar[bool] = False  # by values that it has computed; see `is_clear_cut`
    max_terms: ClassVar[float] = 2**17  # a longer float32 sum drifts past the tolerance

    @property
    def folder(self) -> Path:
        beside = Path(getfile(type(self))).parent
        return beside if beside.name == self.name else beside / self.name

    @property
    def flags(self) -> tuple[str, ...]:
        """Options that are 0 or 1. A variant that never mentions one needs it to be 0."""
        return tuple(name for name in ("BIAS", "RELU") if name in self.options)

    @property
    def names(self) -> tuple[str, ...]:
        return ("B", *self.sizes, *self.options, *self.derived)

    def derive(self, shape: Shape) -> Shape:
        """The values of the derived names."""
        return {}

    def objection(self, shape: Shape) -> str | None:
        """Why these sizes, each sensible alone, make no layer together."""
        return None

    def unread_elements(self, shape: Shape) -> int:
        """How many input elements no output depends on."""
        return 0

    @abstractmethod
    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        """Outputs, then inputs, then weights."""

    def terms(self, shape: Shape) -> int:
        """How many products add up to one output element."""
        return 1

    def flops(self, shape: Shape) -> int:
        """Those of the direct method: two for each product."""
        return 2 * self.terms(shape) * self.tensors(shape)[0].size

    @abstractmethod
    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs, in the precision of the arrays. In float64 they are the reference."""

    def awkward_shapes(self, shape: Shape) -> list[Shape]:
        """Small relatives of this shape that no tile divides, to flush out edge cases."""
        return [{**shape, **self.example, "B": 3}]

    def is_clear_cut(self, shape: Shape, arrays: Mapping[str, Array]) -> bool:
        """False for test data on which rounding could tip a choice, such as which value is largest."""
        return True

    def misreadings(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Mapping[str, Array]]:
        """Common mistakes, each with the inputs for which the mistaken kernel would be right."""
        return {}
