"""How far an output may be from the reference."""

import re
from dataclasses import dataclass

from tuner.compile import Binary
from variants import Problem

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
    def of(problem: Problem, binary: Binary | None = None) -> "Tolerance":
        if binary and binary.precision:
            problem = problem.in_form(binary.precision, None, None)
        norm = problem.tolerance
        if binary and problem.precision.operand_bytes == 2 and HALF_SUM.search(binary.cubin.ptx):
            # Each addition is rounded, so the error grows as the square root of their number.
            terms = problem.operation.terms(problem.shape)
            norm = min(LOOSEST, problem.precision.tolerance * (1 + terms / TERMS_PER_TOLERANCE) ** 0.5)
        return Tolerance(norm, norm * (5 if problem.real.itemsize == 2 else 10))
