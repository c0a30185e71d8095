"""How far an output may be from the reference."""

import re
from dataclasses import dataclass

import numpy as np

from tuner.compile import Binary
from variants import Problem
from variants.model.precision import DTYPES

HALF_SUM = re.compile(
    r"\b(?:add|sub|fma)(?:\.[a-z]+)*\.b?f16(?:x2)?\s"  # atomics too
    r"|mma(?:_async)?\.[\w.]*?m\d+n\d+k\d+(?:\.row|\.col)*\.f16\."  # the first type is that of the sums
)
TERMS_PER_TOLERANCE = 32  # a 16-bit sum of so many terms errs by about 40% of the class's tolerance
LOOSEST = 0.1


@dataclass(frozen=True)
class Tolerance:
    norm: float
    element: float  # relative to the element or to a typical one, whichever is larger

    @staticmethod
    def of(problem: Problem, binary: Binary | None = None, output: str = "") -> "Tolerance":
        if binary and binary.precision:
            problem = problem.in_form(binary.precision, None, None)
        if output and not problem.operation.is_built_in and problem.tensors[output].dtype:
            problem = _in_dtype_of(problem, output)
        norm = problem.tolerance
        if binary and problem.precision.operand_bytes == 2 and HALF_SUM.search(binary.cubin.ptx):
            # Each addition is rounded, so the error grows as the square root of their number.
            terms = problem.operation.terms(problem.shape)
            norm = min(LOOSEST, problem.precision.tolerance * (1 + terms / TERMS_PER_TOLERANCE) ** 0.5)
        return Tolerance(norm, norm * (5 if problem.real.itemsize == 2 else 10))


def _in_dtype_of(problem: Problem, output: str) -> Problem:
    """An output with a type of its own is held to that type. float64 gains nothing from coarser inputs."""
    dtypes = {name: np.dtype(problem.dtype_of(tensor)).name for name, tensor in problem.tensors.items()}
    is_coarsened = dtypes[output] == "float64" and DTYPES.keys() & dtypes.values() != {"float64"}
    return (
        problem
        if is_coarsened or dtypes[output] not in DTYPES
        else problem.in_form(None, dtypes[output], None)
    )
