"""A dense layer's gradient and the step down it, fused, so that the gradient is never stored."""

from variants.model.operation import operation
from variants.model.tensor import Array
from variants.training.descend import RATES, descend
from variants.training.gemm_grad_weights import gemm_grad_weights

W, BIAS = gemm_grad_weights.outputs.values()


@operation(
    sizes=("K", "N"),
    example=gemm_grad_weights.example,
    outputs={"new_w": W, "new_bias": BIAS},
    inputs={**gemm_grad_weights.inputs, "w": W, "bias": BIAS},
    weights={"rates": RATES},
    products="B",
)
def gemm_descend(dy: Array, x: Array, w: Array, bias: Array, rates: Array) -> dict[str, Array]:
    dw, dbias = gemm_grad_weights(dy, x).values()
    return {"new_w": descend(w, dw, rates), "new_bias": descend(bias, dbias, rates)}
