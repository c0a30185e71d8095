"""The gradient at the weights of a dense layer, y = x w + bias."""

from variants.model.operation import operation
from variants.model.tensor import Array, Tensor


@operation(
    sizes=("K", "N"),
    example={"K": 44, "N": 68},
    outputs={"dw": Tensor("K", "N"), "dbias": Tensor(column="N")},
    inputs={"dy": Tensor("B", "N", scale="B ** -0.5"), "x": Tensor("B", "K")},
    products="B",
)
def gemm_grad_weights(dy: Array, x: Array) -> dict[str, Array]:
    return {"dw": x.T @ dy, "dbias": dy.sum(axis=0)}
