"""The gradient at the input of a convolution."""

import numpy as np

from variants.conv import IMAGES, OUTPUTS
from variants.conv.square import FILTERS, square
from variants.model.tensor import Array, Tensor


@square(
    outputs={"dx": Tensor(**IMAGES)}, inputs={"dy": Tensor(**OUTPUTS), "w": FILTERS}, products="M * K * K"
)
def conv_grad_input(dy: Array, w: Array, C: int, H: int, W: int, K: int, STRIDE: int, PAD: int) -> Array:
    # With the images last, each addition runs over long stretches of memory.
    dy = np.ascontiguousarray(dy.transpose(1, 2, 3, 0))
    _, rows, columns, images = dy.shape
    padded = np.zeros((C, H + 2 * PAD, W + 2 * PAD, images), dy.dtype)
    for p, q in np.ndindex(K, K):
        under_tap = padded[:, p::STRIDE, q::STRIDE][:, :rows, :columns]
        under_tap += np.tensordot(w[:, :, p, q], dy, (0, 0))
    return padded[:, PAD : PAD + H, PAD : PAD + W].transpose(3, 0, 1, 2)
