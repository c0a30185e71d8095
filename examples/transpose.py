"""A matrix transpose. The folder transpose/ has two kernels: naive and tiled.

invoke sweep --layer examples/transpose.py
"""

from kernellab import Tensor, operation


@operation(
    sizes={"M": 8192, "N": 8192},
    inputs={"x": Tensor("M", "N")},
    outputs={"y": Tensor("N", "M")},
    peer=lambda x: x.t().contiguous(),
)
def transpose(x):
    return x.T
