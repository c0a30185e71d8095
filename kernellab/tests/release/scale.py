"""What the kernel must compute. Change the sizes, the tensors and the function to suit."""

import numpy as np

from kernellab import Tensor, operation


@operation(
    sizes={"N": 2**24},  # with their defaults: --layer scale.py:N=1000 changes one
    inputs={"a": Tensor("N"), "b": Tensor("N")},
    outputs={"y": Tensor("N")},
    scalars={"alpha": 0.5},
)
def scale(a, b, alpha):
    return np.maximum(alpha * a + b, 0)
