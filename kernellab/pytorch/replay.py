"""A rewritten graph, called as its model is. On a GPU it is replayed as one CUDA graph."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from experiments.peers import torch_graph
from kernellab.pytorch import overlap
from kernellab.pytorch.layers import MEMORY_FORMATS, Layer


class Replay:
    """Takes and gives the leaves of arguments and results. None may need gradients."""

    def __init__(
        self,
        module: Any,
        layers: Sequence[Layer],
        inputs: list[Any],
        expected: list[Any],
        layout: str,
        overlaps: bool,
    ) -> None:
        def place_for(x: Any) -> Any:
            return x.clone(memory_format=MEMORY_FORMATS[layout] if x.dim() == 4 else torch.preserve_format)

        self._module, self._layers, self.overlaps = module, layers, overlaps  # a graph holds only addresses
        self._inputs = tree_map_only(torch.Tensor, place_for, inputs)
        self._strides = [
            torch.empty_like(y).stride() if isinstance(y, torch.Tensor) else None for y in expected
        ]
        device = next(x.device for x in inputs if isinstance(x, torch.Tensor))
        self._index, self.is_on_gpu = device.index, device.type == "cuda"
        self._lock, self._graph = threading.Lock(), None
        self._run()  # libraries choose their algorithms now
        if self.is_on_gpu:
            self._graph, self._stream = torch_graph(torch, self._run), torch.cuda.current_stream()

    def __call__(self, inputs: list[Any]) -> list[Any]:
        with self._lock:
            if self._graph and torch._C._cuda_getCurrentRawStream(self._index) != self._stream.cuda_stream:
                self._stream, last = torch.cuda.current_stream(self._index), self._stream
                self._stream.wait_stream(last)  # the last call may still be using the buffers
            for place, x in zip(self._inputs, inputs, strict=True):
                if isinstance(place, torch.Tensor):
                    place.copy_(x)
            if self._graph:
                self._graph.replay()
            else:
                self._run()
            return self._copies(self._outputs)

    def queue(self, inputs: list[Any]) -> list[Any]:
        """Launch by launch, for a CUDA graph of the caller's."""
        return self._copies(self._forward(inputs))

    def _run(self) -> None:
        self._outputs = self._forward(self._inputs)

    def _forward(self, inputs: list[Any]) -> Any:
        with torch.no_grad(), overlap.switched(self.overlaps):
            return self._module(*inputs)

    def _copies(self, outputs: Sequence[Any]) -> list[Any]:
        """With the strides that the model gives them."""
        return list(map(_copy, outputs, self._strides))


def _copy(y: Any, strides: tuple[int, ...] | None) -> Any:
    if strides is None:
        return y
    return y.clone() if y.stride() == strides else y.new_empty_strided(y.shape, strides).copy_(y)
