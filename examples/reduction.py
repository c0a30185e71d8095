"""The sum of an array. The folder reduction/ has a ladder: interleaved, sequential, shuffle, vectors.

invoke sweep --layer examples/reduction.py
"""

from kernellab import Tensor, operation


@operation(
    sizes={"N": 2**27},
    inputs={"x": Tensor("N", values=(0, 1))},  # positive, so that the sum cannot cancel
    outputs={"y": Tensor(1)},
    tolerance=1e-4,  # half a million blocks add to one float
    peer=lambda x: x.sum(),
)
def reduction(x):
    return x.sum()
