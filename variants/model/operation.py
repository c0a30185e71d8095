"""An operation: a NumPy function, with the sizes, tensors and work that `@operation` declares for it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from variants.errors import UserError, blaming_own_code, suggestion
from variants.expression import evaluate, parsed
from variants.model.fingerprint import fingerprint
from variants.model.precision import DTYPES
from variants.model.shipping import Shipped
from variants.model.siblings import importing_from
from variants.model.tensor import Array, Number, Role, Shape, SizedTensor, Tensor

__all__ = ["Array", "Operation", "Shape", "Tensor", "operation"]

Function = Callable[..., Any]

TINY_SCALAR = 0.05
ROOT = Path(__file__).parents[1]
OWN: dict[str, "Operation"] = {}  # users' operations in this process: the latest of each name
_PICKLED: WeakValueDictionary[Shipped, "Operation"] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Operation:
    """A kind of layer. Its variants, peer, GPU reference and C baseline are the files in its folder.

    Each of its functions gets whichever tensors, scalars and sizes it names.
    """

    function: Function
    sizes: Sequence[str]  # names that a shape has, besides the batch B
    outputs: Mapping[str, Tensor]
    inputs: Mapping[str, Tensor] = field(default_factory=dict)  # one that is also an output is updated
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
    work: Number | None = None  # in FLOPs; by default two for each product of the first output
    unread: Number = 0  # elements that a kernel need neither read nor write
    mistakes: Function | None = None  # common ones, each with the inputs for which it would be right
    has_no_near_ties: Function | None = None  # for test data, where rounding could tip a choice
    has_fixed_answer: bool = False  # it knows the outputs for one set of inputs only
    unchecked: Sequence[str] = ()  # inputs that a kernel may overwrite
    verify: Callable[[Callable[[str], Array]], str | None] | None = None  # reads arrays, and names a fault
    tolerance: float | None = None  # in relative norm, in place of the precision's
    peer: Function | None = None  # the same function on PyTorch's tensors,
    cupy_peer: Function | None = None  # or on CuPy's arrays
    borrows: str = ""  # the built-in operation whose variants it runs too: see borrowing.py
    path: Path | None = None  # of a user's own, where it can be loaded from a file

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_built_in or self.path:
            return _call_by_name, ("variants.model.operations:find_operation", str(self.path or self.name))
        _PICKLED[self._shipped] = self
        return _unpickled, (self._shipped,)

    @cached_property
    def is_built_in(self) -> bool:
        is_package = self.function.__code__.co_filename.endswith("__init__.py")
        return is_package and self.function.__module__.startswith("variants.")

    @cached_property
    def name(self) -> str:
        """A user's own is named by its file or, without one, as in `relu()`."""
        if self.path:
            return self.path.name
        return self.function.__name__ if self.is_built_in else f"{self.function.__name__}()"

    @property
    def folder(self) -> Path:
        if self.is_built_in:
            return Path(inspect.getfile(self.function)).parent
        return (self.path or Path(self.name)).with_suffix("")

    @cached_property
    def folders(self) -> list[Path]:
        """Its folder and, if it is built in, the folder of each family of its variants."""
        families = {path.parent for path in self.folder.glob("*/[0-9]_*")} if self.is_built_in else ()
        return [self.folder, *sorted(families)]

    @property
    def has_batch(self) -> bool:
        return self.is_built_in or "B" in self.defaults

    @cached_property
    def fingerprint(self) -> str:
        """The hash of a user's reference. It is empty for a built-in one, which does not change."""
        tensors = [(name, role, vars(tensor)) for name, (role, tensor) in self.declared.items()]
        parts = [self.function, tensors, self.scalars, self.derived, self.tolerance, self.verify]
        return "" if self.is_built_in else fingerprint(parts)

    @property
    def has_no_file(self) -> bool:
        """Whether it was defined in a notebook or by `tune`, so that no command line can name it."""
        return self.name.endswith("()")

    @property
    def makes_choices(self) -> bool:
        return self.has_no_near_ties is not None

    @cached_property
    def names(self) -> tuple[str, ...]:
        sides = (side for name in self.pairs for side in self.sides(name))
        return ("B", *self.sizes, *self.options, *sides, *self.derived)

    @cached_property
    def declared(self) -> Mapping[str, tuple[Role, Tensor]]:
        """Each tensor with its role: first the outputs, then the inputs, and then the weights."""
        found: dict[str, tuple[Role, Tensor]] = {
            n: ("output", self.inputs.get(n, t)) for n, t in self.outputs.items()
        }
        found |= {name: ("input", tensor) for name, tensor in self.inputs.items() if name not in found}
        return found | {name: ("weight", tensor) for name, tensor in self.weights.items()}

    def sides(self, name: str) -> tuple[str, ...]:
        """Returns the names that hold the values of a size or option."""
        return (f"{name}_H", f"{name}_W") if name in self.pairs else (name,)

    def derive(self, shape: Shape) -> Shape:
        """Returns the values of the derived names."""
        values: dict[str, int] = {}
        for name, expression in self.derived.items():
            values[name] = int(evaluate(expression, {**shape, **values}))
        return values

    def objection(self, shape: Shape) -> str | None:
        """Returns why these sizes, each sensible alone, make no layer together."""
        unmet = next((rule for rule in map(parsed, self.requires) if not rule(shape)), None)
        return (unmet.reason.format_map(shape) or f"it needs {unmet.text}") if unmet else None

    def tensors(self, shape: Shape) -> tuple[SizedTensor, ...]:
        return tuple(
            replace(tensor.sized(name, role, shape), is_updated=role == "output" and name in self.inputs)
            for name, (role, tensor) in self.declared.items()
            if evaluate(tensor.only_if, shape)
        )

    def terms(self, shape: Shape) -> int:
        """Returns how many products add up to one output element."""
        return int(evaluate(self.products, shape))

    def flops(self, shape: Shape) -> int:
        """Returns the FLOPs of the direct method."""
        if self.work is None:
            return 2 * self.terms(shape) * self.tensors(shape)[0].size
        return int(evaluate(self.work, shape))

    def other_scalars(self) -> list[dict[str, float]]:
        """Returns values below the float scalars' defaults, and above them. Each has its own factor.

        What a tiny one does can be lost in rounding, so those are also raised until it shows.
        """
        floats = [name for name, value in self.scalars.items() if isinstance(value, float | np.floating)]
        lower, higher, raised = {}, {}, {}
        for index, name in enumerate(() if self.has_fixed_answer else floats):
            value, factor = float(self.scalars[name]), 0.83 / (1 + index / 7)
            lower[name] = value * factor or factor / 4
            is_share = 0 < value < 1  # such as a probability, which must stay below 1
            higher[name] = value**factor if is_share else value / factor or factor / 2
            if 0 < abs(value) < TINY_SCALAR:
                raised[name] = float(np.copysign(factor / 4, value))
        return [values for values in (lower, higher, raised) if values]

    def reference(
        self, shape: Shape, arrays: Mapping[str, Array], scalars: Mapping[str, float] | None = None
    ) -> dict[str, Array]:
        """Returns the outputs, in NCHW and in the arrays' precision. In float64 they are the reference."""
        if self.is_built_in:
            result = self.call(self.function, shape, arrays)
            return result if isinstance(result, dict) else {next(iter(self.outputs)): result}
        code = self.function.__code__
        arrays = {name: values.copy() for name, values in arrays.items()}  # it may work in place
        siblings = importing_from(self.path.parent) if self.path else nullcontext()
        with siblings, blaming_own_code("The reference fails", code.co_filename):
            result = self.call(self.function, shape, {**(scalars or {}), **arrays})
        try:
            return self._as_declared(result, shape)
        except UserError as error:
            raise UserError(f"{code.co_filename}:{code.co_firstlineno}: The reference {error}.") from None

    def is_clear_cut(self, shape: Shape, arrays: Mapping[str, Array]) -> bool:
        return not self.has_no_near_ties or bool(self.call(self.has_no_near_ties, shape, arrays))

    def call(self, function: Function, shape: Shape, arrays: Mapping[str, Any]) -> Any:
        known = {**dict.fromkeys(self.declared), **self.scalars, **shape, **arrays}
        code = inspect.unwrap(function).__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        takes_all = code.co_flags & inspect.CO_VARKEYWORDS
        return function(**(known if takes_all else {name: known[name] for name in names if name in known}))

    def named_outputs(self, result: Any) -> dict[str, Any]:
        """Names the outputs in a dictionary, in a tuple in the order of `outputs`, or the only output."""
        if isinstance(result, Mapping):
            return dict(result)
        return dict(zip(self.outputs, result if isinstance(result, tuple) else (result,), strict=False))

    def _as_declared(self, result: Any, shape: Shape) -> dict[str, Array]:
        given, outputs = self.named_outputs(result), {}
        for tensor in (tensor for tensor in self.tensors(shape) if tensor.role == "output"):
            if given.get(tensor.name) is None:
                raise UserError(
                    f"returns no {tensor.name}. Return an array, or a dict with {', '.join(self.outputs)}"
                )
            values = np.asarray(given[tensor.name])
            if values.shape != tensor.shape and not values.size == tensor.size == 1:
                sizes = ", ".join(f"{name}={shape[name]}" for name in self.defaults)
                raise UserError(
                    f"returns {tensor.name} as {values.shape}, not {tensor.shape}{sizes and ', for '}{sizes}"
                )
            outputs[tensor.name] = values.reshape(tensor.shape)
        return outputs

    @cached_property
    def _shipped(self) -> Shipped:
        """Threads that come here at once all get the first one's."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        first: Shipped = vars(self).setdefault("_shipped", Shipped(values))
        return first


def _unpickled(shipped: Shipped) -> Operation:
    if not (found := _PICKLED.get(shipped)):
        _PICKLED[shipped] = found = Operation(**shipped.value)
        vars(found)["_shipped"] = shipped
    return found


def _call_by_name(function: str, *args: Any) -> Any:
    return resolve_name(function)(*args)


def operation(
    *, sizes: Shape | Sequence[str] = (), flops: Number | None = None, **declared: Any
) -> Callable[[Function], Operation]:
    """Makes a NumPy function an operation. The keywords are `Operation`'s fields; see docs/operations.md.

    `sizes` gives names with their defaults, or for a built-in one names alone, which a layer must give.
    """
    known = [each.name for each in fields(Operation)]
    if unknown := [key for key in declared if key not in known]:
        raise UserError(
            f"@operation has no keyword {unknown[0]}. {suggestion(unknown[0], [*known, 'flops'])}"
        )
    flags = declared.get("flags", ())
    declared |= {
        "sizes": tuple(name for name in sizes if name != "B"),
        "defaults": dict(sizes) if isinstance(sizes, Mapping) else {},
        "options": {**declared.get("options", {}), **dict.fromkeys(flags, 0)},
        "features": (*declared.get("features", ()), *flags),
        "outputs": declared.get("outputs", {}),
        "work": flops,
    }

    def define(function: Function) -> Operation:
        defined = Operation(inspect.unwrap(function), **declared)
        if defined.is_built_in:
            return defined
        if sizes and not isinstance(sizes, Mapping):
            raise UserError('Give `sizes` with their defaults, like {"N": 1024}.')
        _require_sense(defined)
        file = Path(defined.function.__code__.co_filename)
        is_module = file.stem == function.__name__ == function.__module__.rpartition(".")[2]
        defined = replace(
            defined,
            path=file.resolve() if is_module else None,
            example=declared.get("example", defined.defaults),
            dtypes=declared.get("dtypes", tuple(DTYPES)),
            max_terms=np.inf,
            work=flops or 0,
        )
        OWN[defined.name] = defined
        return defined

    return define


def _require_sense(defined: Operation) -> None:
    tensors = {**defined.outputs, **defined.inputs, **defined.weights}
    are_tensors = all(isinstance(tensor, Tensor) for tensor in tensors.values())
    if not are_tensors or not (defined.outputs or defined.verify):
        raise UserError('Give `outputs` and `inputs` as tensors by name, like {"y": Tensor("B", "N")}.')
    sizes = [name for name in defined.names if name != "B" or defined.has_batch]
    names = [*sizes, *tensors, *defined.scalars]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{twice[0]} names two things. Rename one.")
    for size in (size for tensor in tensors.values() for size in tensor.axes.values()):
        parsed(str(size)).require_names(sizes)
    for name, parameter in inspect.signature(defined.function).parameters.items():
        is_needed = parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
        if is_needed and name not in names:
            raise UserError(
                f"The reference takes {name}, which is no input, scalar or size. {suggestion(name, names)}"
            )
