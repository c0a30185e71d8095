"""The networks. A new one is a declaration like these, and needs no other code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from experiments.networks.layers import (
    Conv,
    Dense,
    Dropout,
    Initializer,
    Input,
    Layer,
    Pool,
    Relu,
    Sigmoid,
    Size,
    Softmax,
)
from variants import UserError
from variants.errors import suggestion
from variants.model.operation import Array


@dataclass(frozen=True)
class Recipe:
    """Stochastic gradient descent, over the images in file order."""

    batch: int
    rate: float
    momentum: float = 0.0
    decay: float = 0.0  # weight decay: the share of each weight that a step removes
    epochs: int = 1
    fixed_batch: bool = False


@dataclass(frozen=True)
class OneKernel:
    """An operation that does the work of a whole network, and the buffers of its tensors."""

    op: str
    buffers: Mapping[str, str]


@dataclass(frozen=True)
class Network:
    name: str
    data_set: str
    image: Size
    affine: tuple[float, float]  # from a pixel of 0 to 255 to the input: a factor and a shift
    layers: Sequence[Layer] = field(repr=False)
    batches: tuple[int, ...]  # for inference: the default, then the others that its lab reports
    recipe: Recipe
    lab_trains: bool = False  # whether its lab measures training rather than inference
    inference_kernel: OneKernel | None = None
    training_kernel: OneKernel | None = None

    @property
    def shipped_weights(self) -> Path:
        return Path(__file__).parent / "weights" / f"{self.name}.safetensors"

    def placed(self, training: bool = False) -> list[tuple[Layer, Input]]:
        """Returns each layer with its input."""
        x, found = Input("input", self.image), []
        for layer in self.layers:
            if training or not isinstance(layer, Dropout):
                found.append((layer, x))
                x = Input(layer.name, layer.output_size(x))
        return found


def _uniform_up_to(total: float) -> Initializer:
    return lambda generator, inputs, outputs, size: generator.uniform(0, total / inputs, size)


def _small_normal(generator: np.random.Generator, inputs: int, outputs: int, size: Size) -> Array:
    return generator.normal(0, (inputs * outputs) ** -0.5, size)


LENET86 = Network(
    name="lenet86",
    data_set="fashion-mnist",
    image=(1, 86, 86),
    affine=(1, 0),
    layers=[
        *(Conv("conv1", 4, 7, bias=False, input_scale=128), Relu("relu1"), Pool("pool1", 2)),
        *(Conv("conv2", 16, 7, bias=False), Relu("relu2"), Pool("pool2", 4)),
        *(Dense("fc1", 32), Relu("relu3"), Dense("fc2", 10), Softmax("softmax")),
    ],
    batches=(1000,),
    recipe=Recipe(batch=50, rate=0.005, momentum=0.9, epochs=4),
)
LENET5 = Network(
    name="lenet5",
    data_set="cifar-10",
    image=(3, 32, 32),
    affine=(2 / 255, -1),
    layers=[
        *(Conv("conv1", 6, 5), Relu("relu1"), Pool("pool1", 2)),
        *(Conv("conv2", 16, 5), Relu("relu2"), Pool("pool2", 2)),
        *(Dense("fc1", 120), Relu("relu3"), Dense("fc2", 84), Relu("relu4")),
        *(Dense("fc3", 10), Softmax("softmax")),
    ],
    batches=(128, 1),
    recipe=Recipe(batch=50, rate=0.004, momentum=0.9, decay=2e-4, epochs=12),
    inference_kernel=OneKernel(
        "lenet5",
        {"y": "softmax", "x": "input"}
        | {
            f"{layer}_{kind}": f"{layer}.{kind}"
            for layer in ("conv1", "conv2", "fc1", "fc2", "fc3")
            for kind in ("weight", "bias")
        },
    ),
)
_SIMPLE_CNN_STATE = {
    "f": "conv1.weight",
    "w": "fc1.weight",
    "f_momentum": "d.conv1.weight.momentum",
    "w_momentum": "d.fc1.momentum",
}
SIMPLE_CNN = Network(
    name="simple-cnn",
    data_set="mnist",
    image=(1, 28, 28),
    affine=(1 / 255, 0),
    layers=[
        *(Conv("conv1", 8, 5, bias=False, start=_uniform_up_to(1)), Relu("relu1"), Pool("pool1", 2)),
        Dense("fc1", 10, momentum_by_output=True, bias=False, start=_uniform_up_to(2.19722)),
        Sigmoid("sigmoid"),
    ],
    batches=(1000,),
    recipe=Recipe(batch=1, rate=0.01, momentum=0.6, decay=1e-5, fixed_batch=True),
    lab_trains=True,
    training_kernel=OneKernel(
        "simple_cnn",
        {
            "errors": "errors",
            "pixels": "pixels",
            "labels": "labels",
            "rates": "conv1.rates",
            **_SIMPLE_CNN_STATE,
        }
        | {f"new_{tensor}": buffer for tensor, buffer in _SIMPLE_CNN_STATE.items()},
    ),
)
MLP = Network(
    name="mlp",
    data_set="mnist",
    image=(1, 28, 28),
    affine=(1 / 127.5, -1),
    layers=[
        *(Dense("fc1", 1024, start=_small_normal), Dropout("dropout", 40), Relu("relu1")),
        *(Dense("fc2", 10, start=_small_normal), Softmax("softmax")),
    ],
    batches=(1000,),
    recipe=Recipe(batch=100, rate=0.1, epochs=2),
    lab_trains=True,
)
NETWORKS = {network.name: network for network in (LENET86, LENET5, SIMPLE_CNN, MLP)}


def find_network(name: str) -> Network:
    if (key := name.strip().lower()) not in NETWORKS:
        raise UserError(f"Unknown network {name!r}. {suggestion(name, NETWORKS)}")
    return NETWORKS[key]
