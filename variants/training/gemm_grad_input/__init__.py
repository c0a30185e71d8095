"""The gradient at the input of a dense layer, y = x w + bias."""

from variants.model.operation import operation
from variants.model.tensor import Array, Tensor


@operation(
    sizes=("K", "N"),
    example={"K": 44, "N": 68},
    outputs={"dx": Tensor("B", "K")},
    inputs={"dy": Tensor("B", "N"), "w": Tensor("K", "N", scale="N ** -0.5")},
    products="N",
)
def gemm_grad_input(dy: Array, w: Array) -> Array:
    return dy @ w.T
