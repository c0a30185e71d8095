"""The dense layer, all row-major: y[b, n] = bias[n] + sum of x[b, k] * w[k, n]."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from variants.operation import Array, Operation, Shape, Tensor


class Gemm(Operation):
    name = "gemm"
    sizes = ("K", "N")
    options: ClassVar[Shape] = {"BIAS": 0, "RELU": 0}
    example: ClassVar[Shape] = {"K": 4096, "N": 1000}

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        b, k, n = (shape[name] for name in "BKN")
        return (
            Tensor("y", "output", {"row": b, "column": n}),
            Tensor("x", "input", {"row": b, "column": k}),
            Tensor("w", "weight", {"row": k, "column": n}, scale=k**-0.5),
            Tensor("bias", "weight", {"column": n}, scale=0.5 * shape["BIAS"]),
        )

    def terms(self, shape: Shape) -> int:
        return shape["K"]

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        y = arrays["x"] @ arrays["w"] + arrays["bias"]
        return {"y": np.maximum(y, 0) if shape["RELU"] else y}

    def awkward_shapes(self, shape: Shape) -> list[Shape]:
        return [
            {**shape, "B": 3, "K": 131, "N": 67},
            {**shape, "B": 37, "K": 70, "N": 45, "BIAS": 1, "RELU": 1},
            {**shape, "B": 1, "K": 5, "N": 3},
        ]

    def misreadings(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Mapping[str, Array]]:
        w = arrays["w"]
        return {
            "weights read as [N, K], though they are [K, N]": {"w": w.reshape(w.shape[::-1]).T},
            "a missing bias": {"bias": 0 * arrays["bias"]},
        }
