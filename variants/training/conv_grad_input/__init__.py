"""The gradient at the input of a convolution. Its shape is that of the forward layer."""

from variants.conv import FLOPS, GEOMETRY, IMAGES, OUTPUT_SIZES, OUTPUTS, REQUIREMENTS, slides
from variants.conv.windows import scatter
from variants.model.operation import operation
from variants.model.tensor import Array, Tensor

TERMS = "M // GROUPS * ceil_div(K_H, STRIDE_H) * ceil_div(K_W, STRIDE_W)"


@operation(
    **GEOMETRY,
    derived=OUTPUT_SIZES,
    requires=REQUIREMENTS,
    outputs={"dx": Tensor(**IMAGES)},
    inputs={"dy": Tensor(**OUTPUTS)},
    weights={
        "w": Tensor(
            output_channel="M", channel="C // GROUPS", row="K_H", column="K_W", scale=f"({TERMS}) ** -0.5"
        )
    },
    products=TERMS,
    flops=FLOPS,
    borrows="conv_transpose",
)
def conv_grad_input(dy: Array, w: Array, **shape: int) -> Array:
    return scatter(dy, w, shape["GROUPS"], (shape["H"], shape["W"]), *slides(shape))
