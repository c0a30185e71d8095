"""The files that networks read and write: data sets, weights, pictures and activation dumps."""

from experiments.data.activations import read_activations
from experiments.data.catalogue import CLASS_NAMES, open_data_set
from experiments.data.pictures import read_picture, save_pictures
from experiments.data.weights import read_weights, write_weights

__all__ = [
    "CLASS_NAMES",
    "open_data_set",
    "read_activations",
    "read_picture",
    "read_weights",
    "save_pictures",
    "write_weights",
]
