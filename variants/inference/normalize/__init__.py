"""From bytes, as data sets store them, to a network's input: y = x * affine[0] + affine[1]."""

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array, Tensor


@elementwise(
    outputs={"y": ROWS},
    inputs={"x": Tensor("B", "N", dtype="uint8", values=(0, 256))},
    weights={"affine": Tensor(number=2)},
)
def normalize(x: Array, affine: Array) -> Array:
    return x * affine[0] + affine[1]
