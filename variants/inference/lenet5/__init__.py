"""The whole of LeNet-5 as one operation: a normalised image in, ten probabilities out."""

import math

import numpy as np

from variants.inference.conv_pool import conv_pool
from variants.inference.softmax import softmax
from variants.model.operation import operation
from variants.model.tensor import Array, Tensor

FILTERS = {"conv1": (6, 3, 5, 5), "conv2": (16, 6, 5, 5)}
MATRICES = {"fc1": (400, 120), "fc2": (120, 84), "fc3": (84, 10)}
POSITIONS = {"conv1": 28 * 28, "conv2": 10 * 10}
PRODUCTS = sum(math.prod(size) * POSITIONS.get(layer, 1) for layer, size in (FILTERS | MATRICES).items())


def weights() -> dict[str, Tensor]:
    tensors = {}
    for layer, size in (FILTERS | MATRICES).items():
        outputs = size[0] if layer in FILTERS else size[1]
        tensors[f"{layer}_weight"] = Tensor(*size, scale=(outputs / math.prod(size)) ** 0.5)
        tensors[f"{layer}_bias"] = Tensor(outputs, scale=0.5)
    return tensors


@operation(
    sizes=(),
    outputs={"y": Tensor(image="B", score=10)},
    inputs={"x": Tensor(image="B", channel=3, row=32, column=32)},
    weights=weights(),
    flops=f"2 * B * {PRODUCTS}",
)
def lenet5(x: Array, **given: Array) -> Array:
    for layer in FILTERS:
        x = conv_pool(x, given[f"{layer}_weight"], given[f"{layer}_bias"], 2, STRIDE=1, PAD=0, RELU=1)
    for layer in MATRICES:
        logits = x.reshape(len(x), -1) @ given[f"{layer}_weight"] + given[f"{layer}_bias"]
        x = np.maximum(logits, 0)
    return softmax(logits)
