"""Functions of each element, or each row, of a B × N matrix."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from variants.operation import Array, Operation, Shape, Tensor


def rows_of(shape: Shape, width: str = "N") -> dict[str, int]:
    return {"row": shape["B"], "column": shape[width]}


def softmax(x: Array) -> Array:
    powers: Array = np.exp(x - x.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def sigmoid(x: Array) -> Array:
    result: Array = np.exp(-np.logaddexp(0, -x))  # which cannot overflow
    return result


def _large_logits(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    """They overflow a kernel that does not subtract the largest first."""
    return generator.normal(1000, 1, size)


class Elementwise(Operation):
    """COUNT is B × N."""

    sizes: ClassVar[tuple[str, ...]] = ("N",)
    derived = ("COUNT",)
    example: ClassVar[Shape] = {"N": 1031}

    def derive(self, shape: Shape) -> Shape:
        return {"COUNT": shape["B"] * shape["N"]}

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        return Tensor("y", "output", rows_of(shape)), Tensor("x", "input", rows_of(shape))


class Relu(Elementwise):
    name = "relu"

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"y": np.maximum(arrays["x"], 0)}


class Sigmoid(Elementwise):
    name = "sigmoid"

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"y": sigmoid(arrays["x"])}


class Softmax(Elementwise):
    name = "softmax"
    example: ClassVar[Shape] = {"N": 43}

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        return Tensor("y", "output", rows_of(shape)), Tensor("x", "input", rows_of(shape), draw=_large_logits)

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"y": softmax(arrays["x"])}
