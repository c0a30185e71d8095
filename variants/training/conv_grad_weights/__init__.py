"""The gradient at the weights of a convolution."""

import math

import numpy as np

from variants.conv import IMAGES, OUTPUTS
from variants.conv.square import FILTERS, square
from variants.conv.windows import Slide, windows
from variants.model.tensor import Array, Tensor


@square(
    outputs={"dw": FILTERS, "dbias": Tensor(output_channel="M")},
    inputs={"dy": Tensor(**OUTPUTS, scale="(B * H_OUT * W_OUT) ** -0.5"), "x": Tensor(**IMAGES)},
    products="B * H_OUT * W_OUT",
    max_terms=math.inf,  # its kernels add in stages
)
def conv_grad_weights(dy: Array, x: Array, K: int, STRIDE: int, PAD: int) -> dict[str, Array]:
    slide = Slide(K, STRIDE, PAD)
    pieces = [
        np.tensordot(part.transpose(1, 4, 5, 0, 2, 3), dy[images], ([3, 4, 5], [0, 2, 3]))
        for images, part in windows(x, slide, slide)
    ]
    return {"dw": np.sum(pieces, axis=0).transpose(3, 0, 1, 2), "dbias": dy.sum(axis=(0, 2, 3))}
