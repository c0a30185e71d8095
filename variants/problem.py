"""A problem: one operation at one shape, batch and precision."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from variants import inference, training
from variants.conv import Conv
from variants.errors import UserError, suggestion
from variants.gemm import Gemm
from variants.operation import Operation, Shape, Tensor

OPERATIONS: Mapping[str, Operation] = {
    operation.name: operation for operation in (Conv(), Gemm(), *inference.OPERATIONS, *training.OPERATIONS)
}

MAX_SIZE = 2**30
MAX_ELEMENTS = 2**34


@dataclass(frozen=True)
class Precision:
    """A class of arithmetic. Classes are ranked apart."""

    name: str
    dtype: type[np.floating]
    c_type: str
    tolerance: float  # in relative norm
    operand: str  # the kind of number that is multiplied
    operand_parts: int = 1  # how many of those stand for one value

    @property
    def allows_tensor_cores(self) -> bool:
        return self.operand in ("tf32", "fp16")

    @property
    def operand_bytes(self) -> int:
        return 2 if self.operand == "fp16" else self.itemsize

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize


PRECISIONS: Mapping[str, Precision] = {
    "fp32": Precision("fp32", np.float32, "float", 1e-5, "fp32"),
    "fp64": Precision("fp64", np.float64, "double", 1e-12, "fp64"),
    "tf32x3": Precision("tf32x3", np.float32, "float", 1e-5, "tf32", operand_parts=2),
    # Both have 10 fraction bits. Rounding the operands costs about 3e-4, and cutting them off about 8e-4.
    "tf32": Precision("tf32", np.float32, "float", 2e-3, "tf32"),
    "fp16": Precision("fp16", np.float32, "float", 2e-3, "fp16"),
}


def precision_order(name: str) -> int:
    """A sort key: the default first, and the tensor cores last."""
    return list(PRECISIONS).index(name)


@dataclass(frozen=True)
class Problem:
    """Build one with `parse` or `of`, which check the shape."""

    layer: str  # the shape without the batch, in one spelling: "gemm:K=4096,N=1000"
    batch: int
    precision: Precision
    shape: Shape = field(compare=False)
    workload: str = field(compare=False)  # what tables call it

    @staticmethod
    def parse(text: str, batch: int = 1, precision: str = "fp32", workload: str = "") -> "Problem":
        """From text like `conv:C=3,H=224,W=160,M=32,K=3,STRIDE=2`."""
        op, _, assignments = text.partition(":")
        shape = {"B": batch}
        for name, value in parse_assignments(assignments, text).items():
            if name.upper() == "B":
                raise UserError(f"{text}: B is the batch, not part of a layer. Pass --batch {value}.")
            if not re.fullmatch(r"[+-]?[0-9]{1,30}", value):
                raise UserError(f"{text}: {name} must be a whole number, not {value!r}.")
            shape[name.upper()] = int(value)
        return Problem.of(op.strip().lower(), shape, precision, workload)

    @staticmethod
    def of(op: str, shape: Shape, precision: str = "fp32", workload: str = "") -> "Problem":
        if op not in OPERATIONS:
            raise UserError(f"Unknown operation {op!r}. {suggestion(op, OPERATIONS)}")
        if precision not in PRECISIONS:
            raise UserError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
        operation = OPERATIONS[op]
        shape = _completed(operation, shape)
        layer = _spell(operation, shape)
        problem = Problem(layer, shape["B"], PRECISIONS[precision], shape, workload or layer)
        if objection := operation.objection(shape) or problem._exceeded_limit():
            raise UserError(f"{problem}: {objection}.")
        return problem

    def __str__(self) -> str:
        return f"{self.workload} at batch {self.batch}"

    def at_batch(self, batch: int) -> "Problem":
        return Problem.parse(self.layer, batch, self.precision.name, self.workload)

    def reshaped(self, shape: Shape) -> "Problem":
        given = {name: size for name, size in shape.items() if name not in self.operation.derived}
        return Problem.of(self.operation.name, given, self.precision.name)

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.layer.partition(":")[0]]

    @cached_property
    def tensors(self) -> Mapping[str, Tensor]:
        return {tensor.name: tensor for tensor in self.operation.tensors(self.shape)}

    def with_role(self, *roles: str) -> list[Tensor]:
        return [tensor for tensor in self.tensors.values() if tensor.role in roles]

    @property
    def flops(self) -> int:
        return self.operation.flops(self.shape)

    def dtype_of(self, tensor: Tensor) -> type[np.generic]:
        return tensor.dtype or self.precision.dtype

    def bytes_of(self, *roles: str) -> int:
        return sum(t.size * np.dtype(self.dtype_of(t)).itemsize for t in self.with_role(*roles))

    @property
    def bytes_moved(self) -> int:
        """The least traffic: everything needed is read once, and every output written once.

        Weights may be prepared ahead, so in fp16 they count at half their size.
        """
        precision = self.precision
        unread = precision.itemsize * self.operation.unread_elements(self.shape)
        weights = self.bytes_of("weight") * precision.operand_bytes // precision.itemsize
        return self.bytes_of("input", "output") + weights - unread

    def _exceeded_limit(self) -> str | None:
        largest = max(self.tensors.values(), key=lambda tensor: tensor.size)
        if largest.size > MAX_ELEMENTS:
            return (
                f"{largest.name} would take {largest.size * self.precision.itemsize / 2**30:,.0f} GiB, too "
                "large for any card (the limit is 2^34 elements). Use a smaller --batch or layer"
            )
        if (terms := self.operation.terms(self.shape)) > self.operation.max_terms:
            return (
                f"each output is a sum of {terms:,} products, and the limit is {self.operation.max_terms:,}"
            )
        return None


def parse_assignments(text: str, context: str) -> dict[str, str]:
    """`A=1, B=2` as a dictionary of strings. Commas and spaces both separate."""
    assignments: dict[str, str] = {}
    for item in re.sub(r"\s*=\s*", "=", text).replace(",", " ").split():
        name, _, value = item.partition("=")
        if not name or not value:
            raise UserError(f"{context}: expected NAME=VALUE, not {item!r}.")
        if name.upper() in map(str.upper, assignments):
            raise UserError(f"{context}: {name} is given twice.")
        assignments[name] = value
    return assignments


def _completed(operation: Operation, given: Shape) -> Shape:
    known = (*operation.sizes, *operation.options)
    for name, size in given.items():
        if name not in ("B", *known):
            raise UserError(f"A {operation.name} has no {name}. Its names are {', '.join(known)}.")
        least = 0 if operation.options.get(name) == 0 else 1
        most = 1 if name in operation.flags else MAX_SIZE
        if not least <= size <= most:
            subject = "The batch" if name == "B" else name
            fault = "too small" if size < least else "too large"
            raise UserError(f"{subject} must be from {least} to {most:,}; {size} is {fault}.")
    if missing := [name for name in operation.sizes if name not in given]:
        example = _spell(operation, {**operation.options, **operation.example})
        raise UserError(f"A {operation.name} needs {', '.join(missing)}, as in {example}.")
    shape = {"B": given["B"]} | {name: {**operation.options, **given}[name] for name in known}
    return {**shape, **operation.derive(shape)}


def _spell(operation: Operation, shape: Shape) -> str:
    changed = [name for name, default in operation.options.items() if shape[name] != default]
    return f"{operation.name}:" + ",".join(f"{name}={shape[name]}" for name in (*operation.sizes, *changed))
