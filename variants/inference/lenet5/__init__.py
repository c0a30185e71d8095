"""The whole of LeNet-5 as one operation: a normalised image in, ten probabilities out."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from variants.inference.activations import softmax
from variants.inference.pooling import ConvPool
from variants.operation import Array, Operation, Shape, Tensor

FILTERS = {"conv1": (6, 3, 5, 5), "conv2": (16, 6, 5, 5)}
MATRICES = {"fc1": (400, 120), "fc2": (120, 84), "fc3": (84, 10)}
POSITIONS = {"conv1": 28 * 28, "conv2": 10 * 10}
CONV_POOL = {"K": 5, "STRIDE": 1, "PAD": 0, "RELU": 1, "POOL": 2}


class Lenet5(Operation):
    name = "lenet5"
    sizes = ()
    example: ClassVar[Shape] = {}

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        tensors = [
            Tensor("y", "output", {"image": shape["B"], "class": 10}),
            Tensor("x", "input", {"image": shape["B"], "channel": 3, "row": 32, "column": 32}),
        ]
        for layer, size in (FILTERS | MATRICES).items():
            outputs = size[0] if layer in FILTERS else size[1]
            axes = dict(zip(("first", "second", "third", "fourth"), size, strict=False))
            tensors.append(
                Tensor(f"{layer}_weight", "weight", axes, scale=(outputs / math.prod(size)) ** 0.5)
            )
            tensors.append(Tensor(f"{layer}_bias", "weight", {"output": outputs}, scale=0.5))
        return tuple(tensors)

    def flops(self, shape: Shape) -> int:
        return (
            2
            * shape["B"]
            * sum(math.prod(size) * POSITIONS.get(name, 1) for name, size in (FILTERS | MATRICES).items())
        )

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        x = arrays["x"]
        for layer in FILTERS:
            given = {"x": x, "w": arrays[f"{layer}_weight"], "bias": arrays[f"{layer}_bias"]}
            x = ConvPool().reference(CONV_POOL, given)["y"]
        for layer in MATRICES:
            logits = x.reshape(len(x), -1) @ arrays[f"{layer}_weight"] + arrays[f"{layer}_bias"]
            x = np.maximum(logits, 0)
        return {"y": softmax(logits)}
