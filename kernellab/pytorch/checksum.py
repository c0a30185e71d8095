"""Finds changed weights by their contents, since PyTorch's version counters miss many writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tuner.compile import nvrtc
from tuner.devices.cuda.card import visible_cards
from tuner.runtime.launch import Step
from variants.source import Launch

THREADS, LOADS, VECTOR_BYTES = 256, 8, 16
KERNEL = "find_changes"


class Checksums:
    """Checksums of the memory that these tensors lie in. It keeps none of them alive."""

    def __init__(self, weights: Sequence[Any]) -> None:
        from tuner.devices.cuda.device import CudaModule  # it needs CuPy

        device = weights[0].device
        pieces = [[*piece, 0, 0] for weight in weights for piece in pieces_of(weight)]
        self._pieces, self._tally = torch.tensor(pieces, device=device), torch.tensor([0], device=device)
        code = Path(__file__).with_suffix(".cu").read_text()
        text = f"#define THREADS {THREADS}\n#define LOADS {LOADS}\n{code}"
        self._module = CudaModule(nvrtc.compile_cubin(text, visible_cards()[device.index].arch, [KERNEL]))

    def compare(self, condition: int) -> None:
        """Queues the kernel that renews them, and sets a graph's condition if any differed."""
        args = (self._pieces.data_ptr(), self._tally.data_ptr(), condition)
        launch = Launch(KERNEL, args, (len(self._pieces), 1, 1), (THREADS, 1, 1))
        Step(self._module.function(KERNEL).ptr, launch, [np.dtype(np.uint64)] * len(args)).queue({})


def pieces_of(tensor: Any) -> list[tuple[int, int]]:
    """Covers a tensor's memory with runs of aligned vectors. Returns each run's address and length."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    first = tensor.data_ptr() // VECTOR_BYTES
    end = -(-(tensor.data_ptr() + (last + 1) * tensor.itemsize) // VECTOR_BYTES)
    most = THREADS * LOADS
    return [(at * VECTOR_BYTES, min(most, end - at)) for at in range(first, end, most) if tensor.numel()]
