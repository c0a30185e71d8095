"""What the operations around a network's convolutions declare alike: square filters, and no groups."""

from functools import partial

from variants.conv import conv
from variants.model.operation import operation
from variants.model.tensor import Tensor

DERIVED = {f"{side}_OUT": f"({side} + 2 * PAD - K) // STRIDE + 1" for side in "HW"}
FILTERS = Tensor(output_channel="M", channel="C", row="K", column="K", scale="(C * K * K) ** -0.5")

square = partial(
    operation,
    sizes=conv.sizes,
    example=conv.example,
    options={"STRIDE": 1, "PAD": 0},
    derived=DERIVED,
    requires=(
        "min(H_OUT, W_OUT) >= 1  # the {K}×{K} filter is larger than the padded {H}×{W} image",
        "B * C * (H + 2 * PAD) * (W + 2 * PAD) <= 2**34  # the padded images are too large for any card",
    ),
    flops="2 * B * M * H_OUT * W_OUT * C * K * K",
)
