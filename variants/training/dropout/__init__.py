"""Dropout, which is its own gradient: the same key drops the same elements."""

import numpy as np

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array, Tensor

KEY = Tensor(number=1, dtype="uint32", values=(0, 2**32))
SOME_REMAIN = "PERCENT < 100  # PERCENT must be under 100"


def dropout_factors(key: Array, like: Array, percent: int) -> Array:
    """Returns 0 for about `percent` of the elements, as the key decides, and scales up the rest."""

    def mix(bits: Array) -> Array:  # MurmurHash3's finaliser
        bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
        bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
        return bits ^ bits >> 16

    bits = mix(mix(np.arange(like.size, dtype=np.uint32)) ^ key.astype(np.uint32))
    return (bits >= 2**32 * percent // 100).reshape(like.shape) * like.dtype.type(100 / (100 - percent))


@elementwise(
    example={"N": 1031, "PERCENT": 40},
    options={"PERCENT": 0},
    requires=(SOME_REMAIN,),
    outputs={"y": ROWS},
    inputs={"x": ROWS, "key": KEY},
)
def dropout(x: Array, key: Array, PERCENT: int) -> Array:
    return x * dropout_factors(key, x, PERCENT)
