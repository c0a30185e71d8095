"""The way back through the layers that have no weights. `dy` is the loss's gradient at y, and `dx` at x."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

import numpy as np

from variants.inference.activations import Elementwise, rows_of
from variants.inference.pooling import MaxPool, maps_of, max_pool
from variants.operation import Array, Shape, Tensor


def with_ties(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    """Few distinct values, zero among them."""
    return generator.integers(-3, 4, size) / 2


def _below(limit: int, generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    return generator.integers(limit, size=size)


def labels_of(shape: Shape, classes: int) -> Tensor:
    return Tensor("labels", "input", {"row": shape["B"]}, dtype=np.uint8, draw=partial(_below, classes))


KEY = Tensor("key", "input", {"number": 1}, dtype=np.uint32, draw=partial(_below, 2**32))


def dropout_factors(key: Array, like: Array, percent: int) -> Array:
    """0 for about `percent` of the elements, as the key decides, and for the rest what makes up for them."""

    def mix(bits: Array) -> Array:  # MurmurHash3's finaliser
        bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
        bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
        mixed: Array = bits ^ bits >> 16
        return mixed

    bits = mix(mix(np.arange(like.size, dtype=np.uint32)) ^ key.astype(np.uint32))
    factors: Array = (bits >= 2**32 * percent // 100).reshape(like.shape) * like.dtype.type(
        100 / (100 - percent)
    )
    return factors


def output_error(outputs: Array, labels: Array) -> dict[str, Array]:
    is_label = np.arange(outputs.shape[1]) == labels[:, None]
    return {"dy": (outputs - is_label) / len(outputs), "errors": 100 * (1 - outputs[is_label])}


class ReluGrad(Elementwise):
    """The gradient passes where x ≥ 0."""

    name = "relu_grad"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        rows = rows_of(shape)
        return (
            Tensor("dx", "output", rows),
            Tensor("dy", "input", rows),
            Tensor("x", "input", rows, draw=with_ties),
        )

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"dx": arrays["dy"] * (arrays["x"] >= 0)}


class SigmoidGrad(Elementwise):
    name = "sigmoid_grad"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        rows = rows_of(shape)
        return Tensor("dx", "output", rows), Tensor("dy", "input", rows), Tensor("y", "input", rows)

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"dx": arrays["dy"] * arrays["y"] * (1 - arrays["y"])}


class PoolGrad(MaxPool):
    """The gradient goes to every element that ties for its square's maximum."""

    name = "pool_grad"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        dy = Tensor("dy", "input", maps_of(shape, "H_OUT", "W_OUT"))
        return (
            Tensor("dx", "output", maps_of(shape)),
            dy,
            Tensor("x", "input", maps_of(shape), draw=with_ties),
        )

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        def spread(pooled: Array) -> Array:
            return pooled.repeat(shape["POOL"], 3).repeat(shape["POOL"], 2)[..., : shape["H"], : shape["W"]]

        return {"dx": spread(arrays["dy"]) * (arrays["x"] == spread(max_pool(arrays["x"], shape["POOL"])))}


class Dropout(Elementwise):
    """Its own way back: the same key drops the same elements of the gradient."""

    name = "dropout"
    options: ClassVar[Shape] = {"PERCENT": 0}
    example: ClassVar[Shape] = {"N": 1031, "PERCENT": 40}

    def objection(self, shape: Shape) -> str | None:
        return "PERCENT must be under 100" if shape["PERCENT"] >= 100 else None

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        return *super().tensors(shape), KEY

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"y": arrays["x"] * dropout_factors(arrays["key"], arrays["x"], shape["PERCENT"])}


class OutputError(Elementwise):
    """dy = (y − onehot) / B, and the labs' error, 100 (1 − y[label]).

    That is the gradient of half the squared error at y, and of the cross-entropy at a softmax's input.
    """

    name = "output_error"
    example: ClassVar[Shape] = {"N": 43}

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        outputs = Tensor("dy", "output", rows_of(shape)), Tensor("errors", "output", {"row": shape["B"]})
        return *outputs, Tensor("y", "input", rows_of(shape)), labels_of(shape, min(shape["N"], 256))

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return output_error(arrays["y"], arrays["labels"])
