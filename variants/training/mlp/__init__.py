"""One step of the mlp's training as one operation: from a batch of raw pixels to the updated weights."""

import numpy as np

from variants.model.operation import operation
from variants.model.tensor import Array, Tensor
from variants.training.descend import RATES
from variants.training.dropout import KEY, SOME_REMAIN
from variants.training.gemm_descend import gemm_descend
from variants.training.head import head
from variants.training.output_error import LABELS

STATE = {
    "w1": Tensor("K", "HIDDEN", scale="K ** -0.5"),
    "bias1": Tensor(unit="HIDDEN", scale=0.5),
    "w2": Tensor("HIDDEN", "N", scale="HIDDEN ** -0.5"),
    "bias2": Tensor(column="N", scale=0.5),
}
MARGIN = 2e-6  # some ten times the rounding error of a float32 sum here


def unit_range(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    """Draws a factor and a shift that take pixels to about -1 to 1."""
    return generator.uniform(0.8, 1.2, size) * [2 / 255, -1]


def has_no_near_ties(pixels: Array, affine: Array, w1: Array, bias1: Array, **others: Array) -> bool:
    return bool(np.abs((pixels * affine[0] + affine[1]) @ w1 + bias1).min() > MARGIN)


@operation(
    sizes=("K", "HIDDEN", "N"),
    example={"K": 48, "HIDDEN": 128, "N": 7, "PERCENT": 25},
    options={"PERCENT": 0},
    requires=(SOME_REMAIN,),
    outputs={"errors": Tensor(row="B"), **{f"new_{name}": tensor for name, tensor in STATE.items()}},
    inputs={
        "pixels": Tensor("B", "K", dtype="uint8", values=(0, 256)),
        "labels": LABELS,
        "key": KEY,
        **STATE,
    },
    weights={"affine": Tensor(number=2, values=unit_range), "rates": RATES},
    flops="2 * B * HIDDEN * (2 * K + 3 * N)",
    has_no_near_ties=has_no_near_ties,
)
def mlp(pixels: Array, affine: Array, rates: Array, PERCENT: int, **given: Array) -> dict[str, Array]:
    w1, bias1, w2, bias2 = (given[name] for name in STATE)
    x = pixels * affine[0] + affine[1]
    last = head(x @ w1 + bias1, given["labels"], given["key"], w2, bias2, PERCENT)
    new = [
        *gemm_descend(last["dx"], x, w1, bias1, rates).values(),
        *gemm_descend(last["dy"], last["hidden"], w2, bias2, rates).values(),
    ]
    return {"errors": last["errors"], **{f"new_{name}": w for name, w in zip(STATE, new, strict=True)}}
