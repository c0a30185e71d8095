"""A 1×1 convolution that takes in the elementwise work before it, which then needs no pass of its own.

NORM is a BatchNorm before the layer, as in DenseNet. GATED is a factor for each image and channel, as after
squeeze and excitation. RECTIFIED is a ReLU after those. Of x only the first C channels are read, so it may be
a concatenation that has X_GAP more.
"""

import numpy as np

from variants.conv import IMAGES_WITH_GAP, conv
from variants.model import epilogue
from variants.model.operation import operation
from variants.model.precision import DTYPES, LAYOUTS
from variants.model.tensor import Array, Tensor


@operation(
    sizes=("C", "H", "W", "M"),
    example={"C": 72, "H": 9, "W": 7, "M": 40},
    options={"X_GAP": 0},
    flags=("NORM", "GATED", "RECTIFIED", *epilogue.FLAGS),
    derived=epilogue.DERIVED,
    requires=(epilogue.ONE_ACTIVATION,),
    dtypes=tuple(DTYPES),
    layouts=LAYOUTS,
    outputs={"y": Tensor(image="B", output_channel="M", row="H", column="W")},
    inputs={
        "x": IMAGES_WITH_GAP,
        "residual": Tensor(image="B", output_channel="M", row="H", column="W", only_if="RESIDUAL"),
        "scale": Tensor(channel="C", dtype="float32", values=(-2, 2), only_if="NORM"),
        "shift": Tensor(channel="C", dtype="float32", values=(-1, 1), only_if="NORM"),
        "gate": Tensor(image="B", channel="C", values=(-2, 2), only_if="GATED"),
    },
    weights={
        "w": Tensor(
            output_channel="M", channel="C", row=1, column=1, scale=f"{epilogue.WEIGHT_SCALE} / C ** 0.5"
        ),
        "bias": conv.weights["bias"],
    },
    products="C",
    unread="B * X_GAP * H * W",
)
def scaled_conv(
    x: Array, w: Array, bias: Array, residual: Array | None, scale: Array | None, shift: Array | None,
    gate: Array | None, C: int, RECTIFIED: int, ACTIVATION: int,
) -> Array:  # fmt: skip
    x = x[:, :C]
    if scale is not None and shift is not None:
        x = x * scale[:, None, None] + shift[:, None, None]
    if gate is not None:
        x = x * gate[:, :, None, None]
    y = np.einsum("bchw,mc->bmhw", np.maximum(x, 0) if RECTIFIED else x, w[:, :, 0, 0], optimize=True)
    return epilogue.finish(y + bias[:, None, None], residual, ACTIVATION)
