"""B steps of simple-cnn's training, one image after another, as one operation."""

from collections.abc import Iterator, Mapping

import numpy as np

from variants.inference.sigmoid import sigmoid
from variants.model.operation import operation
from variants.model.tensor import Array, Tensor
from variants.training.descend import descend

STATE = {
    "f": Tensor(filter=8, tap=25, scale=0.2),
    "w": Tensor(1152, 10, scale=0.03),
    "f_momentum": Tensor(filter=8, tap=25, scale=0.1),
    "w_momentum": Tensor(column=10, scale=0.1),  # one for each output, as the lab has it
}
MARGIN = 2e-6  # some ten times the rounding error of a float32 sum here


def stable_rates(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    """A larger learning rate would magnify rounding errors from step to step."""
    usual = np.array([0.004, 0.6, 0.01])
    return generator.uniform(0.8 * usual, 1.2 * usual, size)


def has_no_near_ties(**given: Array) -> bool:
    def is_clear(squares: Array) -> bool:
        second, first = np.sort(squares)[..., -2:].reshape(-1, 2).T
        return bool(np.all((first < -MARGIN) | (first - np.maximum(second, 0) > MARGIN)))

    return all(is_clear(squares) for _, squares in _steps({name: given[name] for name in STATE}, given))


@operation(
    sizes=(),
    outputs={"errors": Tensor(image="B"), **{f"new_{name}": tensor for name, tensor in STATE.items()}},
    inputs={
        "pixels": Tensor(image="B", row=28, column=28, dtype="uint8", values=(0, 256)),
        "labels": Tensor(image="B", dtype="uint8", values=(0, 10)),
        **STATE,
    },
    weights={"rates": Tensor(number=3, values=stable_rates)},
    flops="2 * B * (2 * 8 * 24 * 24 * 25 + 3 * 1152 * 10)",
    has_no_near_ties=has_no_near_ties,
)
def simple_cnn(**given: Array) -> dict[str, Array]:
    state = {name: given[name] for name in STATE}
    errors = np.array([error for error, _ in _steps(state, given)])
    return {"errors": errors, **{f"new_{name}": values for name, values in state.items()}}


def _steps(state: dict[str, Array], arrays: Mapping[str, Array]) -> Iterator[tuple[float, Array]]:
    """Updates `state`. Yields each step's error, and its convolution as [filter, pooled pixel, 4]."""
    rates = arrays["rates"]
    for pixels, label in zip(arrays["pixels"], arrays["labels"], strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(pixels / 255, (5, 5))
        windows = windows.reshape(12, 2, 12, 2, 25).swapaxes(1, 2).reshape(576, 25)
        squares = (state["f"] @ windows.T).reshape(8, 144, 4)
        pooled = np.maximum(squares.max(axis=2, keepdims=True), 0)
        outputs = sigmoid(pooled.ravel() @ state["w"])
        delta = (outputs - (np.arange(10) == label)) * outputs * (1 - outputs)
        back = (state["w"] @ delta).reshape(pooled.shape) * (squares == pooled)
        state["f_momentum"] = back.reshape(8, 576) @ windows + rates[1] * state["f_momentum"]
        state["w_momentum"] = delta + rates[1] * state["w_momentum"]
        state["f"] = descend(state["f"], state["f_momentum"], rates)
        state["w"] = descend(state["w"], np.outer(pooled, state["w_momentum"]), rates)
        yield 100 * (1 - outputs[label]), squares
