"""The logistic function of each element."""

import numpy as np

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array


@elementwise(outputs={"y": ROWS}, inputs={"x": ROWS})
def sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))  # which cannot overflow
