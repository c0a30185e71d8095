"""Holds a program to the float64 reference, on every output element."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tuner.devices.base import Buffer, Deviation, Device, download
from tuner.devices.program import Buffers, Program
from tuner.validate import diagnose
from tuner.validate.tolerance import Tolerance
from tuner.verdict import Rejected, Status
from variants import Problem, UserError
from variants.errors import blaming_own_code, option
from variants.model.tensor import SizedTensor

FEW_ELEMENTS = 32  # the error of fewer is too much a matter of chance
MAX_DRAWS = 50
SCALE_DRAWS = 3
SCALES = (64, 1 / 16)  # of the inputs, besides 1


@dataclass(frozen=True)
class Draw:
    """Random inputs and weights, and what must come of them."""

    given: Buffers
    expected: Buffers
    norms: Mapping[str, float]  # of each output, for errors to be relative to
    scale: float = 1


class Validator:
    """One problem's test data: two draws with the same weights, and the tensors that kernels are given."""

    def __init__(self, device: Device, problem: Problem, seed: int | None = None) -> None:
        self.device, self.problem = device, problem
        self._seeds = np.random.default_rng(secrets.randbits(64) if seed is None else seed)
        self._weights = self._random("weight")
        self._least_norms = self._usual_norms()
        self.first, self.second = self._draw(), self._draw()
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
        """Back to the first draw, with poisoned outputs."""
        for name in self.first.expected:
            self.tensors[name].poison()
        self._load(self.first)

    def rerun(self, program: Program, buffers: Buffers, varied: bool = False) -> float:
        """Runs on new inputs with nothing cleared, which shows whatever is carried over from run to run.

        `varied` adds inputs of other scales, and more calls.
        """
        error = 0.0
        for call, draw in enumerate(self._later_draws(program.source.may_keep_state, varied), start=2):
            try:
                latest = self._run(program, buffers, draw)
            except Rejected as failure:
                circumstance = self._circumstance(program, buffers, draw, call)
                raise Rejected(failure.status, f"{circumstance} {failure.message}") from None
            error = max(error, latest) if draw.scale == 1 else error
        return error

    def verify(self, buffers: Buffers, draw: Draw, program: Program | None = None) -> float:
        """Returns the error in relative norm, or raises Rejected."""
        for name, buffer in buffers.items():
            if not buffer.guards_intact():
                raise Rejected(Status.CRASH, f"It writes out of bounds, just outside {name}.")
        for name, original in draw.given.items():
            if name not in draw.expected and not buffers[name].equals(original):
                raise Rejected(
                    Status.WRONG, f"It overwrites {name}. Inputs and weights must come back unchanged."
                )
        binary = program.binary if program else None
        return max(
            self._verify_output(name, buffers[name], draw, Tolerance.of(self.problem, binary, name))
            for name in draw.expected
        )

    def _verify_output(self, name: str, got: Buffer, draw: Draw, tolerance: Tolerance) -> float:
        norm = draw.norms[name]
        rule = tolerance.element, norm / got.size**0.5
        if not self.problem.tensors[name].is_integer:
            deviation = got.deviation(draw.expected[name], *rule)
        elif got.equals(draw.expected[name]):
            return 0.0
        else:
            deviation = Deviation.between(got.read(), draw.expected[name].read(), *rule)
        error: float = deviation.squared_error**0.5 / norm
        if deviation.wrong or not error <= tolerance.norm * max(1, FEW_ELEMENTS / got.size) ** 0.5:
            evidence = diagnose.Evidence(
                self.problem,
                name,
                got,
                draw.expected[name],
                draw.given,
                deviation,
                error,
                tolerance.norm,
                rule,
            )
            raise Rejected(Status.WRONG, evidence.explain())
        return error

    def _run(self, program: Program, buffers: Buffers, draw: Draw) -> float:
        self._load(draw)
        program.run(buffers)
        return self.verify(buffers, draw, program)

    def _later_draws(self, may_keep_state: bool, varied: bool) -> Iterator[Draw]:
        yield self.second
        if may_keep_state:
            yield from (self.first, self.second) * 3 if varied else [self.first]
        if varied and not self.problem.operation.makes_choices:
            # A mistake may show in only some values, so a tiny problem needs more of them.
            outputs = sum(values.size for values in self.first.expected.values())
            for scale in SCALES * -(-FEW_ELEMENTS // 2 // outputs):
                draw = self._draw(scale)
                # Outputs that grow faster than the inputs may have left the range of their type.
                if all(draw.norms[n] <= 4 * max(SCALES) * norm for n, norm in self.first.norms.items()):
                    yield draw

    def _circumstance(self, program: Program, buffers: Buffers, draw: Draw, call: int) -> str:
        """Tells inputs that a kernel cannot handle from what it has kept of earlier calls."""
        try:
            self._run(program, buffers, self.first)
        except Rejected:
            if call > 2:
                return f"Right in its first {call - 1} calls, but not in call {call}: it keeps some state."
        if draw.scale == 1:
            return "Right at first, but not on new inputs."
        return f"Right on inputs near 1, but not on inputs near {draw.scale:g}."

    def _draw(self, scale: float = 1) -> Draw:
        given = self._clear_cut_inputs(scale)
        expected, norms = self._reference(given)
        if scale == 1 and (undefined := [name for name, norm in norms.items() if not np.isfinite(norm)]):
            raise UserError(
                f"The reference of {self.problem} gives NaN or infinity in {undefined[0]}. Inputs are around "
                "0 unless their Tensor has `values=(low, high)`."
            )
        # Outputs may cancel to nearly 0, or level off as the inputs grow. Neither is the kernel's fault.
        least = self._least_norms if scale == 1 else self.first.norms
        # A user's function may also magnify the rounding errors of large inputs, as attention does.
        factor = scale if self.problem.operation.is_built_in else max(scale, scale**2)
        return Draw(
            given, expected, {n: max(norm, factor * least[n]) or 1 for n, norm in norms.items()}, scale
        )

    def _reference(self, given: Buffers) -> tuple[Buffers, dict[str, float]]:
        with np.errstate(all="ignore"):
            expected = self.device.reference(self.problem, given)
        exact = {tensor.name for tensor in self.problem.with_role("output") if tensor.is_integer}
        return expected, {
            name: 1 if name in exact else values.deviation(values, 0, 0).squared_reference ** 0.5
            for name, values in expected.items()
        }

    def _usual_norms(self) -> Mapping[str, float]:
        """Built-in outputs are near 1. A user's have their own scale, which a few elements may not show."""
        outputs = self.problem.with_role("output")
        if self.problem.operation.is_built_in or all(t.size >= FEW_ELEMENTS or t.is_integer for t in outputs):
            return {tensor.name: int(self.problem.operation.is_built_in) for tensor in outputs}
        norms = [self._reference(self._clear_cut_inputs(1))[1] for _ in range(SCALE_DRAWS)]
        return {tensor.name: max(each[tensor.name] for each in norms) for tensor in outputs}

    def _load(self, draw: Draw) -> None:
        for tensor in self.problem.with_role("input"):
            self.tensors[tensor.name].copy_from(draw.given[tensor.name])

    def _clear_cut_inputs(self, scale: float) -> Buffers:
        operation = self.problem.operation
        for _ in range(MAX_DRAWS):
            given = {**self._random("input", scale), **self._weights}
            if not operation.makes_choices or operation.is_clear_cut(
                self.problem.shape, download(self.problem, given)
            ):
                return given
        raise UserError(
            f"{self.problem} has too many near ties to be held to a reference. "
            f"Use a smaller {option('batch')}."
        )

    def _random(self, role: str, scale: float = 1) -> dict[str, Buffer]:
        buffers = {}
        for tensor in self.problem.with_role(role):
            buffers[tensor.name] = self.device.allocate(tensor.size, self.problem.dtype_of(tensor))
            fill_with_test_data(
                buffers[tensor.name], replace(tensor, scale=tensor.scale * scale), self._seeds
            )
        return buffers


def fill_with_test_data(buffer: Buffer, tensor: SizedTensor, generator: np.random.Generator) -> None:
    if tensor.draw:
        with blaming_own_code(
            f"Drawing {tensor.name} fails", getattr(tensor.draw, "func", tensor.draw).__code__.co_filename
        ):
            values = np.broadcast_to(tensor.draw(generator, tensor.shape), tensor.shape)
        buffer.write(values)
    else:
        buffer.randomize(int(generator.integers(2**63)), tensor.scale)
