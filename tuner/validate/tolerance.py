"""How far an output may be from the reference."""

import re
from dataclasses import dataclass, replace

import numpy as np

from tuner.devices.base import Buffer, Deviation
from variants import Problem
from variants.model.precision import DTYPES, float_limits

HALF_SUM = re.compile(
    r"\b(?:add|sub|fma)(?:\.[a-z]+)*\.b?f16(?:x2)?\s"  # atomics too
    r"|mma(?:_async)?\.[\w.]*?m\d+n\d+k\d+(?:\.row|\.col)*\.f16\."  # the first type is that of the sums
)
TERMS_PER_TOLERANCE = 32  # a 16-bit sum of so many terms errs by about 40% of the class's tolerance
LOOSEST = 0.1
FEW_ELEMENTS = 32  # the error of fewer is too much a matter of chance
SAMPLED_RUNS, RUN_LENGTH = 32, 2048  # of elements, from which a large output's typical size is found
GAP, FEWEST_BELOW_GAP = 100, 4  # values that lie so many times above all smaller ones are outliers
NOISE = 1e-5  # what lies below a gap and below this may be zeros with rounding errors
RMS_PER_MEDIAN = 1.48  # of the magnitudes of normally distributed numbers
FLUSHED = 1e-32  # a card may flush float32 below 1e-38 to zero, also on the way to a larger result


@dataclass(frozen=True)
class Tolerance:
    """For errors that are each relative to their element's size, or to a larger one that `Draw` gives it."""

    norm: float  # for their root mean square
    element: float  # for each. It is 0 for integers, unless the operation gives a tolerance

    @staticmethod
    def of(problem: Problem, output: str, ptx: str = "", precision: str = "") -> "Tolerance":
        """`ptx` is that of the kernels that ran, and `precision` their class if it is not the problem's."""
        if problem.tensors[output].is_integer and not problem.operation.tolerance:
            return Tolerance(np.inf, 0)
        problem = _in_dtype_of(problem.in_form(precision, None, None) if precision else problem, output)
        norm = problem.tolerance
        if problem.precision.operand_bytes == 2 and HALF_SUM.search(ptx):
            # Each addition is rounded, so the error grows as the square root of their number.
            terms = problem.operation.terms(problem.shape)
            norm = min(LOOSEST, problem.precision.tolerance * (1 + terms / TERMS_PER_TOLERANCE) ** 0.5)
        return Tolerance(norm, norm * (5 if problem.real.itemsize == 2 else 10))

    @staticmethod
    def of_type(problem: Problem, tensor: str) -> float:
        """The tolerance in norm that goes with a tensor's type, or the operation's if that is stricter."""
        problem = _in_dtype_of(problem, tensor)
        return min(problem.tolerance, problem.precision.tolerance / (2 if problem.real.itemsize == 2 else 1))

    @property
    def is_exact(self) -> bool:
        return not self.element

    def for_sums_of_like_terms(self, problem: Problem) -> "Tolerance":
        """Where terms are alike, their rounding errors do not cancel, and grow with the length of the sum."""
        inputs, outputs = problem.with_role("input"), problem.with_role("output")
        shrinkage = max((t.size for t in inputs), default=1) / min(t.size for t in outputs)
        length = max(shrinkage, *(max(tensor.shape) for tensor in problem.tensors.values()))
        rounding = 2.0**-53 if problem.dtype == "float64" else 2.0**-24
        factor = max(1, length * rounding / 4 / self.norm)
        return replace(self, norm=self.norm * factor, element=self.element * factor)

    def admits(self, deviation: Deviation) -> bool:
        allowed: float = self.norm * max(1, FEW_ELEMENTS / deviation.size) ** 0.5
        return not deviation.wrong and deviation.error <= allowed


def typical_size(expected: Buffer, dtype: type[np.generic]) -> float:
    """Returns the size of a middling element. Each value counts once, and outliers not at all."""
    if expected.size <= SAMPLED_RUNS * RUN_LENGTH:
        sample = expected.read()
    else:
        starts = np.random.default_rng(0).integers(expected.size - RUN_LENGTH, size=SAMPLED_RUNS)
        sample = np.concatenate([expected.read(start, start + RUN_LENGTH) for start in starts])
    with np.errstate(all="ignore"):
        sizes = np.abs(sample.astype(np.float64 if dtype == np.float64 else np.float32))
    sizes = np.unique(sizes[np.isfinite(sizes) & (sizes > 0)])
    gaps = np.flatnonzero((sizes[1:] / GAP > sizes[:-1]) & (sizes[:-1] > NOISE)) + 1
    sizes = sizes[: min(gaps[gaps >= FEWEST_BELOW_GAP], default=sizes.size)]
    middling = RMS_PER_MEDIAN * float(sizes[(sizes.size - 1) // 2]) if sizes.size else 0
    if np.dtype(dtype).kind in "iu":
        return max(middling, 1)
    return max(middling, float(float_limits(dtype).smallest_normal), 0 if dtype == np.float64 else FLUSHED)


def _in_dtype_of(problem: Problem, name: str) -> Problem:
    """A tensor with a type of its own is held to that type. float64 gains nothing from coarser inputs."""
    if problem.operation.is_built_in or not problem.tensors[name].dtype:
        return problem
    dtypes = {name: np.dtype(problem.dtype_of(tensor)).name for name, tensor in problem.tensors.items()}
    is_coarsened = dtypes[name] == "float64" and DTYPES.keys() & dtypes.values() != {"float64"}
    return (
        problem if is_coarsened or dtypes[name] not in DTYPES else problem.in_form(None, dtypes[name], None)
    )
