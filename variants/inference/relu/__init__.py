"""ReLU of each element."""

import numpy as np

from variants.elementwise import ROWS, elementwise
from variants.tensor import Array


@elementwise(outputs={"y": ROWS}, inputs={"x": ROWS})
def relu(x: Array) -> Array:
    return np.maximum(x, 0)
