"""A network's weights: as files hold them, and as its buffers do."""

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from experiments.data import read_weights
from experiments.networks.catalogue import Network, Recipe
from experiments.networks.layers import Dense, Input, Size, Weighted
from variants.model.operation import Array

Weights = dict[str, Array]


def _weighted(network: Network) -> Iterator[tuple[Weighted, Input]]:
    return ((layer, x) for layer, x in network.placed() if isinstance(layer, Weighted))


def weight_sizes(network: Network) -> dict[str, Size]:
    return {name: size for layer, x in _weighted(network) for name, size in layer.trained_sizes(x).items()}


def load_weights(network: Network, path: Path | None = None) -> Weights:
    """Reads the network's weights from a file, by default the one that ships."""
    return read_weights(path or network.shipped_weights, weight_sizes(network), network.name)


def initial_weights(network: Network, generator: np.random.Generator) -> Weights:
    weights = {name: np.zeros(size) for name, size in weight_sizes(network).items()}
    for layer, x in _weighted(network):
        size = layer.weight_size(x)
        drawn = layer.start(generator, math.prod(size[1:]), size[0], size)
        weights[layer.weights["w"]] = drawn / layer.input_scale
    return weights


def to_buffers(
    network: Network, weights: Mapping[str, Array], recipe: Recipe | None = None
) -> dict[str, Array]:
    """Files hold a dense layer as [out, in], and the GEMM takes [in, out]."""
    recipe = recipe or network.recipe
    buffers = {**weights, "affine": np.array(network.affine)}
    for layer, _ in _weighted(network):
        if isinstance(layer, Dense):
            buffers[layer.weights["w"]] = weights[layer.weights["w"]].T
        buffers[f"{layer.name}.rates"] = np.array(
            [recipe.rate / layer.input_scale**2, recipe.momentum, recipe.decay]
        )
    return buffers


def from_buffers(network: Network, read: Callable[[str], Array]) -> Weights:
    return {
        name: np.ascontiguousarray(read(name).reshape(size[::-1]).T)
        if len(size) == 2
        else read(name).reshape(size)
        for name, size in weight_sizes(network).items()
    }
