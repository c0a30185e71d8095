"""A running sum of gradients, in which the older ones fade."""

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array
from variants.training.descend import RATES


@elementwise(outputs={"new_v": ROWS}, inputs={"v": ROWS, "gradient": ROWS}, weights={"rates": RATES})
def momentum(v: Array, gradient: Array, rates: Array) -> Array:
    return gradient + rates[1] * v
