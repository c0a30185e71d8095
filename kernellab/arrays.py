"""The arrays and structs that `tune` is given, as the numbers that a kernel sees."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.lib.recfunctions import repack_fields

from variants.model.precision import DTYPES, INTEGERS
from variants.model.tensor import Array


def to_numpy(value: Any) -> Any:
    """Brings one of PyTorch's or CuPy's arrays to the host. Anything else stays as it is."""
    if hasattr(value, "detach"):
        import ml_dtypes
        import torch

        tensor, name = value.detach().cpu(), str(value.dtype).removeprefix("torch.")
        if not hasattr(ml_dtypes, name):
            return tensor.numpy()
        return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}")).numpy().view(getattr(ml_dtypes, name))
    return value.get(order="A") if hasattr(value, "__cuda_array_interface__") else value


def in_c_layout(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy packs a record's fields, and C pads them. One that has padding already is left alone."""
    is_packed = dtype.names and repack_fields(dtype, recurse=True) == dtype
    return repack_fields(dtype, align=True, recurse=True) if is_packed else dtype


@dataclass(frozen=True)
class Form:
    """How an array lies in memory. A complex number is two reals, and a type that we lack is its bytes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"]

    @staticmethod
    def of(array: Array) -> "Form":
        return Form(
            array.shape, in_c_layout(array.dtype.newbyteorder("=")), "F" if np.isfortran(array) else "C"
        )

    @property
    def number(self) -> np.dtype[Any]:
        fields = {field[0].base for field in (self.dtype.fields or {}).values()}
        one = np.dtype(f"f{self.dtype.itemsize // 2}") if self.dtype.kind == "c" else self.dtype
        one = fields.pop() if len(fields) == 1 else one
        return one if one.name in (*DTYPES, *INTEGERS) else np.dtype(np.uint8)

    def stored(self, values: Array) -> Array:
        """Returns a copy with its axes in the order of memory. Plain numbers keep their own type."""
        values = values.reshape(self.shape, order="A" if values.ndim == 1 else "C")
        values = np.atleast_1d(values.T if self.order == "F" else values)
        if self.dtype == self.number or self.dtype.kind == "b":
            return values.astype(np.uint8 if values.dtype.kind == "b" else values.dtype, order="C")
        stored = np.zeros(values.shape, self.dtype)  # so that padding has a value
        stored[...] = values
        return stored.view(self.number)

    def restored(self, numbers: Array) -> Array:
        return numbers.ravel().view(self.dtype).reshape(self.shape, order=self.order)
