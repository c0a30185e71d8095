"""Tunes a Triton kernel for the operation in softmax.py, beside PyTorch. It needs a GPU."""

import torch
import triton
import triton.language as tl
from softmax import softmax

import kernellab


@triton.jit
def row_softmax(y, x, N, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    at = tl.program_id(0) * N + columns
    row = tl.load(x + at, columns < N, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers / tl.sum(powers), columns < N)


def with_triton(x, B, N, WARPS):
    y = torch.empty_like(x)
    row_softmax[(B,)](y, x, N, triton.next_power_of_2(N), num_warps=WARPS)
    return y


if __name__ == "__main__":
    print(kernellab.sweep(softmax, with_triton, params={"WARPS": [4, 1, 2, 8]}, only=True))
