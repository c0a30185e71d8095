"""What the user asked of `optimize`, and PyTorch's switches for TF32, which our kernels follow."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.judge import EMULATOR
from variants import UserError
from variants.cards import Architecture

FIRST_WITH_TF32 = 80
NEEDS_GRADIENTS = "the call needs gradients. For inference, call it under torch.no_grad()"


class Unsupported(Exception):
    """Why a model, or one call of it, stays with PyTorch."""


@dataclass(frozen=True)
class Options:
    name: str = "compiled"
    seconds: float | None = None
    results: str | Path = "results"
    storage: str | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        from tuner.search import open_storage

        seconds = self.seconds
        if not (seconds is None or (isinstance(seconds, int | float) and 0 <= seconds < math.inf)):
            raise UserError(f"seconds cannot be {seconds!r}. Give a number from 0 on.")
        if self.device not in (None, "cuda", EMULATOR):
            raise UserError(f"Unknown device {self.device!r}. Choose from cuda, emulator.")
        if self.storage:  # a mistake in it shows now, and not when the first sweep starts
            open_storage(self.storage)


def allows_tf32(op: str) -> bool:
    import torch

    if not hasattr(torch.backends.cudnn, "conv"):  # before PyTorch 2.9
        return bool((torch.backends.cudnn if op != "gemm" else torch.backends.cuda.matmul).allow_tf32)
    switches = torch.backends.cudnn.conv if op != "gemm" else torch.backends.cuda.matmul
    return bool(switches.fp32_precision == "tf32")


def precision_of(op: str, dtype: Any, arch: Architecture) -> str | None:
    """Returns "tf32" where PyTorch would use it, and otherwise None, for the dtype's own precision."""
    has_tf32 = str(dtype) == "torch.float32" and op != "pool2d" and arch.number >= FIRST_WITH_TF32
    return "tf32" if has_tf32 and allows_tf32(op) else None


def is_capturing() -> bool:
    """Whether the caller is capturing a CUDA graph, during which nothing can be optimized."""
    import torch

    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200]
