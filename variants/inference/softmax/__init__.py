"""Softmax of each row."""

import numpy as np

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array, Tensor

LOGITS = Tensor("B", "N", values=(998, 1002))  # they overflow a kernel that does not subtract the largest


@elementwise(example={"N": 43}, outputs={"y": ROWS}, inputs={"x": LOGITS})
def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
