"""A kernel's arguments, and the one packer that the GPU, the emulator and `export` share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from variants.header.tensor_map import TensorMap

# A string names a tensor or workspace; None is the null pointer to a tensor that the problem lacks. Bytes
# are a struct.
Argument = str | None | int | float | bytes | TensorMap
TENSOR_MAP = np.dtype((np.void, 128))


def array_of(argument: Argument) -> str | None:
    """Returns the tensor or workspace that the argument gives the kernel access to."""
    if isinstance(argument, TensorMap):
        return argument.of
    return argument if isinstance(argument, str) else None


def pack(
    arguments: Sequence[Argument],
    parameters: Sequence[np.dtype[Any] | None],
    address: Callable[[str], int],
    encode: Callable[[TensorMap], bytes],
) -> list[np.generic]:
    """Packs each argument as a NumPy scalar of its parameter's size. `parameters` has the scalars' types."""

    def packed(argument: Argument, dtype: np.dtype[Any] | None) -> Any:
        if isinstance(argument, TensorMap):
            return np.void(encode(argument).ljust(TENSOR_MAP.itemsize, b"\0"))
        if isinstance(argument, bytes):
            return np.void(argument)
        if argument is None or isinstance(argument, str):
            return np.uint64(address(argument) if argument else 0)
        return next(np.array([argument]).astype(dtype).flat)

    return list(map(packed, arguments, parameters))
