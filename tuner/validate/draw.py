"""One set of test data, what must come of it, and how far each output element may be off."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np

from tuner.devices.base import Buffer, Deviation, Device, download
from tuner.devices.program import Buffers
from tuner.validate.inputs import InputKind
from tuner.validate.tolerance import Tolerance, typical_size
from variants import Problem, UserError
from variants.model.precision import float_limits
from variants.model.tensor import Array

SIBLINGS = 3  # draws of the same kind that tell how large a typical element is
FEWEST_JITTERS, MOST_JITTERS = 2, 12  # pairs of them
JITTER_COST = 5 * 10**8  # that more than the fewest may add up to


class Draw:
    """An element may be off by the tolerance, relative to the largest of three sizes.

    They are half its own size, that of a typical element, and what follows from how far the reference moves
    when its inputs are rounded. The last is costly, so it is worked out only for an output that needs it.
    """

    def __init__(
        self,
        device: Device,
        problem: Problem,
        kind: InputKind,
        scalars: Mapping[str, float],
        make_inputs: Callable[[], Buffers],
        least_sizes: Mapping[str, float],
    ) -> None:
        self._device, self._problem, self._make_inputs = device, problem, make_inputs
        self.kind, self.scalars = kind, scalars
        self.given = make_inputs()
        self.expected = self._reference(self.given)
        self.typical = {
            name: max(self._typical_size(name, values), least_sizes.get(name, 0))
            for name, values in self.expected.items()
        }

    def compare(self, name: str, got: Buffer, tolerance: Tolerance) -> tuple[Deviation, float | Array]:
        """Returns the deviation, and the sizes that the errors of small elements were relative to."""
        expected, floor = self.expected[name], self.typical[name]
        if not self._problem.tensors[name].is_integer:
            deviation = got.deviation(expected, tolerance.element, floor)
        elif got.dtype == expected.dtype and got.equals(expected):
            return Deviation(0, got.size, 0, 0), floor
        else:
            deviation = Deviation.between(got.read(), expected.read(), tolerance.element, floor)
        if tolerance.admits(deviation) or self._problem.operation.has_fixed_answer:
            return deviation, floor
        floor = self._usual_sizes[name]
        if not self._device.uses_numpy(self._problem):  # too large to be studied on the host
            return got.deviation(expected, tolerance.element, floor), floor
        floors = self._floors(name, tolerance)
        return Deviation.between(got.read(), expected.read(), tolerance.element, floors), floors

    def is_beyond_the_type(self, tolerances: Mapping[str, Tolerance]) -> bool:
        """Whether the reference itself overflows or misses the tolerance, computed in the kernel's types."""
        if any(map(self._overflows_its_type, self.expected)):
            return True
        if not self._device.uses_numpy(self._problem):
            return False
        overflows: list[str] = []
        with np.errstate(all="ignore", over="call", call=lambda kind, _: overflows.append(kind)):
            try:
                given = self._stored(download(self._problem, self.given))
                outputs = self._stored(self._problem.reference(given, self.scalars))
            except UserError:
                return False  # it needs float64, which says nothing about these inputs
        for name, values in outputs.items():
            expected, tolerance = self.expected[name].read(), tolerances[name]
            floors = np.maximum(self._usual_sizes[name], self._floors(name, tolerance))
            if not tolerance.admits(Deviation.between(values.ravel(), expected, tolerance.element, floors)):
                return True
            if overflows and not np.isfinite(values.astype(np.float64)).all():
                return True
        return False

    def _overflows_its_type(self, name: str) -> bool:
        tensor, sizes = self._problem.tensors[name], np.abs(self.expected[name].read())
        largest = np.inf if tensor.is_integer else float(float_limits(self._problem.dtype_of(tensor)).max)
        return bool((np.isfinite(sizes) & (sizes > largest)).any())

    def _floors(self, name: str, tolerance: Tolerance) -> Array:
        expected = self.expected[name].read()
        if not self.kind.is_promised:  # ties are meant here, and no one result is right in place of a NaN
            usual = 0 if tolerance.is_exact else self._usual_sizes[name]
            return np.where(np.isnan(expected.astype(np.float64)), np.inf, usual)
        if tolerance.is_exact:
            return self._movement[name]
        return np.maximum(self._usual_sizes[name], self._movement[name] / (2 * self._jitter))

    @cached_property
    def _usual_sizes(self) -> dict[str, float]:
        """Where outputs or weights are few, all elements of one draw may be small by chance."""
        sizes = dict(self.typical)
        for _ in range(SIBLINGS):
            with suppress(UserError):
                for name, values in self._reference(self._make_inputs()).items():
                    sizes[name] = max(sizes[name], self._typical_size(name, values))
        return sizes

    @property
    def _jitter(self) -> float:
        """By what share of itself an input counts as rounded. The coarsest type decides."""
        return max(Tolerance.of_type(self._problem, name) for name in self._problem.tensors) / 2

    @cached_property
    def _movement(self) -> dict[str, Array]:
        """For each element, the most that it moved when the reference's inputs were jittered."""
        problem, generator = self._problem, np.random.default_rng(0)
        arrays = download(problem, self.given)
        expected = {name: values.read().astype(np.float64) for name, values in self.expected.items()}
        movement = {name: np.zeros(values.size) for name, values in expected.items()}
        for pair in range(int(np.clip(JITTER_COST // problem.cost, FEWEST_JITTERS, MOST_JITTERS))):
            steps = {name: self._steps(name, values, generator) for name, values in arrays.items()}
            # A reference in float32 also shows what its own formula loses, as in log(1 + exp(x)).
            is_narrow = pair % 2 and problem.dtype == "float32"
            for sign in (1, -1):
                moved = {name: values + sign * steps[name] for name, values in arrays.items()}
                scalars = self._jittered_scalars(sign)
                with np.errstate(all="ignore"), suppress(UserError):
                    outputs = problem.reference(self._stored(moved) if is_narrow else moved, scalars)
                    for name, values in outputs.items():
                        distance = np.abs(values.ravel().astype(np.float64) - expected[name])
                        distance[~np.isfinite(distance)] = 0
                        np.maximum(movement[name], distance, out=movement[name])
        return movement

    def _steps(self, name: str, values: Array, generator: np.random.Generator) -> Array | int:
        tensor = self._problem.tensors[name]
        if tensor.is_integer:
            return 0
        shares = generator.uniform(-0.5, 0.5, values.shape)
        steps: Array = values * self._jitter * (shares + np.copysign(0.5, shares))
        # A user's own function may put indices, flags or masks into floats. Those are exact.
        return np.where(values == np.round(values), 0, steps) if tensor.draw and not tensor.bounds else steps

    def _jittered_scalars(self, sign: int) -> dict[str, float]:
        """Less than the inputs, so that they cannot undo the jitter of those."""
        scalars = {**self._problem.operation.scalars, **self.scalars}
        return {n: v * (1 + sign * self._jitter / 8) if v % 1 else v for n, v in scalars.items()}

    def _stored(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Returns tensors in the types that the kernel has them in."""
        problem = self._problem
        return {name: a.astype(problem.dtype_of(problem.tensors[name])) for name, a in arrays.items()}

    def _reference(self, given: Buffers) -> Buffers:
        with np.errstate(all="ignore"):
            return self._device.reference(self._problem, given, self.scalars)

    def _typical_size(self, name: str, values: Buffer) -> float:
        tensor = self._problem.tensors[name]
        if tensor.is_integer and not self._problem.operation.tolerance:
            return 0
        return typical_size(values, self._problem.dtype_of(tensor))
