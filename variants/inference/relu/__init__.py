"""ReLU of each element."""

import numpy as np

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array


@elementwise(outputs={"y": ROWS}, inputs={"x": ROWS})
def relu(x: Array) -> Array:
    return np.maximum(x, 0)
