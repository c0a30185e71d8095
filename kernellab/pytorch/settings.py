"""PyTorch's switches for TF32, which our kernels follow."""

from typing import Any


def allows_tf32(op: str) -> bool:
    import torch

    convolutions, products = torch.backends.cudnn, torch.backends.cuda.matmul
    try:
        return bool((convolutions if op == "conv" else products).allow_tf32)
    except RuntimeError:  # the program has used the setting that came with PyTorch 2.9
        return bool((convolutions.conv if op == "conv" else products).fp32_precision == "tf32")


def precision_of(op: str, dtype: Any) -> str | None:
    """None for the dtype's own."""
    return "tf32" if str(dtype) == "torch.float32" and op in ("conv", "gemm") and allows_tf32(op) else None
