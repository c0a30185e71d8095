"""The gradient passes where x ≥ 0."""

import numpy as np

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array, Tensor


def with_ties(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    """Draws few distinct values, with zero among them."""
    return generator.integers(-3, 4, size) / 2


@elementwise(outputs={"dx": ROWS}, inputs={"dy": ROWS, "x": Tensor("B", "N", values=with_ties)})
def relu_grad(dy: Array, x: Array) -> Array:
    return dy * (x >= 0)
