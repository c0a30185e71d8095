"""Convolution, as cross-correlation: y[b, m, h, w] = bias[m] + sum of x[b, c, h', w'] * w[m, c, p, q]."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from variants.operation import Array, Operation, Shape, Tensor

WINDOW_ELEMENTS = 2**18


def windows(shape: Shape, x: Array) -> Iterator[tuple[slice, Array]]:
    """The pixels under each output as [b, c, h, w, p, q]; a few images at a time, since they get copied."""
    pad, stride, k = shape["PAD"], shape["STRIDE"], shape["K"]
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)]) if pad else x
    every = np.lib.stride_tricks.sliding_window_view(padded, (k, k), axis=(2, 3))[:, :, ::stride, ::stride]
    step = max(1, WINDOW_ELEMENTS // every[0].size)
    for first in range(0, len(x), step):
        yield slice(first, first + step), every[first : first + step]


class Conv(Operation):
    name = "conv"
    sizes: ClassVar[tuple[str, ...]] = ("C", "H", "W", "M", "K")
    options: ClassVar[Shape] = {"STRIDE": 1, "PAD": 0, "BIAS": 0, "RELU": 0}
    derived: ClassVar[tuple[str, ...]] = ("H_OUT", "W_OUT")
    example: ClassVar[Shape] = {"C": 3, "H": 224, "W": 160, "M": 32, "K": 3}

    def derive(self, shape: Shape) -> Shape:
        reach = 2 * shape["PAD"] - shape["K"]
        return {f"{side}_OUT": (shape[side] + reach) // shape["STRIDE"] + 1 for side in "HW"}

    def objection(self, shape: Shape) -> str | None:
        if min(shape["H_OUT"], shape["W_OUT"]) < 1:
            return "the {K}×{K} filter is larger than the padded {H}×{W} image".format_map(shape)
        return None

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        b, c, m, k = (shape[name] for name in "BCMK")
        filter_axes = {"map": m, "channel": c, "row": k, "column": k}
        return (
            Tensor("y", "output", {"image": b, "map": m, "row": shape["H_OUT"], "column": shape["W_OUT"]}),
            Tensor("x", "input", {"image": b, "channel": c, "row": shape["H"], "column": shape["W"]}),
            Tensor("w", "weight", filter_axes, scale=self.terms(shape) ** -0.5),
            Tensor("bias", "weight", {"map": m}, scale=0.5 * shape["BIAS"]),
        )

    def terms(self, shape: Shape) -> int:
        return shape["C"] * shape["K"] ** 2

    def unread_elements(self, shape: Shape) -> int:
        # A stride longer than the filter skips rows and columns.
        rows, columns = (min(shape[side], shape[f"{side}_OUT"] * shape["K"]) for side in "HW")
        return shape["B"] * shape["C"] * (shape["H"] * shape["W"] - rows * columns)

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        pieces = [
            np.tensordot(arrays["w"], part, ([1, 2, 3], [1, 4, 5])) for _, part in windows(shape, arrays["x"])
        ]
        y = np.concatenate([piece.swapaxes(0, 1) for piece in pieces])
        y += arrays["bias"][:, None, None]
        return {"y": np.maximum(y, 0) if shape["RELU"] else y}

    def awkward_shapes(self, shape: Shape) -> list[Shape]:
        k = shape["K"]
        odd = {**shape, "B": 3, "H": k + 18, "W": k + 36}
        few_channels = {**odd, "C": min(shape["C"], 5), "M": min(shape["M"], 7)}
        return [
            odd if shape["C"] * shape["M"] <= 256 else few_channels,
            {**few_channels, "B": 2, "H": k + 33, "W": k + 1},
            {**odd, "B": 2, "C": 3, "M": 5, "K": 3, "H": 13, "W": 22},
            {**odd, "C": 2, "M": 3, "K": 5, "H": 23, "W": 19, "STRIDE": 2, "PAD": 2, "BIAS": 1, "RELU": 1},
        ]

    def misreadings(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Mapping[str, Array]]:
        x, w = arrays["x"], arrays["w"]
        first_channel = (np.arange(shape["C"]) == 0)[:, None, None]
        return {
            "a flipped filter (a layer's convolution is cross-correlation)": {"w": w[:, :, ::-1, ::-1]},
            "a filter with its rows and columns swapped": {"w": w.swapaxes(2, 3)},
            "a missing bias": {"bias": 0 * arrays["bias"]},
            "the first channel alone": {"x": x * first_channel},
            "the last channel alone": {"x": x * first_channel[::-1]},
            "the first image in place of every other": {"x": np.broadcast_to(x[:1], x.shape)},
            "negative inputs taken as zero": {"x": np.maximum(x, 0)},
            "inputs that have lost their sign": {"x": np.abs(x)},
        }
