"""B steps of simple-cnn's training, one image after another, as one operation."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from variants.inference.activations import sigmoid
from variants.inference.pixels import random_pixels
from variants.operation import Array, Operation, Shape, Tensor
from variants.training.activations import labels_of
from variants.training.updates import RATES, descended

STATE = (
    Tensor("f", "input", {"filter": 8, "tap": 25}, scale=0.2),
    Tensor("w", "input", {"row": 1152, "column": 10}, scale=0.03),
    Tensor("f_momentum", "input", {"filter": 8, "tap": 25}, scale=0.1),
    Tensor("w_momentum", "input", {"column": 10}, scale=0.1),  # one for each output, as the lab has it
)
MARGIN = 2e-6  # some ten times the rounding error of a float32 sum here


def _stable_rates(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    """A larger learning rate would magnify rounding errors from step to step."""
    usual = np.array([0.004, 0.6, 0.01])
    return generator.uniform(0.8 * usual, 1.2 * usual, size)


class SimpleCnn(Operation):
    name = "simple_cnn"
    sizes = ()
    example: ClassVar[Shape] = {}
    makes_choices = True

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        images = {"image": shape["B"], "row": 28, "column": 28}
        return (
            Tensor("errors", "output", {"image": shape["B"]}),
            *(Tensor(f"new_{tensor.name}", "output", tensor.axes) for tensor in STATE),
            Tensor("pixels", "input", images, dtype=np.uint8, draw=random_pixels),
            labels_of(shape, 10),
            *STATE,
            replace(RATES, draw=_stable_rates),
        )

    def flops(self, shape: Shape) -> int:
        return 2 * shape["B"] * (2 * 8 * 24 * 24 * 25 + 3 * 1152 * 10)

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        state = {tensor.name: arrays[tensor.name] for tensor in STATE}
        errors = np.array([error for error, _ in _steps(state, arrays)])
        return {"errors": errors, **{f"new_{name}": values for name, values in state.items()}}

    def is_clear_cut(self, shape: Shape, arrays: Mapping[str, Array]) -> bool:
        def is_clear(squares: Array) -> bool:
            second, first = np.sort(squares)[..., -2:].reshape(-1, 2).T
            return bool(np.all((first < -MARGIN) | (first - np.maximum(second, 0) > MARGIN)))

        return all(
            is_clear(squares) for _, squares in _steps({t.name: arrays[t.name] for t in STATE}, arrays)
        )


def _steps(state: dict[str, Array], arrays: Mapping[str, Array]) -> Iterator[tuple[float, Array]]:
    """Updates `state`. Yields each step's error, and its convolution as [filter, pooled pixel, 4]."""
    rates = arrays["rates"]
    for pixels, label in zip(arrays["pixels"], arrays["labels"].astype(int), strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(pixels / 255, (5, 5))
        windows = windows.reshape(12, 2, 12, 2, 25).swapaxes(1, 2).reshape(576, 25)
        squares = (state["f"] @ windows.T).reshape(8, 144, 4)
        pooled = np.maximum(squares.max(axis=2, keepdims=True), 0)
        outputs = sigmoid(pooled.ravel() @ state["w"])
        delta = (outputs - (np.arange(10) == label)) * outputs * (1 - outputs)
        back = (state["w"] @ delta).reshape(pooled.shape) * (squares == pooled)
        state["f_momentum"] = back.reshape(8, 576) @ windows + rates[1] * state["f_momentum"]
        state["w_momentum"] = delta + rates[1] * state["w_momentum"]
        state["f"] = descended(state["f"], state["f_momentum"], rates)
        state["w"] = descended(state["w"], np.outer(pooled, state["w_momentum"]), rates)
        yield 100 * (1 - outputs[label]), squares
