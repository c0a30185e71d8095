"""A network's weights: read from any of four formats and checked against it, written as safetensors."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from experiments.data.course_bin import read_course_bin
from experiments.data.files import load_bytes
from experiments.data.npz import pickle_refusal, read_npz
from experiments.data.values_txt import read_values_txt
from variants import UserError
from variants.errors import option
from variants.files import write_output
from variants.model.operation import Array

Shapes = Mapping[str, tuple[int, ...]]

# How each format starts. The order matters, since safetensors too can start with a small number.
SAFETENSORS = re.compile(rb".{4}\0{4}\{", re.DOTALL)  # the length of a JSON header, then that header
COURSE_BIN = re.compile(rb"[^\0]\0\0\0")  # the count of layers
ZIP = b"PK"
PICKLE = b"\x80"


def read_weights(path: Path, shapes: Shapes, network: str) -> dict[str, Array]:
    """Returns exactly the tensors in `shapes`, in that order, and in the precision that the file holds."""
    path = path.expanduser()
    tensors = _read_any_format(path, shapes, network)
    weights = {}
    for name, stored_name in _match(path, tensors, shapes, network).items():
        tensor = tensors[stored_name]
        if tensor.dtype.kind != "f":
            raise UserError(f"{path}: {stored_name} is of type {tensor.dtype}. Save it as float32.")
        if not _is_usable(tensor):
            raise UserError(
                f"{path}: {stored_name} has values that are NaN, infinite or too large for float32. "
                f"Use other weights, or train again with a lower {option('lr')}."
            )
        weights[name] = tensor.astype(tensor.dtype.newbyteorder("="), order="C")
    return weights


def write_weights(path: Path, weights: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    """The file appears whole or not at all, so a failure leaves earlier weights as they were."""
    from safetensors.numpy import save

    path = path.expanduser()
    for name, tensor in weights.items():
        if not _is_usable(tensor):
            raise UserError(
                f"{name} is NaN or infinite, so {path} was not written. Try a lower {option('lr')}."
            )
    content = save({name: np.ascontiguousarray(tensor) for name, tensor in weights.items()}, dict(metadata))
    write_output(path, content)


def _read_any_format(path: Path, shapes: Shapes, network: str) -> dict[str, Array]:
    """Tells the format by the content, since `write_weights` writes safetensors under any name."""
    content = load_bytes(path)
    if not content:
        raise UserError(f"{path} is empty. Copy or save it again.")
    if SAFETENSORS.match(content):
        return _read_safetensors(path, content)
    if COURSE_BIN.match(content):
        return read_course_bin(path, content, shapes, network)
    if content.startswith(ZIP):
        return read_npz(path, content)
    if content.startswith(PICKLE):
        raise pickle_refusal(path)
    if path.name.lower().endswith((".txt", ".txt.gz")) or b"torch.Size" in content:
        return read_values_txt(path, content)
    raise UserError(
        f"{path} is not a weights file. "
        f"Give {option('weights')} safetensors, .npz, or a file like values.txt "
        "or weights-86.bin."
    )


def _read_safetensors(path: Path, content: bytes) -> dict[str, Array]:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        return load(content)
    except SafetensorError:
        raise UserError(f"{path} is cut short, or does not fit its header. Copy or save it again.") from None
    except KeyError as error:
        raise UserError(f"{path} holds the type {error}, which NumPy lacks. Save it as float32.") from None


def _match(path: Path, tensors: Mapping[str, Array], shapes: Shapes, network: str) -> dict[str, str]:
    """Returns the file's name for each tensor: the same name, or that of the only one left with its shape."""
    other_network = f"{path} is not for {network}"
    unmatched = [name for name in tensors if name not in shapes]
    stored_names = {}
    for name, shape in shapes.items():
        if name in tensors:
            if (stored := tensors[name].shape) != shape:
                raise UserError(f"{other_network}: its {name} is {list(stored)}, not {list(shape)}.")
            stored_names[name] = name
            continue
        fitting = [other for other in unmatched if tensors[other].shape == shape]
        if not fitting:
            raise UserError(f"{other_network}, or is cut short: it has no {name} of shape {list(shape)}.")
        if len(fitting) > 1:
            raise UserError(
                f"{path}: both {fitting[0]} and {fitting[1]} could be {name}. Give one that name."
            )
        stored_names[name] = fitting[0]
        unmatched.remove(fitting[0])
    if unmatched:
        raise UserError(f"{other_network}, which has no place for its {unmatched[0]}.")
    return stored_names


def _is_usable(tensor: Array) -> bool:
    """Returns whether every value fits a float32. NaN fails the comparison too."""
    return bool(np.all(np.abs(tensor) <= np.finfo(np.float32).max))
