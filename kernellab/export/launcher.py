"""A program with its weights, for arrays and streams that belong to CuPy or PyTorch."""

from collections.abc import Mapping
from typing import Any

from cupy.cuda import runtime

from tuner.compile import Binary
from tuner.devices.cuda import borrowed
from tuner.devices.cuda.card import Card
from tuner.devices.program import Program
from tuner.runtime.driver import STREAM
from tuner.validate.validator import Validator
from variants.model.operation import Array


class Launcher(Program):
    def __init__(self, card: Card, binary: Binary, weights: Mapping[str, Array]) -> None:
        with borrowed(card) as gpu:
            super().__init__(gpu, binary)
            self._buffers = self.bind({name: gpu.upload(values) for name, values in weights.items()})
            gpu.synchronize()
        self._card, self._weights = card, set(weights)

    def __call__(self, views: Mapping[str, Any], stream: int) -> None:
        """Weights among the views are prepared first."""
        previous, token = runtime.getDevice(), STREAM.set(stream)
        runtime.setDevice(self._card.index)  # even if it is current: a new thread has no context yet
        try:
            buffers = {**self._buffers, **views}
            if not self._weights.isdisjoint(views):
                self.prepare(buffers)
            self.run(buffers)
        finally:
            STREAM.reset(token)
            if previous != self._card.index:
                runtime.setDevice(previous)

    def validate(self) -> None:
        """Raises Rejected if the kernel is wrong. It is loaded again, to keep this one's constant memory."""
        with borrowed(self._card) as gpu:
            Validator(gpu, self.source.problem).validate(Program(gpu, self.binary))


def current_device() -> int:
    return int(runtime.getDevice())
