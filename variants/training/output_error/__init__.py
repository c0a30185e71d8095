"""dy = (y − onehot) / B, and the labs' error, 100 (1 − y[label]).

That is the gradient of half the squared error at y, and of the cross-entropy at a softmax's input.
"""

import numpy as np

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array, Tensor

LABELS = Tensor(row="B", dtype="uint8", values=(0, "min(N, 256)"))


@elementwise(
    example={"N": 43}, outputs={"dy": ROWS, "errors": Tensor(row="B")}, inputs={"y": ROWS, "labels": LABELS}
)
def output_error(y: Array, labels: Array) -> dict[str, Array]:
    is_label = np.arange(y.shape[1]) == labels[:, None]
    return {"dy": (y - is_label) / len(y), "errors": 100 * (1 - y[is_label])}
