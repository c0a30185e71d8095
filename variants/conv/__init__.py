"""Convolution, as cross-correlation: y[b, m, h, w] = bias[m] + sum of x[b, c, h', w'] * w[m, c, p, q]."""

from typing import Any

import numpy as np

from variants.conv.windows import Slide, correlate
from variants.model import epilogue
from variants.model.operation import operation
from variants.model.precision import DTYPES, LAYOUTS
from variants.model.tensor import POISON, Array, Shape, Tensor

TERMS = "C // GROUPS * K_H * K_W"
IMAGES: dict[str, Any] = {"image": "B", "channel": "C", "row": "H", "column": "W"}
OUTPUTS: dict[str, Any] = {"image": "B", "output_channel": "M", "row": "H_OUT", "column": "W_OUT"}
FITS_32_BITS = "< 2**31  # the padded image is too large for the 32-bit rows and columns that kernels count"
FLOPS = f"2 * B * M * H_OUT * W_OUT * ({TERMS})"

# What a convolution shares with its gradients.
GEOMETRY: dict[str, Any] = {
    "sizes": ("C", "H", "W", "M", "K"),
    "example": {"C": 3, "H": 224, "W": 160, "M": 32, "K": 3},
    "options": {"STRIDE": 1, "PAD": 0, "DILATION": 1, "GROUPS": 1},
    "pairs": ("K", "STRIDE", "PAD", "DILATION"),
    "features": ("DILATION", "GROUPS"),
    "dtypes": tuple(DTYPES),
    "layouts": LAYOUTS,
}
OUTPUT_SIZES = {
    "H_OUT": "(H + 2 * PAD_H - DILATION_H * (K_H - 1) - 1) // STRIDE_H + 1",
    "W_OUT": "(W + 2 * PAD_W - DILATION_W * (K_W - 1) - 1) // STRIDE_W + 1",
}
# In a concatenation, a layer leaves the last GAP channels of y alone, and skips the last X_GAP of x.
OUTPUTS_WITH_GAP = Tensor(image="B", output_channel="M + GAP", row="H_OUT", column="W_OUT")
IMAGES_WITH_GAP = Tensor(image="B", channel="C + X_GAP", row="H", column="W")
GAP_ELEMENTS = "B * GAP * H_OUT * W_OUT"
REQUIREMENTS = (
    "min(H_OUT, W_OUT) >= 1 or DILATION_H * DILATION_W == 1  # the dilated filter does not fit the image",
    "min(H_OUT, W_OUT) >= 1  # the {K_H}×{K_W} filter is larger than the padded {H}×{W} image",
    "C % GROUPS == 0 and M % GROUPS == 0  # GROUPS={GROUPS} must divide both C={C} and M={M}",
    f"max(H + 2 * PAD_H, W + 2 * PAD_W) {FITS_32_BITS}",
)


def slides(shape: Shape) -> tuple[Slide, Slide]:
    """Returns how the filter moves along the rows, and along the columns."""
    rows, columns = (Slide(*(shape[f"{name}_{side}"] for name in GEOMETRY["pairs"])) for side in "HW")
    return rows, columns


def with_gap(y: Array, gap: int) -> Array:
    left_alone = np.full((len(y), gap, *y.shape[2:]), POISON[8], np.uint64).view(np.float64)
    return np.concatenate([y, left_alone], axis=1) if gap else y


def mistakes(x: Array, w: Array, bias: Array, residual: Array | None = None) -> dict[str, dict[str, Array]]:
    first_channel = (np.arange(x.shape[1]) == 0)[:, None, None]
    return {
        "a flipped filter (a layer's convolution is cross-correlation)": {"w": w[:, :, ::-1, ::-1]},
        "a filter with its rows and columns swapped": {"w": w.swapaxes(2, 3).reshape(w.shape)},
        "a missing bias": {"bias": 0 * bias},
        **({} if residual is None else {"a missing residual": {"residual": 0 * residual}}),
        "the first channel alone": {"x": x * first_channel},
        "the last channel alone": {"x": x * first_channel[::-1]},
        "the first image in place of every other": {"x": np.broadcast_to(x[:1], x.shape)},
        "negative inputs taken as zero": {"x": np.maximum(x, 0)},
        "inputs that have lost their sign": {"x": np.abs(x)},
    }


@operation(
    **GEOMETRY | {"options": GEOMETRY["options"] | {"GAP": 0}, "features": (*GEOMETRY["features"], "GAP")},
    flags=epilogue.FLAGS,
    derived={**OUTPUT_SIZES, **epilogue.DERIVED},
    requires=(*REQUIREMENTS, epilogue.ONE_ACTIVATION),
    outputs={"y": OUTPUTS_WITH_GAP},
    inputs={"x": Tensor(**IMAGES), "residual": Tensor(**OUTPUTS, only_if="RESIDUAL")},
    weights={
        "w": Tensor(
            output_channel="M",
            channel="C // GROUPS",
            row="K_H",
            column="K_W",
            scale=f"{epilogue.WEIGHT_SCALE} / ({TERMS}) ** 0.5",
        ),
        "bias": Tensor(output_channel="M", scale="0.5 * BIAS"),
    },
    products=TERMS,
    flops=FLOPS,
    # A long stride skips pixels.
    unread=f"B * C * (H * W - min(H, H_OUT * K_H) * min(W, W_OUT * K_W)) + {GAP_ELEMENTS}",
    mistakes=mistakes,
)
def conv(x: Array, w: Array, bias: Array, residual: Array | None, **shape: int) -> Array:
    y = epilogue.finish(correlate(x, w, bias, *slides(shape)), residual, shape["ACTIVATION"])
    return with_gap(y, shape["GAP"])
