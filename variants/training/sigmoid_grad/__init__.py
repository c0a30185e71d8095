"""The gradient through a sigmoid, from its output."""

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array


@elementwise(outputs={"dx": ROWS}, inputs={"dy": ROWS, "y": ROWS})
def sigmoid_grad(dy: Array, y: Array) -> Array:
    return dy * y * (1 - y)
