"""An operation: a NumPy function, with the sizes, tensors and work that `@operation` declares for it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from variants.expression import evaluate, parsed
from variants.tensor import Array, Number, Role, Shape, SizedTensor, Tensor

__all__ = ["Array", "Operation", "Shape", "Tensor", "operation"]

Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Operation:
    """A kind of layer. Its variants, peer, GPU reference and C baseline are the files in its folder.

    Each of its functions gets whichever tensors, scalars and sizes it names.
    """

    function: Function
    sizes: Sequence[str]  # names that a shape has, besides the batch B
    outputs: Mapping[str, Tensor]
    inputs: Mapping[str, Tensor]
    weights: Mapping[str, Tensor] = field(default_factory=dict)  # inputs that may be prepared ahead
    scalars: Mapping[str, float] = field(default_factory=dict)
    defaults: Shape = field(default_factory=dict)  # of sizes; a layer must give those that have none
    example: Shape = field(default_factory=dict)
    options: Shape = field(default_factory=dict)  # names that a shape may give, with their defaults
    flags: Sequence[str] = ()  # the options that are 0 or 1
    features: Sequence[str] = ()  # the options that only a variant which declares them is given
    pairs: Sequence[str] = ()  # sizes and options that may differ between rows and columns: K=1x7
    derived: Mapping[str, str] = field(default_factory=dict)
    requires: Sequence[str] = ()  # conditions on a shape, each with a `# reason`
    dtypes: Sequence[str] = ("float32", "float64")
    layouts: Sequence[str] = ("nchw",)  # with nhwc, the 4-D inputs and outputs have their second axis last
    products: Number = 1  # that add up to one output element
    max_terms: float = 2**17  # a longer float32 sum drifts past the tolerance
    work: Number | None = None  # in FLOPs, where that is not two for each product of the first output
    unread: Number = 0  # input elements that no output depends on
    mistakes: Function | None = None  # common ones, each with the inputs for which it would be right
    has_no_near_ties: Function | None = None  # for test data, where rounding could tip a choice

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def folder(self) -> Path:
        return Path(inspect.getfile(self.function)).parent

    @property
    def makes_choices(self) -> bool:
        return self.has_no_near_ties is not None

    @cached_property
    def names(self) -> tuple[str, ...]:
        sides = (side for name in self.pairs for side in self.sides(name))
        return ("B", *self.sizes, *self.options, *sides, *self.derived)

    @cached_property
    def declared(self) -> Mapping[str, tuple[Role, Tensor]]:
        """Outputs, then inputs, then weights."""
        roles: dict[Role, Mapping[str, Tensor]] = {
            "output": self.outputs,
            "input": self.inputs,
            "weight": self.weights,
        }
        return {name: (role, tensor) for role, tensors in roles.items() for name, tensor in tensors.items()}

    def sides(self, name: str) -> tuple[str, ...]:
        """The names that hold the values of a size or option."""
        return (f"{name}_H", f"{name}_W") if name in self.pairs else (name,)

    def derive(self, shape: Shape) -> Shape:
        """The values of the derived names."""
        values: dict[str, int] = {}
        for name, expression in self.derived.items():
            values[name] = int(evaluate(expression, {**shape, **values}))
        return values

    def objection(self, shape: Shape) -> str | None:
        """Why these sizes, each sensible alone, make no layer together."""
        unmet = next((rule for rule in map(parsed, self.requires) if not rule(shape)), None)
        return (unmet.reason.format_map(shape) or f"it needs {unmet.text}") if unmet else None

    def tensors(self, shape: Shape) -> tuple[SizedTensor, ...]:
        return tuple(
            tensor.sized(name, role, shape)
            for name, (role, tensor) in self.declared.items()
            if evaluate(tensor.only_if, shape)
        )

    def terms(self, shape: Shape) -> int:
        """How many products add up to one output element."""
        return int(evaluate(self.products, shape))

    def unread_elements(self, shape: Shape) -> int:
        return int(evaluate(self.unread, shape))

    def flops(self, shape: Shape) -> int:
        """Those of the direct method."""
        if self.work is None:
            return 2 * self.terms(shape) * self.tensors(shape)[0].size
        return int(evaluate(self.work, shape))

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs, in the precision of the arrays and in NCHW. In float64 they are the reference."""
        result = self._call(self.function, shape, arrays)
        return result if isinstance(result, dict) else {next(iter(self.outputs)): result}

    def is_clear_cut(self, shape: Shape, arrays: Mapping[str, Array]) -> bool:
        return not self.has_no_near_ties or bool(self._call(self.has_no_near_ties, shape, arrays))

    def misreadings(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Mapping[str, Array]]:
        return self._call(self.mistakes, shape, arrays) if self.mistakes else {}

    def _call(self, function: Function, shape: Shape, arrays: Mapping[str, Array]) -> Any:
        known = {**dict.fromkeys(self.declared), **self.scalars, **shape, **arrays}
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        takes_all = function.__code__.co_flags & inspect.CO_VARKEYWORDS
        return function(**(known if takes_all else {name: known[name] for name in names if name in known}))


def operation(*, sizes: Shape | Sequence[str], **declared: Any) -> Callable[[Function], Operation]:
    """Makes a NumPy function an operation. The keywords are the fields of `Operation`.

    `sizes` gives names with their defaults, or names alone, which every layer must then give.
    """
    defaults = dict(sizes) if isinstance(sizes, Mapping) else {}
    flags = declared.get("flags", ())
    declared["options"] = {**declared.get("options", {}), **dict.fromkeys(flags, 0)}
    declared["features"] = (*declared.get("features", ()), *flags)
    names = tuple(name for name in sizes if name != "B")
    return lambda function: Operation(function, names, defaults=defaults, **declared)
