"""What an operation's `peer.py` is made of. It defines `forms(problem)`, which returns a list of `Form`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from variants.model.operation import Shape

Tensors = dict[str, Any]  # PyTorch's, by name


@dataclass(frozen=True)
class Form:
    """One way to call a vendor's library. Only `run` is timed, and the fastest form counts."""

    library: str
    description: str
    run: Callable[[Tensors], Any]  # returns the output
    arrange: Callable[[Tensors], Tensors] = dict  # from our layout to the one that `run` takes
    finish: Callable[[Any, Tensors], Any] = lambda output, _: output  # the rest of the work, and our layout


def has_epilogue(shape: Shape) -> bool:
    return bool(shape["BIAS"] or shape["RESIDUAL"] or shape["ACTIVATION"])


def epilogue(shape: Shape, y: Any, bias: Any, residual: Any) -> Any:
    """Computes activation(y + bias + residual), with one PyTorch kernel for each step. It overwrites `y`."""
    from torch.nn import functional

    if shape["BIAS"]:
        y += bias
    if shape["RESIDUAL"]:
        y += residual
    if shape["GELU"]:
        return functional.gelu(y)
    for name in ("RELU", "RELU6", "SILU", "HARDSWISH"):
        if shape[name]:
            getattr(functional, name.lower())(y, inplace=True)
    return y
