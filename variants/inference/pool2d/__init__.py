"""The maximum or the average of each window, as in PyTorch. Padding counts as zeros in an average."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from variants.conv import IMAGES_WITH_GAP
from variants.model.operation import operation
from variants.model.precision import DTYPES, LAYOUTS
from variants.model.tensor import Array, Tensor


@operation(
    sizes=("C", "H", "W", "K"),
    example={"C": 6, "H": 17, "W": 23, "K": 3},
    options={"STRIDE": 1, "PAD": 0, "X_GAP": 0},
    features=("X_GAP",),
    pairs=("K", "STRIDE", "PAD"),
    flags=("AVERAGE",),
    derived={
        "H_OUT": "(H + 2 * PAD_H - K_H) // STRIDE_H + 1",
        "W_OUT": "(W + 2 * PAD_W - K_W) // STRIDE_W + 1",
    },
    requires=(
        "min(H_OUT, W_OUT) >= 1  # the {K_H}×{K_W} window is larger than the padded {H}×{W} image",
        "2 * PAD_H <= K_H and 2 * PAD_W <= K_W  # the padding may be at most half of the window",
    ),
    dtypes=tuple(DTYPES),
    layouts=LAYOUTS,
    outputs={"y": Tensor(image="B", channel="C", row="H_OUT", column="W_OUT")},
    inputs={"x": IMAGES_WITH_GAP},
    unread="B * ((C + X_GAP) * H * W - C * min(H, H_OUT * K_H) * min(W, W_OUT * K_W))",
)
def pool2d(x: Array, AVERAGE: int, **shape: int) -> Array:
    margins = [(0, 0), (0, 0), (shape["PAD_H"],) * 2, (shape["PAD_W"],) * 2]
    padded = np.pad(x[:, : shape["C"]], margins, constant_values=0 if AVERAGE else -np.inf)
    every = sliding_window_view(padded, (shape["K_H"], shape["K_W"]), axis=(2, 3))
    windows = every[:, :, :: shape["STRIDE_H"], :: shape["STRIDE_W"]]
    return windows.mean((4, 5)) if AVERAGE else windows.max((4, 5))
