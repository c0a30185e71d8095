"""Max-pooling over POOL × POOL squares, partial at the far edges: alone, and fused with a convolution."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import ClassVar

import numpy as np

from variants.conv import Conv
from variants.operation import Array, Operation, Shape, Tensor


def max_pool(x: Array, pool: int) -> Array:
    if x.shape[-2] % pool or x.shape[-1] % pool:
        x = np.pad(x, [(0, 0), (0, 0), (0, -x.shape[-2] % pool), (0, -x.shape[-1] % pool)], mode="edge")
    rows = reduce(np.maximum, (x[..., i::pool, :] for i in range(pool)))
    return reduce(np.maximum, (rows[..., j::pool] for j in range(pool)))


def maps_of(shape: Shape, height: str = "H", width: str = "W") -> dict[str, int]:
    return {"image": shape["B"], "map": shape["C"], "row": shape[height], "column": shape[width]}


class MaxPool(Operation):
    name = "pool"
    sizes = ("C", "H", "W", "POOL")
    derived = ("H_OUT", "W_OUT", "COUNT")
    example: ClassVar[Shape] = {"C": 3, "H": 17, "W": 23, "POOL": 3}

    def derive(self, shape: Shape) -> Shape:
        rows, columns = (-(-shape[side] // shape["POOL"]) for side in "HW")
        return {"H_OUT": rows, "W_OUT": columns, "COUNT": shape["B"] * shape["C"] * rows * columns}

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        return Tensor("y", "output", maps_of(shape, "H_OUT", "W_OUT")), Tensor("x", "input", maps_of(shape))

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"y": max_pool(arrays["x"], shape["POOL"])}


class ConvPool(Conv):
    name = "conv_pool"
    sizes = (*Conv.sizes, "POOL")
    derived = (*Conv.derived, "H_POOLED", "W_POOLED")
    example: ClassVar[Shape] = {**Conv.example, "POOL": 2}

    def derive(self, shape: Shape) -> Shape:
        conv = super().derive(shape)
        return {**conv, **{f"{side}_POOLED": -(-conv[f"{side}_OUT"] // shape["POOL"]) for side in "HW"}}

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        y, *given = super().tensors(shape)
        return replace(y, axes={**y.axes, "row": shape["H_POOLED"], "column": shape["W_POOLED"]}), *given

    def flops(self, shape: Shape) -> int:
        return 2 * self.terms(shape) * super().tensors(shape)[0].size

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"y": max_pool(super().reference(shape, arrays)["y"], shape["POOL"])}
