"""`optimize`: a whole PyTorch model on our kernels."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner import Store
from tuner.judge import EMULATOR
from variants import UserError

if TYPE_CHECKING:
    from kernellab.pytorch.optimized import Optimized


def optimize(
    model: Any, example_inputs: Any, seconds: float | None = None, *, results: str | Path = "results",
    storage: str | None = None, name: str | None = None, device: str | None = None,
) -> "Optimized":  # fmt: skip
    """A module for inference on inputs like these: a tensor, a tuple of arguments, or a dict of keywords.

    `seconds` is the budget for tuning. `device="emulator"` runs a small model's kernels on the CPU.
    Where nothing is gained it warns, and the module calls the model.
    """
    import torch

    from kernellab.pytorch.build import Request, build
    from kernellab.pytorch.capture import Unsupported
    from kernellab.pytorch.optimized import Optimized
    from tuner.search import open_storage

    if not isinstance(model, torch.nn.Module):
        raise UserError(f"optimize takes an nn.Module, not a {type(model).__name__}.")
    if not (seconds is None or (isinstance(seconds, int | float) and 0 <= seconds < math.inf)):
        raise UserError(f"seconds cannot be {seconds!r}. Give a number from 0 on.")
    if device not in (None, "cuda", EMULATOR):
        raise UserError(f"Unknown device {device!r}. Choose from cuda, emulator.")
    if storage:  # a mistake in it shows now, and not when the first sweep starts
        open_storage(storage)
    keywords = dict(sorted(example_inputs.items())) if isinstance(example_inputs, Mapping) else {}
    args = (
        tuple(example_inputs)
        if isinstance(example_inputs, tuple | list)
        else (example_inputs,) * (not keywords)
    )
    fast = Optimized(model.original if isinstance(model, Optimized) else model)
    name = name or type(fast.original).__name__
    try:
        build(fast, Request(args, keywords, name, seconds, Store(results), storage, device or "cuda"))
    except Unsupported as reason:
        fast.abandon()
        warnings.warn(f"kernellab leaves {name} to PyTorch, because {reason}.", stacklevel=2)
    return fast
