"""The end of a classifier: a dense layer, ReLU, another dense layer and softmax."""

import numpy as np

from variants.inference.softmax import softmax
from variants.model.operation import operation
from variants.model.tensor import Array, Tensor


@operation(
    sizes=("K", "HIDDEN", "N"),
    example={"K": 300, "HIDDEN": 20, "N": 7},
    outputs={"y": Tensor("B", "N")},
    inputs={"x": Tensor("B", "K")},
    weights={
        "w1": Tensor("K", "HIDDEN", scale="K ** -0.5"),
        "bias1": Tensor(column="HIDDEN", scale=0.5),
        "w2": Tensor("HIDDEN", "N", scale="HIDDEN ** -0.5"),
        "bias2": Tensor(column="N", scale=0.5),
    },
    products="(K + N) * HIDDEN / N",
)
def classify(x: Array, w1: Array, bias1: Array, w2: Array, bias2: Array) -> Array:
    probabilities: Array = softmax(np.maximum(x @ w1 + bias1, 0) @ w2 + bias2)
    return probabilities
