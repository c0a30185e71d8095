"""What ends a layer: y = activation(sum + bias + residual). include/epilogue.cuh is the device's side."""

import math
from collections.abc import Callable

import numpy as np

from variants.model.tensor import Array

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "RELU": lambda y: np.maximum(y, 0),
    "RELU6": lambda y: np.clip(y, 0, 6),
    "SILU": lambda y: y * np.exp(-np.logaddexp(0, -y)),
    "HARDSWISH": lambda y: y * np.clip(y + 3, 0, 6) / 6,
    "GELU": lambda y: y * np.vectorize(math.erfc, [y.dtype])(-y / math.sqrt(2)) / 2,
}
FLAGS = ("BIAS", "RESIDUAL", *ACTIVATIONS)
DERIVED = {"ACTIVATION": " + ".join(f"{i} * {name}" for i, name in enumerate(ACTIVATIONS, start=1))}
ONE_ACTIVATION = f"{' + '.join(ACTIVATIONS)} <= 1  # a layer has at most one of {', '.join(ACTIVATIONS)}"
# ReLU6 and hardswish bend at 6 and 3, which sums near 1 never reach.
WEIGHT_SCALE = "(4 if RELU6 or HARDSWISH else 1)"


def finish(y: Array, residual: Array | None, activation: int) -> Array:
    if residual is not None:
        y = y + residual
    return list(ACTIVATIONS.values())[activation - 1](y) if activation else y
