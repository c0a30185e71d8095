"""The logistic function of each element."""

import numpy as np

from variants.elementwise import ROWS, elementwise
from variants.tensor import Array


@elementwise(outputs={"y": ROWS}, inputs={"x": ROWS})
def sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))  # which cannot overflow
