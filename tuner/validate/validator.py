"""Holds a program to the float64 reference, on every output element."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from tuner.devices.base import Buffer, Device, download
from tuner.devices.program import Buffers, Program
from tuner.validate import diagnose
from tuner.validate.draw import Draw
from tuner.validate.inputs import ORDINARY, PROMISED, SMALL, InputKind, fill_with_test_data
from tuner.validate.tolerance import FEW_ELEMENTS, Tolerance
from tuner.verdict import Rejected, Status
from tuner.workers import not_timed
from variants import Problem, UserError
from variants.errors import option

MAX_DRAWS = 50  # in search of one without near ties
STATEFUL_CALLS = 10  # of a program that has memory to keep something in
TINY_COST = 10**6  # that the repeated draws of a problem with few outputs may add up to


class Validator:
    """One problem's test data, and the tensors that kernels are given."""

    def __init__(self, device: Device, problem: Problem, seed: int | None = None) -> None:
        self.device, self.problem = device, problem
        self._generator = np.random.default_rng(secrets.randbits(64) if seed is None else seed)
        self._draws: dict[tuple[object, ...], Draw | None] = {}
        self.first = Draw(device, problem, ORDINARY, {}, partial(self._inputs, ORDINARY), {})
        self._require_numbers()
        self.tensors = self.fresh_tensors()

    def fresh_tensors(self) -> dict[str, Buffer]:
        """A copy of the first draw, with poisoned outputs."""
        outputs = {
            t.name: self.device.allocate(t.size, self.problem.dtype_of(t))
            for t in self.problem.with_role("output")
            if not t.is_updated
        }
        return {**outputs, **{name: self.device.clone(values) for name, values in self.first.given.items()}}

    def reset(self) -> None:
        """Goes back to the first draw, with poisoned outputs."""
        for name in self.first.expected:
            self.tensors[name].poison()
        self.load(self.first)

    def load(self, draw: Draw) -> None:
        for name, values in draw.given.items():
            self.tensors[name].copy_from(values)

    def draw(
        self, kind: InputKind = ORDINARY, scalars: Mapping[str, float] | None = None, number: int = 0
    ) -> Draw | None:
        """Returns other data than the first, or None if there is no such data that the reference takes."""
        if self.problem.operation.has_fixed_answer:
            return self.first if kind.is_ordinary else None
        given = self.problem.with_role("input", "weight")
        if not kind.is_ordinary and not any(map(kind.changes, given)):
            return None
        if (key := (kind, number, *(scalars or {}).items())) not in self._draws:
            if (len(self._draws) + 1) * draw_bytes(self.problem) > self.device.spare_bytes:
                self._draws.clear()
            with not_timed():
                self._draws[key] = self._new_draw(kind, scalars or {})
        return self._draws[key]

    def validate(self, program: Program, varied: bool = False, again: bool = True) -> float:
        """Returns the error in relative norm, or raises Rejected. `varied` adds every kind of input."""
        with program.explaining():
            self.reset()
            program.run(buffers := program.bind(self.tensors))
            error = self.verify(buffers, self.first, program)
            return max(error, self.rerun(program, buffers, varied)) if again or varied else error

    def rerun(self, program: Program, buffers: Buffers, varied: bool = False) -> float:
        """Runs on new data with nothing cleared, which shows whatever is carried over from run to run."""
        error = 0.0
        for call, (changed, draw) in enumerate(self._later_runs(program, varied), start=2):
            try:
                latest = self._run(changed, buffers, draw)
            except Rejected as failure:
                if failure.status is Status.WRONG and self._is_unfair(draw, program):
                    continue
                circumstance = self._circumstance(program, buffers, draw, call)
                raise Rejected(failure.status, f"{circumstance} {failure.message}") from None
            error = max(error, latest) if draw.kind.is_ordinary else error
        return error

    def probe(self, program: Program, kind: InputKind) -> None:
        """Raises Rejected if the program fails on a kind of input that the operation never promised."""
        if draw := self.draw(kind):
            self.reset()
            try:
                self._run(program, program.bind(self.tensors), draw)
            except Rejected as failure:
                if failure.status is not Status.WRONG or not self._is_unfair(draw, program):
                    raise

    def verify(self, buffers: Buffers, draw: Draw, program: Program | None = None) -> float:
        """Returns the error in relative norm, or raises Rejected."""
        operation = self.problem.operation
        for name, buffer in buffers.items():
            if not buffer.guards_intact():
                raise Rejected(Status.CRASH, f"It writes out of bounds, just outside {name}.")
        for name, original in draw.given.items():
            may_change = name in draw.expected or name in operation.unchecked
            if not may_change and not buffers[name].equals(original):
                raise Rejected(
                    Status.WRONG, f"It overwrites {name}. Inputs and weights must come back unchanged."
                )
        errors = []
        for name, tolerance in self._tolerances(draw, program).items():
            with not_timed():
                deviation, floors = draw.compare(name, buffers[name], tolerance)
                if not tolerance.admits(deviation):
                    facts = self.problem, name, buffers[name], draw, deviation, tolerance, floors
                    raise Rejected(Status.WRONG, diagnose.Evidence(*facts).explain())
            errors.append(0 if tolerance.is_exact else deviation.error)
        with not_timed():
            if operation.verify and (fault := operation.verify(lambda name: buffers[name].read())):
                raise Rejected(Status.WRONG, fault)
        return max(errors, default=0)

    def _tolerances(self, draw: Draw, program: Program | None) -> dict[str, Tolerance]:
        ran = (program.ptx, program.precision) if program else ()
        usual = {name: Tolerance.of(self.problem, name, *ran) for name in draw.expected}
        if draw.kind.is_ordinary:
            return usual
        return {name: tolerance.for_sums_of_like_terms(self.problem) for name, tolerance in usual.items()}

    def _run(self, program: Program, buffers: Buffers, draw: Draw) -> float:
        self.load(draw)
        program.prepare(buffers)
        program.run(buffers)
        return self.verify(buffers, draw, program)

    def _later_runs(self, program: Program, varied: bool) -> Iterator[tuple[Program, Draw]]:
        runs: list[tuple[Program, InputKind, int]] = [(program, ORDINARY, 0)]
        if varied and not self.problem.operation.makes_choices:
            # A scalar such as an epsilon matters only beside small inputs.
            others = [program.with_source(variation) for variation in program.variations]
            runs += [(other, kind, 0) for other in others for kind in (ORDINARY, SMALL)]
            # A mistake may show in only some values, so a tiny problem needs more of them.
            outputs = sum(values.size for values in self.first.expected.values()) or 1
            repeats = max(1, min(FEW_ELEMENTS // 2 // outputs, TINY_COST // self.problem.cost))
            runs += [(program, kind, number) for number in range(repeats) for kind in PROMISED]
        calls = 1
        for changed, kind, number in runs:
            if draw := self.draw(kind, changed.source.scalars, number):
                calls += 1
                yield changed, draw
        for call in range(calls, STATEFUL_CALLS if varied else 3) if program.source.may_keep_state else ():
            yield program, (call % 2 and self.draw()) or self.first

    def _is_unfair(self, draw: Draw, program: Program) -> bool:
        with not_timed():
            return not draw.kind.is_ordinary and draw.is_beyond_the_type(self._tolerances(draw, program))

    def _circumstance(self, program: Program, buffers: Buffers, draw: Draw, call: int) -> str:
        """Tells inputs that a kernel cannot handle from what it has kept of earlier calls."""
        try:
            self._run(program, buffers, self.first)
        except Rejected:
            if call > 2:
                return f"Right in its first {call - 1} calls, but not in call {call}: it keeps some state."
        if draw.scalars:
            values = ", ".join(f"{name}={value:g}" for name, value in draw.scalars.items())
            return f"Right with the default scalars, but not with {values}."
        if not draw.kind.is_ordinary:
            return f"Right on ordinary data, but not on {draw.kind.description}."
        new = "inputs and weights" if self.problem.with_role("weight") else "inputs"
        return f"Right at first, but not on new {new}."

    def _new_draw(self, kind: InputKind, scalars: Mapping[str, float]) -> Draw | None:
        # An output may level off at 0 as its inputs grow, while its rounding errors stay.
        least = {name: size * min(1, kind.scale) for name, size in self.first.typical.items()}
        make = partial(Draw, self.device, self.problem, kind, scalars, partial(self._inputs, kind), least)
        if kind.is_ordinary and not scalars:
            return make()
        with suppress(UserError):  # the reference refuses such data
            return make()
        return None

    def _require_numbers(self) -> None:
        """Any kernel that wrote NaN everywhere would pass."""
        for name, values in self.first.expected.items():
            sample = values.read(0, 2**16).astype(np.float64)
            if sample.size >= FEW_ELEMENTS and np.isnan(sample).all():
                raise UserError(
                    f"The reference of {self.problem} gives only NaN in {name}. Inputs are around 0 unless "
                    "their Tensor has `values=(low, high)`."
                )

    def _inputs(self, kind: InputKind) -> Buffers:
        problem, operation = self.problem, self.problem.operation
        for _ in range(MAX_DRAWS):
            given = {}
            for tensor in problem.with_role("input", "weight"):
                given[tensor.name] = self.device.allocate(tensor.size, problem.dtype_of(tensor))
                fill_with_test_data(given[tensor.name], tensor, self._generator, kind)
            if not operation.makes_choices or operation.is_clear_cut(problem.shape, download(problem, given)):
                return given
        raise UserError(
            f"{problem} has too many near ties to be held to a reference. Use a smaller {option('batch')}."
        )


def draw_bytes(problem: Problem) -> int:
    """The memory for one draw, whose expected outputs are float64."""
    return problem.bytes_of("input", "weight") + 8 * sum(t.size for t in problem.with_role("output"))
