"""Max-pooling over POOL × POOL squares, which are partial at the far edges."""

from functools import partial, reduce

import numpy as np

from variants.conv import IMAGES
from variants.model.operation import operation
from variants.model.tensor import Array, Tensor

POOLED = Tensor(image="B", channel="C", row="H_OUT", column="W_OUT")

pooling = partial(
    operation,
    sizes=("C", "H", "W", "POOL"),
    example={"C": 3, "H": 17, "W": 23, "POOL": 3},
    derived={"H_OUT": "ceil_div(H, POOL)", "W_OUT": "ceil_div(W, POOL)", "COUNT": "B * C * H_OUT * W_OUT"},
)


@pooling(outputs={"y": POOLED}, inputs={"x": Tensor(**IMAGES)})
def pool(x: Array, POOL: int) -> Array:
    if x.shape[-2] % POOL or x.shape[-1] % POOL:
        x = np.pad(x, [(0, 0), (0, 0), (0, -x.shape[-2] % POOL), (0, -x.shape[-1] % POOL)], mode="edge")
    rows = reduce(np.maximum, (x[..., i::POOL, :] for i in range(POOL)))
    return reduce(np.maximum, (rows[..., j::POOL] for j in range(POOL)))
