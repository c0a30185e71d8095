"""Captures PyTorch's work without `torch.cuda.graph`, which breaks the random numbers of other threads."""

import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from kernellab.pytorch.kernels import on_pytorch_stream
from tuner.runtime.driver import api, call
from tuner.runtime.graph import Graph

_capturing = threading.RLock()


def captured(work: Callable[[], Any], place: Any) -> Graph:
    """Runs the work once, for libraries to set themselves up, and captures it with memory of its own.

    Work that waits for the card raises a RuntimeError, and leaves nothing behind.
    """
    with _capturing, torch.cuda.device(place):
        callers, stream = torch.cuda.current_stream(), _capturing_stream(place.index)
        stream.wait_stream(callers)
        with torch.cuda.stream(stream), on_pytorch_stream(place):
            work()
            callers.wait_stream(stream)
            pool = place.index, torch.cuda.graph_pool_handle()
            torch._C._cuda_beginAllocateCurrentStreamToPool(*pool)
            release = weakref.finalize(owner := _Pool(), torch._C._cuda_releasePool, *pool)
            release.atexit = False
            try:
                graph = Graph(work)
            finally:
                _end_allocating(*pool)
    graph.memory = owner
    return graph


class _Pool:
    """A graph's memory stays reserved for as long as this lives."""


@cache
def _capturing_stream(index: int) -> Any:
    """Not one of PyTorch's own, which it hands out in turn, and so might to another thread."""
    torch.cuda.current_stream(index).query()  # makes the card's context this thread's
    stream = call("cuStreamCreate", int(api().CUstream_flags.CU_STREAM_NON_BLOCKING))
    return torch.cuda.ExternalStream(int(stream), index)


_end_allocating: Any = getattr(torch._C, "_cuda_endAllocateToPool", None) or getattr(
    torch._C,
    "_cuda_endAllocateCurrentStreamToPool",
    None,  # before PyTorch 2.8
)
