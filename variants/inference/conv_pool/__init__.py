"""A convolution with square filters and no groups, and the max-pooling that follows it."""

import numpy as np

from variants.conv import IMAGES, conv, mistakes
from variants.conv.windows import Slide, correlate
from variants.inference.pool import pool
from variants.model.operation import operation
from variants.model.tensor import Array, Tensor


@operation(
    sizes=(*conv.sizes, "POOL"),
    example={**conv.example, "C": 8, "POOL": 2},
    options={"STRIDE": 1, "PAD": 0},
    flags=("BIAS", "RELU"),
    derived={
        "H_OUT": "(H + 2 * PAD - K) // STRIDE + 1",
        "W_OUT": "(W + 2 * PAD - K) // STRIDE + 1",
        "H_POOLED": "ceil_div(H_OUT, POOL)",
        "W_POOLED": "ceil_div(W_OUT, POOL)",
        "ACTIVATION": "RELU",
        "RESIDUAL": "0",
    },
    requires=(
        "min(H_OUT, W_OUT) >= 1  # the {K}×{K} filter is larger than the padded {H}×{W} image",
        "B * C * (H + 2 * PAD) * (W + 2 * PAD) <= 2**34  # the padded images are too large for any card",
    ),
    dtypes=conv.dtypes,
    layouts=conv.layouts,
    outputs={"y": Tensor(image="B", output_channel="M", row="H_POOLED", column="W_POOLED")},
    inputs={"x": Tensor(**IMAGES)},
    weights={
        "w": Tensor(output_channel="M", channel="C", row="K", column="K", scale="(C * K * K) ** -0.5"),
        "bias": conv.weights["bias"],
    },
    products="C * K * K",
    flops="2 * B * M * H_OUT * W_OUT * C * K * K",
    unread="B * C * (H * W - min(H, H_OUT * K) * min(W, W_OUT * K))",
    mistakes=mistakes,
)
def conv_pool(x: Array, w: Array, bias: Array, POOL: int, STRIDE: int, PAD: int, RELU: int) -> Array:
    slide = Slide(w.shape[-1], STRIDE, PAD)
    y = pool(correlate(x, w, bias, slide, slide), POOL)
    return np.maximum(y, 0) if RELU else y
