"""Bilinear from N × N to SIDE × SIDE with zeros around the image, truncated to whole numbers.

Truncation makes the last bit matter, so the arithmetic is float64 in a fixed order at any precision.
"""

import numpy as np

from variants.model.operation import operation
from variants.model.tensor import Array, Tensor


def flat_patches(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    """Equal neighbours give sums a hair from a whole number, where the order of the arithmetic shows."""
    return np.where(generator.random(size) < 0.3, generator.integers(256, size=size), 201)


@operation(
    sizes=("N", "SIDE"),
    example={"N": 7, "SIDE": 23},
    derived={"COUNT": "B * SIDE**2"},
    outputs={"y": Tensor(image="B", row="SIDE", column="SIDE")},
    inputs={"x": Tensor(image="B", row="N", column="N", dtype="uint8", values=flat_patches)},
    products=4,
)
def resize(x: Array, N: int, SIDE: int) -> Array:
    position = (np.arange(SIDE) + 0.5) * (N / SIDE) - 0.5
    before = np.floor(position)
    corners = [(before.astype(int) + 1, 1 - (position - before)), (before.astype(int) + 2, position - before)]
    padded = np.pad(x.astype(np.float64), [(0, 0), (1, 1), (1, 1)])
    total = np.zeros((len(padded), SIDE, SIDE))
    for rows, row_weight in corners:
        weighted = padded[:, rows] * row_weight[:, None]
        for columns, column_weight in corners:
            total += weighted.take(columns, axis=2) * column_weight
    return np.floor(total, out=total)
