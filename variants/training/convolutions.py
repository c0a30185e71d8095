"""`calc_grads` of a convolution."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from variants.conv import Conv, windows
from variants.operation import Array, Shape, Tensor


class _Backward(Conv):
    options: ClassVar[Shape] = {"STRIDE": 1, "PAD": 0}

    def forward_tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        """y, x, w and bias."""
        return Conv().tensors({**shape, "BIAS": 1})

    def flops(self, shape: Shape) -> int:
        return Conv().flops({**shape, "BIAS": 0})

    def unread_elements(self, shape: Shape) -> int:
        return 0

    def awkward_shapes(self, shape: Shape) -> list[Shape]:
        return [{name: other[name] for name in shape} for other in super().awkward_shapes(shape)]

    def misreadings(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Mapping[str, Array]]:
        return {}


class ConvGradInput(_Backward):
    name = "conv_grad_input"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        y, x, w, _ = self.forward_tensors(shape)
        return Tensor("dx", "output", x.axes), Tensor("dy", "input", y.axes), replace(w, role="input")

    def terms(self, shape: Shape) -> int:
        return shape["M"] * shape["K"] ** 2

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        pad, stride, dy = shape["PAD"], shape["STRIDE"], arrays["dy"]
        # With the images last, each addition runs over long stretches of memory.
        dy = np.ascontiguousarray(dy.transpose(1, 2, 3, 0))
        padded = np.zeros((shape["C"], shape["H"] + 2 * pad, shape["W"] + 2 * pad, dy.shape[-1]), dy.dtype)
        for p, q in np.ndindex(shape["K"], shape["K"]):
            under_tap = padded[:, p::stride, q::stride][:, : shape["H_OUT"], : shape["W_OUT"]]
            under_tap += np.tensordot(arrays["w"][:, :, p, q], dy, (0, 0))
        return {"dx": padded[:, pad : pad + shape["H"], pad : pad + shape["W"]].transpose(3, 0, 1, 2)}


class ConvGradWeights(_Backward):
    name = "conv_grad_weights"
    max_terms = math.inf  # its kernels add in stages

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        y, x, w, bias = self.forward_tensors(shape)
        dy = Tensor("dy", "input", y.axes, scale=self.terms(shape) ** -0.5)
        return Tensor("dw", "output", w.axes), Tensor("dbias", "output", bias.axes), dy, x

    def terms(self, shape: Shape) -> int:
        return shape["B"] * shape["H_OUT"] * shape["W_OUT"]

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        dy = arrays["dy"]
        pieces = [
            np.tensordot(part.transpose(1, 4, 5, 0, 2, 3), dy[images], ([3, 4, 5], [0, 2, 3]))
            for images, part in windows(shape, arrays["x"])
        ]
        return {"dw": np.sum(pieces, axis=0).transpose(3, 0, 1, 2), "dbias": dy.sum(axis=(0, 2, 3))}
