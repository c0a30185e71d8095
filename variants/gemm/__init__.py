"""GEMM, the dense layer, all row-major: y[b, n] = bias[n] + sum of x[b, k] * w[k, n]."""

from variants.model import epilogue
from variants.model.operation import operation
from variants.model.precision import DTYPES
from variants.model.tensor import Array, Tensor


def mistakes(w: Array, bias: Array) -> dict[str, dict[str, Array]]:
    return {
        "weights read as [N, K], though they are [K, N]": {"w": w.reshape(w.shape[::-1]).T},
        "a missing bias": {"bias": 0 * bias},
    }


@operation(
    sizes=("K", "N"),
    example={"K": 4096, "N": 1000},
    flags=epilogue.FLAGS,
    derived=epilogue.DERIVED,
    requires=(epilogue.ONE_ACTIVATION,),
    dtypes=tuple(DTYPES),
    outputs={"y": Tensor("B", "N")},
    inputs={"x": Tensor("B", "K"), "residual": Tensor("B", "N", only_if="RESIDUAL")},
    weights={
        "w": Tensor("K", "N", scale=f"{epilogue.WEIGHT_SCALE} / K ** 0.5"),
        "bias": Tensor(column="N", scale="0.5 * BIAS"),
    },
    products="K",
    mistakes=mistakes,
)
def gemm(x: Array, w: Array, bias: Array, residual: Array | None, ACTIVATION: int) -> Array:
    return epilogue.finish(x @ w + bias, residual, ACTIVATION)
