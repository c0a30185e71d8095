"""Tensor maps: the descriptors by which Hopper's TMA fetches a box of a tensor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

from variants.expression import Expression
from variants.space import Value

KEYS = ("of", "sizes", "strides", "box", "swizzle", "lower", "upper", "steps", "tf32")
SWIZZLES = (0, 32, 64, 128)


@dataclass(frozen=True)
class TensorMap:
    """Axes go from the innermost outwards, and everything counts elements."""

    of: str  # a tensor or workspace
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # of all but the first axis
    box: tuple[int, ...]  # a length for each axis or, for im2col, channels and pixels
    steps: tuple[int, ...]
    swizzle: int = 0  # in bytes
    lower: tuple[int, ...] = ()  # im2col: the corners of the box in which filters start
    upper: tuple[int, ...] = ()
    tf32: bool = False  # whether the copy rounds float32 to TF32

    @property
    def is_im2col(self) -> bool:
        return bool(self.lower)

    @property
    def reach(self) -> int:
        """The number of elements from its first to its last."""
        return 1 + sum((size - 1) * step for size, step in zip(self.sizes, (1, *self.strides), strict=True))

    def objection(self, elements: int, itemsize: int) -> str | None:
        """Returns what the driver would refuse without saying why, or TMA would read out of bounds."""
        rank, row = len(self.sizes), self.box[0] * itemsize
        lengths = (rank - 1, rank, *((2, rank - 2, rank - 2) if self.is_im2col else (rank, 0, 0)))
        if tuple(map(len, (self.strides, self.steps, self.box, self.lower, self.upper))) != lengths:
            return "with {} sizes it needs {} strides, {} steps, a box of {}, {} lower and {} upper".format(
                rank, *lengths
            )
        limits = (256, 1024) if self.is_im2col else (256,) * rank
        rules = {
            "it has more than 5 axes": rank <= 5,
            f"it reaches past the {elements:,} elements of {self.of}": self.reach <= elements,
            "its strides must be multiples of 16 bytes": all(s * itemsize % 16 == 0 for s in self.strides),
            f"its box must be within {limits}": all(
                0 < n <= m for n, m in zip(self.box, limits, strict=True)
            ),
            "a row of its box must be a multiple of 16 bytes": row % 16 == 0,
            f"its swizzle must be one of {SWIZZLES}": self.swizzle in SWIZZLES,
            "a row of its box must not be longer than its swizzle": row <= (self.swizzle or row),
            "its steps must be from 1 to 8": all(1 <= step <= 8 for step in self.steps),
        }
        return next((rule for rule, holds in rules.items() if not holds), None)


@dataclass(frozen=True)
class TensorMapRecipe:
    """A `[tensor_map.NAME]` table."""

    place: str
    of: str
    entries: Mapping[str, Sequence[Expression]]

    def __call__(self, scope: Mapping[str, Value]) -> TensorMap:
        given = {key: tuple(e.whole_number(scope) for e in entry) for key, entry in self.entries.items()}
        sizes = given["sizes"]
        return TensorMap(
            self.of,
            sizes,
            strides=given["strides"] or tuple(accumulate(sizes[:-1], mul)),
            box=given["box"],
            steps=given["steps"] or (1,) * len(sizes),
            swizzle=sum(given["swizzle"]),
            lower=given["lower"],
            upper=given["upper"],
            tf32=any(given["tf32"]),
        )
