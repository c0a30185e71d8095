"""The softmax of each row.

invoke sweep --layer examples/softmax.py
"""

import numpy as np

from kernellab import Tensor, operation


@operation(
    sizes={"B": 32768, "N": 1024},
    inputs={"x": Tensor("B", "N")},
    outputs={"y": Tensor("B", "N")},
    peer=lambda x: x.softmax(1),
)
def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)
