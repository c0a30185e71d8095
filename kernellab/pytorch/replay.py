"""An optimized graph with one set of weights. On a GPU it is replayed as one CUDA graph."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from kernellab.pytorch.checksum import Checksums
from kernellab.pytorch.graph.flat import Outputs
from kernellab.pytorch.graph.layers import KERNELS, MEMORY_FORMATS
from kernellab.pytorch.graph.partition import Parts
from kernellab.pytorch.graphs import captured
from kernellab.pytorch.kernels import Kernel, on_pytorch_stream
from tuner.runtime.driver import CudaError, setting
from tuner.runtime.graph import Graph, capture_if, has_conditions
from tuner.runtime.launch import OVERLAP


@dataclass(frozen=True)
class Plan:
    """How to run a graph on tensors of certain shapes. It holds none of the weights that it follows."""

    parts: Parts
    inputs: Sequence[int]  # the positions of the tensors that are copied in each call
    layout: str
    outputs: Outputs
    overlaps: bool = False


class Replay:
    """Serves whatever weights lie at the addresses of those given, and keeps none of them alive."""

    graph: Graph | None = None

    def __init__(self, plan: Plan, tensors: Sequence[Any]) -> None:
        self.plan, parts = plan, plan.parts
        self.place = place = tensors[plan.inputs[0]].device
        self._slots = [Kernel(binary, place) if binary else _Stored(place) for binary in parts.slots]
        for index, values in parts.constants.items():
            self._slots[index].load(*values)
        self._inputs = {position: self._laid_out(tensors[position]) for position in plan.inputs}
        self.input_types = [(x.shape, x.dtype) for x in self._inputs.values()]
        self._lock = threading.Lock()
        self._refreshing: Graph | None = None
        self._queue(given := self._with_own_inputs(tensors))  # fills the slots, and compiles
        if place.type == "cuda":
            self._stream = torch.cuda.current_stream(place)
            self.graph = self._captured(given)

    def __call__(self, tensors: Sequence[Any]) -> list[Any]:
        with self._lock:
            if not self.graph or torch.cuda.is_current_stream_capturing():
                # Launch by launch, on the emulator or into a graph of the caller's.
                inputs = {position: self._laid_out(tensors[position]) for position in self._inputs}
                values = self._queue([inputs.get(at, x) for at, x in enumerate(tensors)])
                return self.plan.outputs.of(values, tensors)
            if (stream := torch._C._cuda_getCurrentRawStream(self.place.index)) != self._stream.cuda_stream:
                self._stream, last = torch.cuda.current_stream(self.place), self._stream
                self._stream.wait_stream(last)  # the last call may still be using the buffers
            for position, own in self._inputs.items():
                own.copy_(tensors[position])
            with torch.cuda.device(self.place.index):
                self.graph.launch(stream)
            return self.plan.outputs.of(self.graph.result, tensors)

    def __del__(self) -> None:
        """PyTorch would hand its memory out again while a call on another stream still uses it."""
        # There is no torch once Python is ending.
        if self.graph and torch and not torch.cuda.is_current_stream_capturing():
            self._stream.synchronize()

    def _captured(self, tensors: Sequence[Any]) -> Graph:
        """Where a graph cannot make refreshing conditional, every call does it."""
        queue = partial(self._queue, tensors)
        if self.plan.parts.followed and has_conditions():
            self._checksums = Checksums([tensors[position] for position in self.plan.parts.followed])
            self._refreshing = captured(partial(self._refresh, tensors), self.place)
            with suppress(CudaError):
                return captured(queue, self.place)
            self._refreshing = None
        return captured(queue, self.place)

    def _queue(self, tensors: Sequence[Any]) -> list[Any]:
        parts = self.plan.parts
        if self._refreshing and torch.cuda.is_current_stream_capturing():
            with on_pytorch_stream(self.place):
                capture_if(self._checksums.compare, self._refreshing)
        elif parts.followed:
            self._refresh(tensors)
        stored = (slot.tensor for slot in self._slots if isinstance(slot, _Stored))
        with torch.no_grad(), setting(KERNELS, self._slots), setting(OVERLAP, self.plan.overlaps):
            values = parts.forward(*(tensors[position].detach() for position in parts.read), *stored)
        return self.plan.outputs.to_be_copied(values)

    def _refresh(self, tensors: Sequence[Any]) -> None:
        weights = (tensors[position].detach() for position in self.plan.parts.followed)
        self.plan.parts.refresh(self._slots, *weights)

    def _with_own_inputs(self, tensors: Sequence[Any]) -> list[Any]:
        return [self._inputs.get(position, x) for position, x in enumerate(tensors)]

    def _laid_out(self, x: Any) -> Any:
        layout = self.plan.layout if x.dim() == 4 and x.is_floating_point() else "nchw"
        return x.detach().clone(memory_format=MEMORY_FORMATS[layout])


class _Stored:
    """A tensor that is made of weights, and keeps its address when they change."""

    def __init__(self, place: Any) -> None:
        self._place = place
        self.tensor: Any = None

    def load(self, values: Any) -> None:
        if self.tensor is None:
            self.tensor = torch.empty_like(values, device=self._place)
        self.tensor.copy_(values)
