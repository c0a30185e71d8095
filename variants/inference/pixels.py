"""From bytes, as data sets store them, to a network's input."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from variants.inference.activations import Elementwise, rows_of
from variants.operation import Array, Operation, Shape, Tensor


def random_pixels(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    return generator.integers(256, size=size, dtype=np.uint8)


class Normalize(Elementwise):
    """y = x * affine[0] + affine[1]."""

    name = "normalize"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        return (
            Tensor("y", "output", rows_of(shape)),
            Tensor("x", "input", rows_of(shape), dtype=np.uint8, draw=random_pixels),
            Tensor("affine", "weight", {"number": 2}),
        )

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        scale, shift = arrays["affine"]
        return {"y": arrays["x"] * scale + shift}


class Resize(Operation):
    """Bilinear from N × N to SIDE × SIDE with zeros around the image, truncated to whole numbers.

    Truncation makes the last bit matter, so the arithmetic is float64 in a fixed order at any precision.
    """

    name = "resize"
    sizes = ("N", "SIDE")
    derived = ("COUNT",)
    example: ClassVar[Shape] = {"N": 7, "SIDE": 23}

    def derive(self, shape: Shape) -> Shape:
        return {"COUNT": shape["B"] * shape["SIDE"] ** 2}

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        before, after = ({"image": shape["B"], "row": shape[n], "column": shape[n]} for n in ("N", "SIDE"))
        return Tensor("y", "output", after), Tensor("x", "input", before, dtype=np.uint8, draw=_flat_patches)

    def terms(self, shape: Shape) -> int:
        return 4

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        position = (np.arange(shape["SIDE"]) + 0.5) * (shape["N"] / shape["SIDE"]) - 0.5
        before = np.floor(position)
        corners = [
            (before.astype(int) + 1, 1 - (position - before)),
            (before.astype(int) + 2, position - before),
        ]
        padded = np.pad(arrays["x"].astype(np.float64), [(0, 0), (1, 1), (1, 1)])
        total = np.zeros((len(padded), shape["SIDE"], shape["SIDE"]))
        for rows, row_weight in corners:
            weighted = padded[:, rows] * row_weight[:, None]
            for columns, column_weight in corners:
                total += weighted.take(columns, axis=2) * column_weight
        return {"y": np.floor(total, out=total)}


def _flat_patches(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    """Equal neighbours give sums a hair from a whole number, where the order of the arithmetic shows."""
    return np.where(generator.random(size) < 0.3, random_pixels(generator, size), np.uint8(201))
