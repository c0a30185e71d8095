"""Transposed convolution, as PyTorch's ConvTranspose2d: each pixel of x adds its filter to a window of y."""

from typing import Any

from variants.conv import (
    FITS_32_BITS,
    GAP_ELEMENTS,
    GEOMETRY,
    IMAGES,
    OUTPUTS,
    OUTPUTS_WITH_GAP,
    slides,
    with_gap,
)
from variants.conv.windows import scatter
from variants.model import epilogue
from variants.model.operation import operation
from variants.model.tensor import Array, Tensor

TERMS = "C // GROUPS * ceil_div(K_H, STRIDE_H) * ceil_div(K_W, STRIDE_W)"
TRANSPOSED_GEOMETRY: dict[str, Any] = GEOMETRY | {
    "example": {"C": 32, "H": 56, "W": 40, "M": 16, "K": 3},
    "options": {**GEOMETRY["options"], "OUTPUT_PAD": 0, "GAP": 0},
    "features": (*GEOMETRY["features"], "GAP"),
    "pairs": (*GEOMETRY["pairs"], "OUTPUT_PAD"),
}


@operation(
    **TRANSPOSED_GEOMETRY,
    flags=epilogue.FLAGS,
    derived={
        "H_OUT": "(H - 1) * STRIDE_H - 2 * PAD_H + DILATION_H * (K_H - 1) + OUTPUT_PAD_H + 1",
        "W_OUT": "(W - 1) * STRIDE_W - 2 * PAD_W + DILATION_W * (K_W - 1) + OUTPUT_PAD_W + 1",
        **epilogue.DERIVED,
    },
    requires=(
        "min(H_OUT, W_OUT) >= 1  # the padding leaves nothing of the output",
        "OUTPUT_PAD_H < max(STRIDE_H, DILATION_H) and OUTPUT_PAD_W < max(STRIDE_W, DILATION_W)"
        "  # OUTPUT_PAD must be less than the stride or the dilation",
        "C % GROUPS == 0 and M % GROUPS == 0  # GROUPS={GROUPS} must divide both C={C} and M={M}",
        f"max(H_OUT + 2 * PAD_H, W_OUT + 2 * PAD_W) {FITS_32_BITS}",
        epilogue.ONE_ACTIVATION,
    ),
    outputs={"y": OUTPUTS_WITH_GAP},
    inputs={"x": Tensor(**IMAGES), "residual": Tensor(**OUTPUTS, only_if="RESIDUAL")},
    weights={
        "w": Tensor(
            channel="C",
            output_channel="M // GROUPS",
            row="K_H",
            column="K_W",
            scale=f"{epilogue.WEIGHT_SCALE} / ({TERMS}) ** 0.5",
        ),
        "bias": Tensor(output_channel="M", scale="0.5 * BIAS"),
    },
    products=TERMS,
    flops="2 * B * H * W * C * M // GROUPS * K_H * K_W",
    unread=GAP_ELEMENTS,
    borrows="conv",
)
def conv_transpose(x: Array, w: Array, bias: Array, residual: Array | None, **shape: int) -> Array:
    y = scatter(x, w, shape["GROUPS"], (shape["H_OUT"], shape["W_OUT"]), *slides(shape))
    return with_gap(epilogue.finish(y + bias[:, None, None], residual, shape["ACTIVATION"]), shape["GAP"])
