"""The end of a classifier, there and back: dropout, ReLU, a dense layer, softmax and cross-entropy."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from variants.inference.activations import rows_of, softmax
from variants.operation import Array, Operation, Shape, Tensor
from variants.training.activations import KEY, dropout_factors, labels_of, output_error
from variants.training.products import matrix_of


class Head(Operation):
    """Besides dx it gives `hidden` and `dy`, of which the dense layer's own gradient is made."""

    name = "head"
    sizes = ("K", "N")
    options: ClassVar[Shape] = {"PERCENT": 0}
    example: ClassVar[Shape] = {"K": 301, "N": 7, "PERCENT": 25}

    def objection(self, shape: Shape) -> str | None:
        return "PERCENT must be under 100" if shape["PERCENT"] >= 100 else None

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        wide = rows_of(shape, "K")
        return (
            Tensor("dx", "output", wide),
            Tensor("hidden", "output", wide),
            Tensor("dy", "output", rows_of(shape)),
            Tensor("errors", "output", {"row": shape["B"]}),
            Tensor("x", "input", wide),
            labels_of(shape, min(shape["N"], 256)),
            KEY,
            Tensor("w", "input", matrix_of(shape), scale=shape["K"] ** -0.5),
            Tensor("bias", "input", {"column": shape["N"]}, scale=0.5),
        )

    def terms(self, shape: Shape) -> int:
        return 2 * shape["N"]

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        x, w = arrays["x"], arrays["w"]
        factors = dropout_factors(arrays["key"], x, shape["PERCENT"])
        hidden = np.maximum(x * factors, 0)
        last = output_error(softmax(hidden @ w + arrays["bias"]), arrays["labels"])
        return {"dx": last["dy"] @ w.T * factors * (x >= 0), "hidden": hidden, **last}
