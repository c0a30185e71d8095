"""A problem: one operation at one shape, batch, precision, dtype and layout."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from variants.errors import UserError, option
from variants.expression import evaluate
from variants.model.operation import Operation
from variants.model.operations import find_operation
from variants.model.precision import DTYPES, LAYOUTS, PRECISIONS, DType, Precision
from variants.model.shape import completed, parse_assignments, read_shape, settings, spelled
from variants.model.tensor import Array, Shape, SizedTensor

MAX_ELEMENTS = 2**34
OTHER_NAMES = {"half": "float16", "float": "float32", "double": "float64", "channels_last": "nhwc"}
OTHER_NAMES |= {dtype.precision: name for name, dtype in DTYPES.items()}


@dataclass(frozen=True)
class Problem:
    """Build one with `parse` or `of`, which check the shape."""

    layer: str  # the shape without the batch, in one spelling: "gemm:K=4096,N=1000,DTYPE=float16"
    batch: int
    precision: Precision
    shape: Shape = field(compare=False)
    workload: str = field(compare=False)  # what tables call it
    operation: Operation = field(repr=False)
    dtype: str = field(compare=False, default="float32")
    layout: str = field(compare=False, default="nchw")

    @staticmethod
    def parse(
        text: str,
        batch: int | None = None,
        precision: str | None = None,
        workload: str = "",
        dtype: str | None = None,
        layout: str | None = None,
        operation: Operation | None = None,
    ) -> "Problem":
        """Reads text like `conv:C=3,H=224,W=160,M=32,K=3,STRIDE=2`. The precision follows the dtype."""
        op, _, rest = text.partition(":")
        return _parse(operation or find_operation(op), rest, batch, precision, workload, dtype, layout)

    @staticmethod
    def of(
        op: str | Operation,
        shape: Shape,
        precision: str | None = None,
        workload: str = "",
        dtype: str | None = None,
        layout: str | None = None,
    ) -> "Problem":
        operation = find_operation(op)
        arithmetic, dtype = _number_types(precision, _plain(dtype))
        layout = _plain(layout) or LAYOUTS[0]
        for noun, value, allowed in ("dtype", dtype, operation.dtypes), ("layout", layout, operation.layouts):
            if value not in allowed:
                raise UserError(f"{operation.name} has no {noun} {value}. Choose from {', '.join(allowed)}.")
        shape = completed(operation, shape)
        unusual = {"DTYPE": dtype} if dtype != arithmetic.default_dtype else {}
        layer = spelled(operation, shape, **unusual, **({"LAYOUT": layout} if layout != LAYOUTS[0] else {}))
        problem = Problem(layer, shape["B"], arithmetic, shape, workload or layer, operation, dtype, layout)
        if objection := operation.objection(shape) or problem._exceeded_limit():
            raise UserError(f"{problem}: {objection}.")
        return problem

    def __str__(self) -> str:
        return self.with_batch(self.workload)

    def with_batch(self, name: str) -> str:
        """Returns a name of this problem with its batch, as messages and titles give it."""
        return f"{name} at batch {self.batch}" if self.operation.has_batch else name.rstrip(":")

    def __reduce__(self) -> tuple[Any, ...]:
        rest = self.layer.partition(":")[2]
        return _parse, (self.operation, rest, self.batch, self.precision.name, self.workload)

    def at_batch(self, batch: int) -> "Problem":
        """Returns the problem at another batch, or unchanged if the operation has none."""
        rest, batch = self.layer.partition(":")[2], batch if self.operation.has_batch else 1
        return _parse(self.operation, rest, batch, self.precision.name, self.workload)

    def in_form(self, precision: str | None, dtype: str | None, layout: str | None) -> "Problem":
        return Problem.of(self.operation, self._given(self.shape), precision, "", dtype, layout)

    def reshaped(self, shape: Shape) -> "Problem":
        """Returns the problem with other sizes. A pair's own name, if changed, stands for both sides."""
        operation = self.operation
        given = self._given(shape)
        for name in operation.pairs:
            if name in given and given[name] != self.shape.get(name):
                given |= dict.fromkeys(operation.sides(name), given[name])
        return Problem.of(operation, given, self.precision.name, "", self.dtype, self.layout)

    @property
    def settings(self) -> Mapping[str, str]:
        """The sizes, and the options that are not at their defaults, as they are typed."""
        return settings(self.operation, self.shape)

    @property
    def shape_text(self) -> str:
        """The layer without its dtype and layout."""
        return spelled(self.operation, self.shape)

    @property
    def real(self) -> DType:
        """The type of its tensors, except those that have their own."""
        return DTYPES[self.dtype]

    @property
    def tolerance(self) -> float:
        """The error allowed in relative norm. 16-bit tensors get less, as their operands come rounded."""
        return self.operation.tolerance or self.precision.tolerance / (2 if self.real.itemsize == 2 else 1)

    @cached_property
    def tensors(self) -> Mapping[str, SizedTensor]:
        tensors = {tensor.name: tensor for tensor in self.operation.tensors(self.shape)}
        for name in filter(self._has_channels_last, tensors):
            image, channel, *pixel = tensors[name].axes.items()
            tensors[name] = replace(tensors[name], axes=dict([image, *pixel, channel]))
        return tensors

    def with_role(self, *roles: str) -> list[SizedTensor]:
        return [
            tensor
            for tensor in self.tensors.values()
            if tensor.role in roles or (tensor.is_updated and "input" in roles)
        ]

    def reference(
        self, arrays: Mapping[str, Array], scalars: Mapping[str, float] | None = None
    ) -> dict[str, Array]:
        """Returns the outputs. They and `arrays` have their axes in the order of memory."""
        return self._in_memory_order(self.operation.reference(self.shape, self._in_nchw(arrays), scalars))

    def misreadings(self, arrays: Mapping[str, Array]) -> dict[str, Mapping[str, Array]]:
        """Returns common mistakes, each with the inputs for which the mistaken kernel would be right."""
        if not self.operation.mistakes:
            return {}
        found = self.operation.call(self.operation.mistakes, self.shape, self._in_nchw(arrays))
        return {mistake: self._in_memory_order(changed) for mistake, changed in found.items()}

    @cached_property
    def flops(self) -> int:
        return self.operation.flops(self.shape)

    @property
    def cost(self) -> int:
        """The cost of emulating it, in FLOPs with an allowance for each element in memory."""
        each = 10 if self.operation.is_built_in else 100  # a user's need not declare its FLOPs
        return self.flops + each * sum(tensor.size for tensor in self.tensors.values())

    def dtype_of(self, tensor: SizedTensor) -> type[np.generic]:
        return tensor.dtype or self.real.numpy

    def bytes_of(self, *roles: str) -> int:
        return sum(t.size * np.dtype(self.dtype_of(t)).itemsize for t in self.with_role(*roles))

    @property
    def bytes_moved(self) -> int:
        """The least traffic: everything needed is read once, and every output written once.

        Weights may be prepared ahead, so they count at the size of the numbers that are multiplied.
        """
        unread = self.real.itemsize * int(evaluate(self.operation.unread, self.shape))
        weights = self.bytes_of("weight") * self.precision.operand_bytes // self.real.itemsize
        return self.bytes_of("input") + self.bytes_of("output") + weights - unread

    def _given(self, shape: Shape) -> dict[str, int]:
        return {name: size for name, size in shape.items() if name not in self.operation.derived}

    def _has_channels_last(self, name: str) -> bool:
        role, tensor = self.operation.declared[name]
        is_filters = role == "weight" or next(iter(tensor.axes)) == "output channel"
        return self.layout == "nhwc" and len(tensor.axes) == 4 and not is_filters

    def _in_nchw(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {n: np.moveaxis(a, 3, 1) if self._has_channels_last(n) else a for n, a in arrays.items()}

    def _in_memory_order(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {n: np.moveaxis(a, 1, 3) if self._has_channels_last(n) else a for n, a in arrays.items()}

    def _exceeded_limit(self) -> str | None:
        if empty := [tensor for tensor in self.tensors.values() if min(tensor.shape) < 1]:
            return f"{empty[0].name} would have the shape {empty[0].shape}"
        largest = max(self.tensors.values(), key=lambda tensor: tensor.size)
        if largest.size > MAX_ELEMENTS:
            return (
                f"{largest.name} would take {largest.size * self.real.itemsize / 2**30:,.0f} GiB, too "
                f"large for any card (the limit is 2^34 elements). Use a smaller {option('batch')} or layer"
            )
        if (terms := self.operation.terms(self.shape)) > self.operation.max_terms:
            return (
                f"each output is a sum of {terms:,} products, and the limit is {self.operation.max_terms:,}"
            )
        return None


@lru_cache(maxsize=4096)
def _parse(
    operation: Operation, rest: str, batch: int | None, precision: str | None, workload: str,
    dtype: str | None = None, layout: str | None = None,
) -> Problem:  # fmt: skip
    text = f"{operation.name}:{rest}"
    assignments = parse_assignments(rest, text)
    tensors = {"DTYPE": dtype, "LAYOUT": layout}
    for name in [name for name in assignments if name.upper() in tensors]:
        value, given = _plain(assignments.pop(name)), tensors[name.upper()]
        if given and _plain(given) != value:
            raise UserError(f"{text} contradicts {option(name.lower(), given)}. Give one of them.")
        tensors[name.upper()] = value
    shape = read_shape(operation, assignments, text)
    if batch not in (None, 1) and not operation.has_batch:
        raise UserError(f"{operation.name} has no size B, so leave out {option('batch')}.")
    if batch is not None and shape.setdefault("B", batch) != batch:
        raise UserError(f"{text} contradicts {option('batch', batch)}. Give one of them.")
    return Problem.of(operation, shape, precision, workload, tensors["DTYPE"], tensors["LAYOUT"])


def _plain(name: str | None) -> str:
    """Returns the project's own spelling of a dtype or layout."""
    name = (name or "").strip().lower().removeprefix("torch.")
    return OTHER_NAMES.get(name, name)


def _number_types(precision: str | None, dtype: str) -> tuple[Precision, str]:
    """Returns the precision and the dtype. Each has a default that follows from the other."""
    if dtype and dtype not in DTYPES:
        raise UserError(f"Unknown dtype {dtype!r}. Choose from {', '.join(DTYPES)}.")
    usual = DTYPES[dtype or "float32"].precision
    if (precision := precision or usual) not in PRECISIONS:
        raise UserError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
    arithmetic = PRECISIONS[precision]
    if dtype not in ("", arithmetic.default_dtype) and precision != usual:
        raise UserError(f"Tensors of {dtype} go with the precision {usual}, not {precision}. Leave one out.")
    return arithmetic, dtype or arithmetic.default_dtype
