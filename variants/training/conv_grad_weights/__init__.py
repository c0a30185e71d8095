"""The gradients at the weights and the bias of a convolution. The shape is that of the forward layer."""

import math

import numpy as np

from variants.conv import FLOPS, GEOMETRY, IMAGES, OUTPUT_SIZES, OUTPUTS, REQUIREMENTS, slides
from variants.conv.windows import windows
from variants.model.operation import operation
from variants.model.tensor import Array, Tensor


@operation(
    **GEOMETRY,
    derived=OUTPUT_SIZES,
    requires=REQUIREMENTS,
    outputs={
        "dw": Tensor(output_channel="M", channel="C // GROUPS", row="K_H", column="K_W"),
        "dbias": Tensor(output_channel="M"),
    },
    inputs={"dy": Tensor(**OUTPUTS, scale="(B * H_OUT * W_OUT) ** -0.5"), "x": Tensor(**IMAGES)},
    products="B * H_OUT * W_OUT",
    max_terms=math.inf,  # its kernels add in stages
    flops=FLOPS,
)
def conv_grad_weights(dy: Array, x: Array, **shape: int) -> dict[str, Array]:
    groups, maps = shape["GROUPS"], shape["M"] // shape["GROUPS"]
    terms = shape["C"] // groups * shape["K_H"] * shape["K_W"]
    dw = sum(
        dy[images].swapaxes(0, 1).reshape(groups, maps, -1)
        @ part.transpose(1, 4, 5, 0, 2, 3).reshape(groups, terms, -1).swapaxes(1, 2)
        for images, part in windows(x, *slides(shape))
    )
    return {
        "dw": np.reshape(dw, (shape["M"], -1, shape["K_H"], shape["K_W"])),
        "dbias": dy.sum(axis=(0, 2, 3)),
    }
