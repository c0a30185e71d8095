"""Number types: the dtype that tensors are stored in, and the precision that arithmetic is done in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class DType:
    """A floating-point type of tensors."""

    python_name: str  # imported on first use, since ml_dtypes takes most of a second
    c_type: str
    precision: str  # the default for such tensors
    header: str = ""  # that defines `c_type`

    @cached_property
    def numpy(self) -> type[np.generic]:
        found: type[np.generic] = resolve_name(self.python_name)
        return found

    @property
    def itemsize(self) -> int:
        return np.dtype(self.numpy).itemsize


DTYPES: Mapping[str, DType] = {
    "float32": DType("numpy:float32", "float", "fp32"),
    "float16": DType("numpy:float16", "__half", "fp16", "cuda_fp16.h"),
    "bfloat16": DType("ml_dtypes:bfloat16", "__nv_bfloat16", "bf16", "cuda_bf16.h"),
    "float64": DType("numpy:float64", "double", "fp64"),
}
INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
LAYOUTS = ("nchw", "nhwc")


@dataclass(frozen=True)
class Precision:
    """A class of arithmetic. Classes are ranked apart."""

    name: str
    tolerance: float  # in relative norm
    operand: str  # the kind of number that is multiplied
    operand_bytes: int
    operand_parts: int = 1  # how many of those stand for one value
    default_dtype: str = "float32"

    @property
    def allows_tensor_cores(self) -> bool:
        return self.operand in ("tf32", "fp16", "bf16")

    def as_operands(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Rounds the values to the nearest numbers that the tensor cores multiply."""
        if not self.allows_tensor_cores or self.operand_parts > 1:
            return values
        if self.operand == "tf32":  # float32 without its last 13 bits
            return ((values.view(np.uint32) + 2**12) >> 13 << 13).view(np.float32)
        narrow = numpy_type("float16" if self.operand == "fp16" else "bfloat16")
        return values.astype(narrow).astype(np.float32)


PRECISIONS: Mapping[str, Precision] = {
    "fp32": Precision("fp32", 1e-5, "fp32", 4),
    "fp64": Precision("fp64", 1e-12, "fp64", 8, default_dtype="float64"),
    "tf32x3": Precision("tf32x3", 1e-5, "tf32", 4, operand_parts=2),
    # Both have 10 fraction bits. Rounding the operands costs about 3e-4, and cutting them off about 8e-4.
    "tf32": Precision("tf32", 2e-3, "tf32", 4),
    "fp16": Precision("fp16", 2e-3, "fp16", 2),
    "bf16": Precision("bf16", 1.6e-2, "bf16", 2),  # three bits fewer
}
# The classes whose kernels each may use too: they are as accurate, and have as wide a range.
AS_GOOD = {
    "fp32": (),
    "tf32x3": ("fp32",),
    "tf32": ("tf32x3", "fp32"),
    "fp16": ("tf32", "tf32x3", "fp32"),
    "bf16": ("tf32", "tf32x3", "fp32"),
}


def precision_order(name: str) -> int:
    """Returns a sort key that puts the default first, and the tensor cores last."""
    return list(PRECISIONS).index(name)


def float_limits(dtype: type[np.generic]) -> Any:
    """Returns `numpy.finfo`, also for bfloat16."""
    finfo = np.finfo if issubclass(dtype, np.floating) else resolve_name("ml_dtypes:finfo")
    return finfo(dtype)


def numpy_type(dtype: str) -> type[np.generic]:
    """Returns the NumPy type of a name in DTYPES or INTEGERS."""
    return DTYPES[dtype].numpy if dtype in DTYPES else np.dtype(dtype).type
