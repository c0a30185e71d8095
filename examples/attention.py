"""Attention over S tokens with heads of size D. B counts the heads of all sequences.

invoke sweep --layer examples/attention.py
"""

import numpy as np

from kernellab import Tensor, operation


def fused(torch, q, k, v):  # PyTorch fuses only tensors that have an axis for the heads
    return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


@operation(
    sizes={"B": 256, "S": 256, "D": 32},
    inputs={name: Tensor("B", "S", "D") for name in "qkv"},
    outputs={"y": Tensor("B", "S", "D")},
    flops="4 * B * S * S * D",
    peer=fused,
)
def attention(q, k, v, D):
    scores = q @ k.swapaxes(1, 2) / np.sqrt(D)
    powers = np.exp(scores - scores.max(2, keepdims=True))
    return powers / powers.sum(2, keepdims=True) @ v
