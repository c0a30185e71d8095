"""What a tuned layer accepts. These checks look only at descriptions of arrays, so they need no GPU."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tuner.runtime.launch import View
from variants import Problem, UserError
from variants.model.tensor import Array, SizedTensor

ALIGNMENT = 16  # bytes: the widest vector that a kernel loads or stores


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    device: int  # the index of a GPU, or -1
    contiguous: bool = True

    @staticmethod
    def of(problem: Problem, name: str, device: int) -> "Layout":
        tensor = problem.tensors[name]
        return Layout(tensor.shape, np.dtype(problem.dtype_of(tensor)).name, device)


def check_array(name: str, given: Layout, address: int, wanted: Layout) -> None:
    if given != wanted:
        raise UserError(f"{name} {_difference(given, wanted)}")
    if address % ALIGNMENT:
        raise UserError(
            f"{name} does not start at a multiple of {ALIGNMENT} bytes, as can happen to a slice. "
            "Pass a copy of it."
        )


def check_apart(name: str, used: View, out: View) -> None:
    if used.address < out.address + out.nbytes and out.address < used.address + used.nbytes:
        raise UserError(
            f"out overlaps {name}, which is in use while out is written. Give out its own memory."
        )


def is_absent(weight: SizedTensor) -> bool:
    """Says whether the layer lacks this weight, as with BIAS=0. Kernels are given zeros for it."""
    return weight.scale == 0 and not weight.draw


def checked_weights(
    problem: Problem, in_order: Sequence[Array | None], by_name: Mapping[str, Array]
) -> dict[str, Array]:
    """Checks the weights' shapes and types, and returns them by the names that kernels use."""
    tensors = {tensor.name: tensor for tensor in problem.with_role("weight")}
    names = [*tensors, "weight", "bias"]
    given = {name: array for name, array in zip(names, in_order, strict=False) if array is not None}
    given |= by_name
    if unknown := given.keys() - tensors.keys():
        raise UserError(
            f"{problem.workload} has no {min(unknown)}. Its weights: {', '.join(tensors) or 'none'}."
        )
    for name, tensor in tensors.items():
        dtype, label = np.dtype(problem.dtype_of(tensor)), "weight" if name == "w" else name
        if is_absent(tensor):
            if name in given:
                has_flag = name.upper() in problem.operation.flags
                advice = f" For one, name the layer {problem.layer},{name.upper()}=1." if has_flag else ""
                raise UserError(f"{problem.workload} has no {label}.{advice}")
            given[name] = np.zeros(tensor.shape, dtype)
        if (array := given.get(name)) is None:
            raise UserError(f"{problem.workload} has a {label}. Pass one.")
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
                f"The {label} holds {array.dtype}, but the layer needs {dtype}. Convert it, or give `dtype`."
            )
    return given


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
