"""`fix_weights`: momentum, and the step down the gradient."""

from collections.abc import Mapping

import numpy as np

from variants.inference.activations import Elementwise, rows_of
from variants.operation import Array, Shape, Tensor


def _large_rates(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
    """Far above real ones, so that a wrong update cannot hide behind the weight that it is added to."""
    return generator.uniform(0.2, 0.8, size)


RATES = Tensor("rates", "weight", {"number": 3}, draw=_large_rates)  # learning rate, momentum, decay


def descended(weights: Array, gradient: Array, rates: Array) -> Array:
    result: Array = weights - (rates[0] * gradient + rates[2] * weights)
    return result


class Momentum(Elementwise):
    name = "momentum"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        rows = rows_of(shape)
        return (
            Tensor("new_v", "output", rows),
            Tensor("v", "input", rows),
            Tensor("gradient", "input", rows),
            RATES,
        )

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"new_v": arrays["gradient"] + arrays["rates"][1] * arrays["v"]}


class Descend(Elementwise):
    name = "descend"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        rows = rows_of(shape)
        return (
            Tensor("new_w", "output", rows),
            Tensor("w", "input", rows),
            Tensor("gradient", "input", rows),
            RATES,
        )

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"new_w": descended(arrays["w"], arrays["gradient"], arrays["rates"])}
