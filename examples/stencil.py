"""A step of heat diffusion on a grid, which is zero beyond its edges. `rate` is a scalar argument.

invoke sweep --layer examples/stencil.py
"""

import numpy as np

from kernellab import Tensor, operation


@operation(
    sizes={"H": 4096, "W": 4096},
    inputs={"x": Tensor("H", "W")},
    outputs={"y": Tensor("H", "W")},
    scalars={"rate": 0.2},
    flops="7 * H * W",
)
def stencil(x, rate):
    padded = np.pad(x, 1)
    neighbours = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    return x + rate * (neighbours - 4 * x)
