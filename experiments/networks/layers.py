"""The kinds of layer. Each knows its shapes, and which operations make up the labs' three functions for it.

A layer's output is the buffer with its name, and the gradient there is `d.` and its name.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from experiments.networks.schedule import Schedule
from variants.model.operation import Array, Shape

Size = tuple[int, ...]
Initializer = Callable[[np.random.Generator, int, int, Size], Array]  # the numbers are fan-in and fan-out


def he_normal(generator: np.random.Generator, inputs: int, outputs: int, size: Size) -> Array:
    return generator.normal(0, (2 / inputs) ** 0.5, size)


@dataclass(frozen=True)
class Input:
    """What a layer is given: a buffer, and the size of one image in it."""

    name: str
    size: Size

    @property
    def flat(self) -> Shape:
        return {"N": math.prod(self.size)}

    @property
    def maps(self) -> Shape:
        return dict(zip("CHW", self.size, strict=True))


@dataclass(frozen=True)
class Layer:
    name: str

    def output_size(self, x: Input) -> Size:
        return x.size

    def activate(self, schedule: Schedule, x: Input) -> None:
        raise NotImplementedError

    def pass_gradient(self, schedule: Schedule, x: Input) -> None:
        """Adds the half of `calc_grads` that gives the gradient at the input."""
        raise NotImplementedError

    def _forward(self, schedule: Schedule, op: str, shape: Shape, x: Input, **more: str) -> None:
        schedule.add(schedule.function(self.name, "activate"), op, shape, y=self.name, x=x.name, **more)

    def _backward(self, schedule: Schedule, op: str, shape: Shape, of: Input, **more: str) -> None:
        schedule.add(f"{self.name}.calc_grads", op, shape, dx=f"d.{of.name}", dy=f"d.{self.name}", **more)


class Relu(Layer):
    def activate(self, schedule: Schedule, x: Input) -> None:
        self._forward(schedule, "relu", x.flat, x)

    def pass_gradient(self, schedule: Schedule, x: Input) -> None:
        self._backward(schedule, "relu_grad", x.flat, x, x=x.name)


class Sigmoid(Layer):
    """As the last layer, it is trained on half the squared error."""

    def activate(self, schedule: Schedule, x: Input) -> None:
        self._forward(schedule, "sigmoid", x.flat, x)

    def pass_gradient(self, schedule: Schedule, x: Input) -> None:
        self._backward(schedule, "sigmoid_grad", x.flat, x, y=self.name)


class Softmax(Layer):
    """The last layer, trained on the cross-entropy, whose gradient goes straight to the layer before."""

    def activate(self, schedule: Schedule, x: Input) -> None:
        self._forward(schedule, "softmax", x.flat, x)


@dataclass(frozen=True)
class Dropout(Layer):
    """Inference leaves it out."""

    percent: int

    def activate(self, schedule: Schedule, x: Input) -> None:
        self._forward(schedule, "dropout", {**x.flat, "PERCENT": self.percent}, x, key="key")

    def pass_gradient(self, schedule: Schedule, x: Input) -> None:
        shape = {**x.flat, "PERCENT": self.percent}
        schedule.add(
            f"{self.name}.calc_grads", "dropout", shape, y=f"d.{x.name}", x=f"d.{self.name}", key="key"
        )


@dataclass(frozen=True)
class Pool(Layer):
    side: int

    def output_size(self, x: Input) -> Size:
        return x.size[0], *(-(-length // self.side) for length in x.size[1:])

    def activate(self, schedule: Schedule, x: Input) -> None:
        self._forward(schedule, "pool", {**x.maps, "POOL": self.side}, x)

    def pass_gradient(self, schedule: Schedule, x: Input) -> None:
        self._backward(schedule, "pool_grad", {**x.maps, "POOL": self.side}, x, x=x.name)


@dataclass(frozen=True, kw_only=True)
class Weighted(Layer):
    """Without a bias it still has that buffer, which stays zero."""

    bias: bool = True
    start: Initializer = he_normal
    input_scale: float = 1.0  # how large its inputs are; initial weights and learning rate are scaled by it
    op: ClassVar[str]

    def shape(self, x: Input) -> Shape:
        raise NotImplementedError

    def weight_size(self, x: Input) -> Size:
        """Returns the size of the weights, as weight files have it."""
        raise NotImplementedError

    @property
    def weights(self) -> dict[str, str]:
        return {"w": f"{self.name}.weight", "bias": f"{self.name}.bias"}

    def trained_sizes(self, x: Input) -> dict[str, Size]:
        """Returns the size of its weights, and of its bias if it has one, by the name of the buffer."""
        size = self.weight_size(x)
        return {self.weights["w"]: size} | ({self.weights["bias"]: size[:1]} if self.bias else {})

    def activate(self, schedule: Schedule, x: Input) -> None:
        self._forward(schedule, self.op, {**self.shape(x), "BIAS": int(self.bias)}, x, **self.weights)

    def pass_gradient(self, schedule: Schedule, x: Input) -> None:
        self._backward(schedule, f"{self.op}_grad_input", self.shape(x), x, w=self.weights["w"])

    def weight_gradient(self, schedule: Schedule, x: Input, dy: str) -> None:
        """Adds the half of `calc_grads` that gives the gradient at the weights."""
        outputs = {f"d{tensor}": f"d.{buffer}" for tensor, buffer in self.weights.items()}
        schedule.add(
            f"{self.name}.weight_grads", f"{self.op}_grad_weights", self.shape(x), **outputs, dy=dy, x=x.name
        )

    def with_momentum(self, schedule: Schedule, gradient: str, shape: Shape) -> str:
        """Returns the buffer that takes the gradient's place."""
        speed = f"{gradient}.momentum"
        buffers = {"new_v": speed, "v": speed, "gradient": gradient, "rates": f"{self.name}.rates"}
        schedule.add(f"{self.name}.fix_weights", "momentum", shape, **buffers)
        return speed

    def descend(self, schedule: Schedule, x: Input, has_momentum: bool) -> None:
        for weight, size in self.trained_sizes(x).items():
            shape, gradient = {"B": 1, "N": math.prod(size)}, f"d.{weight}"
            gradient = self.with_momentum(schedule, gradient, shape) if has_momentum else gradient
            buffers = {"new_w": weight, "w": weight, "gradient": gradient, "rates": f"{self.name}.rates"}
            schedule.add(f"{self.name}.fix_weights", "descend", shape, **buffers)


@dataclass(frozen=True)
class Conv(Weighted):
    maps: int
    side: int
    op = "conv"

    def output_size(self, x: Input) -> Size:
        return self.maps, *(length - self.side + 1 for length in x.size[1:])

    def shape(self, x: Input) -> Shape:
        return {**x.maps, "M": self.maps, "K": self.side}

    def weight_size(self, x: Input) -> Size:
        return self.maps, x.size[0], self.side, self.side


@dataclass(frozen=True)
class Dense(Weighted):
    outputs: int
    momentum_by_output: bool = False  # simple-cnn's way: one momentum for each output, not for each weight
    op = "gemm"

    def output_size(self, x: Input) -> Size:
        return (self.outputs,)

    def shape(self, x: Input) -> Shape:
        return {"K": math.prod(x.size), "N": self.outputs}

    def weight_size(self, x: Input) -> Size:
        return self.outputs, math.prod(x.size)
