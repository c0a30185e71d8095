"""Counts of bytes. Integers are compared exactly.

invoke sweep --layer examples/histogram.py
"""

import numpy as np

from kernellab import Tensor, operation


@operation(
    sizes={"N": 2**26},
    inputs={"x": Tensor("N", dtype="uint8", values=(0, 256))},
    outputs={"counts": Tensor(256, dtype="int32")},
)
def histogram(x):
    return np.bincount(x, minlength=256)
