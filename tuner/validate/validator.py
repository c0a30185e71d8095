"""Holds a program to the float64 reference, on every output element."""

import secrets
from dataclasses import dataclass

import numpy as np

from tuner.devices.base import Buffer, Device, download
from tuner.devices.program import Buffers, Program
from tuner.validate import diagnose
from tuner.verdict import Rejected, Status
from variants import Problem, UserError
from variants.tensor import SizedTensor

ELEMENT_SLACK = 10  # one element may be off by this many times the tolerance on the norm
MAX_DRAWS = 50


@dataclass(frozen=True)
class Draw:
    """Random inputs and weights, and what must come of them."""

    given: Buffers
    expected: Buffers


class Validator:
    """One problem's test data: two draws with the same weights, and the tensors that kernels are given."""

    def __init__(self, device: Device, problem: Problem, seed: int | None = None) -> None:
        self.device, self.problem = device, problem
        self._seeds = np.random.default_rng(secrets.randbits(64) if seed is None else seed)
        weights = self._random("weight")
        given = [self._clear_cut_draw(weights) for _ in range(2)]
        self.first, self.second = (Draw(tensors, device.reference(problem, tensors)) for tensors in given)
        self.tensors = self.fresh_tensors()
        self._typical = {
            name: (max(values.deviation(values, 0, 0).squared_reference, 1.0) / values.size) ** 0.5
            for name, values in self.first.expected.items()
        }

    def fresh_tensors(self) -> dict[str, Buffer]:
        """A copy of the first draw, with poisoned outputs."""
        outputs = {
            t.name: self.device.allocate(t.size, self.problem.dtype_of(t))
            for t in self.problem.with_role("output")
        }
        return {**outputs, **{name: self.device.clone(values) for name, values in self.first.given.items()}}

    def reset(self) -> None:
        """Back to the first draw, with poisoned outputs."""
        self._load(self.first)
        for name in self.first.expected:
            self.tensors[name].poison()

    def rerun(self, program: Program, buffers: Buffers) -> float:
        """Runs on new inputs with nothing cleared, which shows whatever is carried over from run to run."""
        self._load(self.second)
        program.run(buffers)
        try:
            return self.verify(buffers, self.second)
        except Rejected as error:
            raise Rejected(error.status, f"Right at first, but not on new inputs. {error.message}") from None

    def verify(self, buffers: Buffers, draw: Draw) -> float:
        """Returns the error in relative norm, or raises Rejected."""
        for name, buffer in buffers.items():
            if not buffer.guards_intact():
                raise Rejected(Status.CRASH, f"It writes out of bounds, just outside {name}.")
        for name, original in draw.given.items():
            if not buffers[name].equals(original):
                raise Rejected(
                    Status.WRONG, f"It overwrites {name}. Inputs and weights must come back unchanged."
                )
        return max(self._verify_output(name, buffers[name], draw) for name in draw.expected)

    def _verify_output(self, name: str, got: Buffer, draw: Draw) -> float:
        precision = self.problem.precision
        rule = ELEMENT_SLACK * precision.tolerance, self._typical[name]
        deviation = got.deviation(draw.expected[name], *rule)
        if deviation.wrong or not deviation.rel_error <= precision.tolerance:
            evidence = diagnose.Evidence(
                self.problem, name, got, draw.expected[name], draw.given, deviation, rule
            )
            raise Rejected(Status.WRONG, evidence.explain())
        return deviation.rel_error

    def _load(self, draw: Draw) -> None:
        for tensor in self.problem.with_role("input"):
            self.tensors[tensor.name].copy_from(draw.given[tensor.name])

    def _clear_cut_draw(self, weights: Buffers) -> Buffers:
        operation = self.problem.operation
        for _ in range(MAX_DRAWS):
            given = {**self._random("input"), **weights}
            if not operation.makes_choices or operation.is_clear_cut(
                self.problem.shape, download(self.problem, given)
            ):
                return given
        raise UserError(
            f"{self.problem} has too many near ties to be held to a reference. Use a smaller --batch."
        )

    def _random(self, role: str) -> dict[str, Buffer]:
        buffers = {}
        for tensor in self.problem.with_role(role):
            buffers[tensor.name] = self.device.allocate(tensor.size, self.problem.dtype_of(tensor))
            fill_with_test_data(buffers[tensor.name], tensor, self._seeds)
        return buffers


def fill_with_test_data(buffer: Buffer, tensor: SizedTensor, generator: np.random.Generator) -> None:
    if tensor.draw:
        buffer.write(tensor.draw(generator, tensor.shape))
    else:
        buffer.randomize(int(generator.integers(2**63)), tensor.scale)
