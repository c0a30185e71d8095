"""What a tuned layer accepts. These checks look only at descriptions of arrays, so they need no GPU."""

from typing import NamedTuple

import numpy as np

from variants import Problem, UserError
from variants.operation import Array

ALIGNMENT = 16  # bytes: the widest vector that a kernel loads or stores


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    device: int  # the index of a GPU, or -1
    contiguous: bool = True

    @staticmethod
    def of(problem: Problem, name: str, device: int) -> "Layout":
        return Layout(problem.tensors[name].shape, np.dtype(problem.precision.dtype).name, device)


def check_array(name: str, given: Layout, address: int, wanted: Layout) -> None:
    if given != wanted:
        raise UserError(f"{name} {_difference(given, wanted)}")
    if address % ALIGNMENT:
        raise UserError(
            f"{name} does not start at a multiple of {ALIGNMENT} bytes, as can happen to a slice. "
            "Pass a copy of it."
        )


def check_apart(x_address: int, x_bytes: int, out_address: int, out_bytes: int) -> None:
    if x_address < out_address + out_bytes and out_address < x_address + x_bytes:
        raise UserError("out overlaps x, which is still read while out is written. Give out its own memory.")


def checked_weights(problem: Problem, weight: Array, bias: Array | None) -> dict[str, Array]:
    """By the names that kernels know them by. A layer without a bias gets zeros."""
    if problem.shape["BIAS"] and bias is None:
        raise UserError(f"{problem.workload} has a bias. Pass one, or name a shape without BIAS=1.")
    if bias is not None and not problem.shape["BIAS"]:
        raise UserError(f"{problem.workload} has no bias. For one, name the layer {problem.layer},BIAS=1.")
    dtype = np.dtype(problem.precision.dtype)
    arrays = {"w": weight, "bias": np.zeros(problem.tensors["bias"].shape, dtype) if bias is None else bias}
    for label, (name, array) in zip(("weight", "bias"), arrays.items(), strict=True):
        tensor = problem.tensors[name]
        if array.shape != tensor.shape:
            advice = (
                "Transpose it." if array.shape == tensor.shape[::-1] else "Name the layer that it is for."
            )
            raise UserError(
                f"The {label} has the shape {array.shape}, but {problem.workload} needs {tensor.shape}: "
                f"{', '.join(tensor.axes)}. {advice}"
            )
        if array.dtype != dtype:
            raise UserError(
                f"The {label} holds {array.dtype}, but {problem.precision.name} needs {dtype}. "
                "Convert it, or choose another precision."
            )
    return arrays


def _difference(given: Layout, wanted: Layout) -> str:
    if given.device != wanted.device:
        place = f"GPU {given.device}" if given.device >= 0 else "the CPU"
        return f"is on {place}, but the layer is on GPU {wanted.device}. Move it there."
    if given.shape != wanted.shape:
        return (
            f"has the shape {tuple(given.shape)}, but the layer was built for {wanted.shape}. "
            "Each shape and batch needs a layer of its own."
        )
    if given.dtype != wanted.dtype:
        return f"holds {given.dtype}, but the layer needs {wanted.dtype}. Convert it."
    return (
        "is not contiguous in row-major order: it may be a slice, transposed or channels-last. "
        "Use .contiguous() or cupy.ascontiguousarray."
    )
