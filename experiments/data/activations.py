"""Dumps of each layer's output for one image, such as `conv1_index_0.txt`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from experiments.data.files import load_bytes
from experiments.data.text import numbered_lines, parse_numbers
from variants import UserError
from variants.errors import option
from variants.model.operation import Array


def read_activations(folder: Path, index: int, sizes: Mapping[str, int]) -> dict[str, Array]:
    """Returns the dumps that exist for these layers, flat and in the order of `sizes`."""
    folder = folder.expanduser()
    if not folder.is_dir():
        raise UserError(
            f"{folder} is not a folder. Give {option('compare')} the folder that holds the dumps."
        )
    dumps = {}
    for layer, size in sizes.items():
        names = (f"{layer}_index_{index}.txt", f"{layer}_index_{index}.txt.gz")
        if paths := [folder / name for name in names if (folder / name).is_file()]:
            dumps[layer] = _read_dump(paths[0], layer, size)
    if not dumps:
        raise UserError(
            f"{folder} has no dump of image {index}: no LAYER_index_{index}.txt for any of "
            f"{', '.join(sizes)}. Give {option('offset')} the index in the dumps' names."
        )
    return dumps


def _read_dump(path: Path, layer: str, size: int) -> Array:
    lines = numbered_lines(path, load_bytes(path))
    values = np.fromiter((number for place, line in lines for number in parse_numbers(place, line)), float)
    if values.size != size:
        raise UserError(
            f"{path} has {values.size:,} values, but {layer} puts out {size:,}. "
            "Is it cut short, or from another network?"
        )
    return values
