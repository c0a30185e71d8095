"""Layer norm, from nothing to a tuned and exported kernel.

python examples/layernorm.py
"""

import numpy as np

from kernellab import Tensor, export, operation, sweep


@operation(
    sizes={"B": 32768, "N": 1024},
    inputs={"x": Tensor("B", "N"), "gain": Tensor("N")},
    outputs={"y": Tensor("B", "N")},
    scalars={"eps": 1e-5},
    peer=lambda torch, x, gain, eps: torch.layer_norm(x, gain.shape, gain, eps=eps),
)
def layernorm(x, gain, eps):
    return gain * (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps)


if __name__ == "__main__":  # not when this file is only read as a --layer
    print(sweep(__file__))  # finds layernorm.cu beside it
    print(export(__file__, out="layernorm_tuned.cu"))
