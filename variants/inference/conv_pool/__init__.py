"""A convolution, and the max-pooling that follows it."""

import numpy as np

from variants.conv import IMAGES, conv, mistakes
from variants.conv.square import DERIVED, FILTERS, square
from variants.conv.windows import Slide, correlate
from variants.inference.pool import pool
from variants.model.tensor import Array, Tensor


@square(
    sizes=(*conv.sizes, "POOL"),
    example={**conv.example, "C": 8, "POOL": 2},
    flags=("BIAS", "RELU"),
    derived={
        **DERIVED,
        "H_POOLED": "ceil_div(H_OUT, POOL)",
        "W_POOLED": "ceil_div(W_OUT, POOL)",
        "ACTIVATION": "RELU",
        "RESIDUAL": "0",
    },
    dtypes=conv.dtypes,
    layouts=conv.layouts,
    outputs={"y": Tensor(image="B", output_channel="M", row="H_POOLED", column="W_POOLED")},
    inputs={"x": Tensor(**IMAGES)},
    weights={"w": FILTERS, "bias": conv.weights["bias"]},
    products="C * K * K",
    unread="B * C * (H * W - min(H, H_OUT * K) * min(W, W_OUT * K))",
    mistakes=mistakes,
)
def conv_pool(x: Array, w: Array, bias: Array, POOL: int, STRIDE: int, PAD: int, RELU: int) -> Array:
    slide = Slide(w.shape[-1], STRIDE, PAD)
    y = pool(correlate(x, w, bias, slide, slide), POOL)
    return np.maximum(y, 0) if RELU else y
