"""The end of a classifier, there and back: dropout, ReLU, a dense layer, softmax and cross-entropy.

Besides dx it gives `hidden` and `dy`, of which the dense layer's own gradient is made.
"""

import numpy as np

from variants.inference.softmax import softmax
from variants.model.operation import operation
from variants.model.tensor import Array, Tensor
from variants.training.dropout import KEY, SOME_REMAIN, dropout_factors
from variants.training.output_error import LABELS, output_error

WIDE = Tensor("B", "K")


@operation(
    sizes=("K", "N"),
    example={"K": 301, "N": 7, "PERCENT": 25},
    options={"PERCENT": 0},
    requires=(SOME_REMAIN,),
    outputs={"dx": WIDE, "hidden": WIDE, **output_error.outputs},
    inputs={
        "x": WIDE,
        "labels": LABELS,
        "key": KEY,
        "w": Tensor("K", "N", scale="K ** -0.5"),
        "bias": Tensor(column="N", scale=0.5),
    },
    products="2 * N",
)
def head(x: Array, labels: Array, key: Array, w: Array, bias: Array, PERCENT: int) -> dict[str, Array]:
    factors = dropout_factors(key, x, PERCENT)
    hidden = np.maximum(x * factors, 0)
    last = output_error(softmax(hidden @ w + bias), labels)
    return {"dx": last["dy"] @ w.T * factors * (x >= 0), "hidden": hidden, **last}
