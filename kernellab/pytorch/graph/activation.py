"""A chain of elementwise operations after a layer, as PyTorch runs it and as device code."""

import math
from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from kernellab.pytorch.graph.capture import arguments, aten, name_of, value

# Of the operator's arguments, in order. Comparisons are written so that a NaN stays one.
FORMULAS = {
    "abs": "fabs({0})",
    "add": "{0} + {2} * {1}",
    "celu": "{0} > 0 ? {0} : {1} * expm1({0} / {1})",
    "clamp": "{0} > {2} ? {2} : {0} < {1} ? fmin({1}, {2}) : {0}",
    "clamp_max": "{0} > {1} ? {1} : {0}",
    "clamp_min": "{0} < {1} ? {1} : {0}",
    "div": "{0} / {1}",
    "elu": "{2} * ({0} > 0 ? {0} : {1} * expm1({3} * {0}))",
    "erf": "erf({0})",
    "gelu": "activate_gelu({0})",
    "gelu tanh": "{0} * activate_logistic({0} * (Number(1.595769122) + Number(0.0713548163) * {0} * {0}))",
    "hardsigmoid": "{0} < -3 ? 0 : {0} > 3 ? 1 : {0} * Number(1.0 / 6) + Number(0.5)",
    "hardswish": "{0} < -3 ? 0 : {0} > 3 ? {0} : {0} * ({0} * Number(1.0 / 6) + Number(0.5))",
    "hardtanh": "{0} < {1} ? {1} : {0} > {2} ? {2} : {0}",
    "leaky_relu": "{0} < 0 ? {1} * {0} : {0}",
    "maximum": "{0} < {1} || {1} != {1} ? {1} : {0}",
    "minimum": "{0} > {1} || {1} != {1} ? {1} : {0}",
    "mish": "{0} * tanh(log1p(exp({0})))",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "pow": "{1} == 2 ? {0} * {0} : {0} * {0} * {0}",
    "relu": "{0} < 0 ? 0 : {0}",
    "rsub": "{1} - {2} * {0}",
    "sigmoid": "activate_logistic({0})",
    "silu": "{0} * activate_logistic({0})",
    "softplus": "{1} * {0} > {2} ? {0} : log1p(exp({1} * {0})) / {1}",
    "sub": "{0} - {2} * {1}",
    "tanh": "tanh({0})",
}
BUILT_IN: dict[tuple[object, ...], str] = {
    ("relu",): "RELU",
    ("hardtanh", 0, 6): "RELU6",
    ("silu",): "SILU",
    ("hardswish",): "HARDSWISH",
    ("gelu",): "GELU",
}
STAND_IN = "SILU"  # the flag of a layer whose activation is generated


@dataclass(frozen=True)
class Result:
    index: int  # 0 is the layer's sum, and 1 what the first step makes of it


@dataclass(frozen=True)
class Step:
    formula: str
    overload: str
    operands: tuple[Result | float, ...]


@dataclass(frozen=True)
class Activation:
    steps: tuple[Step, ...] = ()

    @staticmethod
    def after(y: Node) -> tuple["Activation", list[Node]]:
        """Finds the longest chain that depends only on y, and whose inner values nothing else needs."""
        members, steps, length = [y], list[Step](), 0
        while outside := {user for member in members for user in member.users}.difference(members):
            if not (step := _step(node := min(outside), members)):
                break
            if all(user is node or user in members for member in members for user in member.users):
                length = len(members)
            members.append(node)
            steps.append(step)
        return Activation(tuple(steps[:length])), members[1 : length + 1]

    @property
    def flags(self) -> dict[str, int]:
        return {self._built_in or STAND_IN: 1} if self.steps else {}

    @property
    def generated(self) -> str:
        """The names of its steps, unless the kernels have it built in."""
        return "+".join(step.formula for step in self.steps) if self.code else ""

    @property
    def code(self) -> str:
        """The statements that turn `y0` into the result, or nothing if the kernels have it built in."""
        return self._statements if self.steps and not self._built_in else ""

    @property
    def code_unless_relu(self) -> str:
        """The same for a prologue, which has only ReLU built in."""
        return self._statements if self.steps and self._built_in != "RELU" else ""

    @property
    def _statements(self) -> str:
        statements = [
            f"const Number y{index} = {FORMULAS[step.formula].format(*map(_spelt, step.operands))};"
            for index, step in enumerate(self.steps, start=1)
        ]
        return " ".join([*statements, f"return y{len(self.steps)};"])

    def __call__(self, y: Any) -> Any:
        results = [y]
        for step in self.steps:
            name, _, approximation = step.formula.partition(" ")
            operator = getattr(getattr(aten, name), step.overload)
            operands = [results[each.index] if isinstance(each, Result) else each for each in step.operands]
            keywords = {"alpha": operands.pop()} if name in ("add", "sub", "rsub") else {}
            if approximation:
                keywords["approximate"] = approximation
            results.append(operator(*operands, **keywords))
        return results[-1]

    @property
    def _built_in(self) -> str | None:
        first, *others = self.steps
        return None if others else BUILT_IN.get((first.formula, *first.operands[1:]))


def _step(node: Node, members: list[Node]) -> Step | None:
    if name_of(node) not in FORMULAS or value(node).dtype != value(members[0]).dtype:
        return None
    given = arguments(node)
    formula = f"{name_of(node)} {given.pop('approximate', 'none')}".removesuffix(" none")
    overload = node.target._overloadname
    if formula == "clamp" and None in given.values():
        formula = "clamp_max" if given["min"] is None else "clamp_min"
        given = {name: x for name, x in given.items() if x is not None}
    operands = tuple(Result(members.index(x)) if x in members else x for x in given.values())
    if not all(isinstance(x, Result) or (isinstance(x, int | float) and math.isfinite(x)) for x in operands):
        return None
    # Dividing by a value near 0 magnifies its rounding error beyond any tolerance.
    if formula == "div" and isinstance(operands[1], Result):
        return None
    return None if formula == "pow" and operands[1] not in (2, 3) else Step(formula, overload, operands)


def _spelt(operand: Result | float) -> str:
    return f"y{operand.index}" if isinstance(operand, Result) else f"Number({float(operand)!r})"
