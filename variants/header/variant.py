"""A variant, and the questions that its header answers: where it applies, and with which configurations."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar, Self

from variants.cards import Architecture
from variants.errors import UserError, option, suggestion
from variants.expression import Expression, parsed
from variants.header.declarations import without_host_code
from variants.header.tensor_map import TensorMapRecipe
from variants.header.text import Body, Line
from variants.model.operation import Operation
from variants.model.precision import AS_GOOD, PRECISIONS, Precision
from variants.model.problem import Problem
from variants.model.shape import parse_assignments
from variants.space import Config, Rule, Space, Value

REUSABLE_NAMES = ("NHWC", "BFLOAT", "SMS")  # a variant may give them meanings of its own
MACHINE_NAMES = ("ARCH", "SHARED_LIMIT", "REAL_BYTES", "OPERAND_BYTES", "OPERAND_PARTS", *REUSABLE_NAMES)
RECTANGULAR = "rectangular"  # in `supports`: rows and columns may have different filters, strides and so on


@dataclass(frozen=True)
class Workspace:
    """An entry of `[workspace]`."""

    size: Expression
    dtype: str | None  # where it is not the tensors'
    zeroed: bool  # at the start only: the kernels leave it so


StructRecipe = tuple[tuple[str, Expression], ...]  # the dtype and the value of each field
ArgumentRecipe = str | Expression | TensorMapRecipe | StructRecipe


@dataclass(frozen=True)
class LaunchRecipe:
    """A `[[launch]]` or `[[prepare]]` table. The call of a host function has no grid or block."""

    kernel: str
    args: Sequence[ArgumentRecipe]  # a string is the name of a tensor or workspace
    grid: Sequence[Expression] = ()
    block: Sequence[Expression] = ()
    shared: Expression = field(default=parsed("0"))
    constants: Mapping[str, str] = field(default_factory=dict)
    clear: Sequence[str] = ()
    only_if: Expression = field(default=parsed("1"))


@dataclass(frozen=True, eq=False)
class Variant:
    """One CUDA file: device code behind a TOML header. `load_variant` makes one."""

    name: str
    path: Path
    operation: Operation
    body: Body
    is_built_in: bool = False
    idea: str = ""
    is_direct: bool = True  # whether it does every multiplication that the operation's definition has
    saving: Expression | None = None  # the definition's multiplications for each of its own
    parent: str | None = None
    precisions: Sequence[str] = ("fp32",)  # on float32 and float64 tensors; other dtypes have one each
    dtypes: Sequence[str] = ("float32",)
    layouts: Sequence[str] = ("nchw",)
    supports: frozenset[str] = frozenset()  # those of the operation's features that it may be given
    params: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    define: Sequence[str] = ()
    derived: Mapping[str, Expression] = field(default_factory=dict)
    when: Sequence[Expression] = ()
    workspaces: Mapping[str, Workspace] = field(default_factory=dict)
    prepare: Sequence[LaunchRecipe] = ()
    launches: Sequence[LaunchRecipe] = ()
    coarsening: Expression | None = None
    loads: Mapping[str, Expression] = field(default_factory=dict)
    compiler_options: Sequence[str] = ()
    skips_host_code: bool = False
    _spaces: dict[tuple[Problem, Architecture], Space] = field(default_factory=dict, repr=False)

    has_own_host_code: ClassVar[bool] = False  # whether it is a file with no header, which launches by itself
    can_be_counted: ClassVar[bool] = True  # by the emulator, for a prediction
    blind_spot: ClassVar[str] = ""  # what checking it cannot see

    @property
    def is_confined(self) -> bool:
        return False

    def code(self, scope: "Scope", config: Config) -> list[Line]:
        lines = self.body.lines(scope)
        return without_host_code(lines) if self.skips_host_code else lines

    def with_params(self, texts: Sequence[str]) -> Self:
        """Takes texts like `TILE_WIDTH=8,16,32`. A header keeps the values that it lists."""
        return self

    @property
    def origin(self) -> "Variant":
        """The variant as its file describes it, whichever operation has borrowed it."""
        return self

    @property
    def shown_path(self) -> str:
        """What the user types to name it."""
        return self.name if self.is_built_in else os.path.relpath(self.path)

    def changed_lines(self, config: Mapping[str, Value]) -> dict[Line, Line]:
        """Returns the lines of its files that a configuration edits. With a header, there are none."""
        return {}

    @property
    def op(self) -> str:
        return self.operation.name

    @property
    def first_values(self) -> Config:
        return Config({name: values[0] for name, values in self.params.items()})

    def offers(self, config: Config) -> bool:
        """Returns whether it has just these parameters, and lists these values."""
        return config.keys() == self.params.keys() and all(v in self.params[n] for n, v in config.items())

    def in_order(self, config: Config) -> Config:
        """Returns the configuration with its parameters in the order of the header."""
        return Config({name: config[name] for name in self.params})

    def scope(self, problem: Problem, config: Mapping[str, Value], arch: Architecture) -> "Scope":
        precision = self._own_precision(problem) or problem.precision
        machine = {
            "ARCH": arch.number,
            "SHARED_LIMIT": arch.shared_per_block,
            "SMS": arch.multiprocessors,
            "REAL_BYTES": problem.real.itemsize,
            "OPERAND_BYTES": precision.operand_bytes,
            "OPERAND_PARTS": precision.operand_parts,
            "NHWC": int(problem.layout == "nhwc"),
            "BFLOAT": int(precision.operand == "bf16"),
        }
        given = {**problem.shape, **problem.operation.scalars, **machine}
        return Scope(self.derived, {**{n: v for n, v in given.items() if n not in self.derived}, **config})

    def space(self, problem: Problem, arch: Architecture) -> Space:
        if (problem, arch) not in self._spaces:
            fixed = self.scope(problem, {}, arch)

            def holds(condition: Expression, chosen: Mapping[str, Value]) -> bool:
                return bool(condition(Scope(self.derived, {**fixed, **chosen})))

            rules = [Rule(self._params_behind(c), partial(holds, c)) for c in self.when]
            self._spaces[problem, arch] = Space(self.params, rules)
        return self._spaces[problem, arch]

    def default_config(self, problem: Problem, arch: Architecture) -> Config:
        """Returns the first legal configuration. The variant must apply to the problem."""
        return self.space(problem, arch).default() or Config()

    def why_not(self, problem: Problem, arch: Architecture, config: Config | None = None) -> str | None:
        """Returns why the variant or this configuration does not apply to the problem, if it does not."""
        if reason := self._undeclared(problem):
            return reason
        if config is None:
            if self.space(problem, arch).default() is not None:
                return None
            config = self.first_values
        scope = self.scope(problem, config, arch)
        for condition in self._conditions_in_order:
            if not condition(scope):
                given = ", ".join(f"{name}={scope[name]}" for name in condition.names)
                need = f"it needs {condition.text}" + (f", but {given}" if given else "")
                return f"{condition.reason}: {need}" if condition.reason else need
        return None

    def parse_config(self, text: str, default: Config) -> Config:
        """Reads `A=1,B=2` as a configuration. Parameters left out keep their values in `default`."""
        changes: dict[str, Value] = {}
        for name, value in parse_assignments(text, option("config")).items():
            if name not in self.params:
                raise UserError(f"{self.name} has no parameter {name}. {suggestion(name, self.params)}")
            choices = {str(choice): choice for choice in self.params[name]}
            if value not in choices:
                raise UserError(f"{name} cannot be {value}. Choose from {', '.join(choices)}.")
            changes[name] = choices[value]
        return default.replace(changes)

    def underlying(self, problem: Problem) -> tuple["Variant", Problem]:
        """Returns the kernel that runs for a problem, with the problem as that kernel sees it."""
        precision = self._own_precision(problem) or problem.precision
        if precision is problem.precision:
            return self, problem
        return self, problem.in_form(precision.name, None, problem.layout)

    def _own_precision(self, problem: Problem) -> Precision | None:
        """Returns the class that it computes in: the problem's or, on float32 tensors, one as good."""
        if problem.precision.name in self.precisions:
            return problem.precision
        as_good = AS_GOOD[problem.precision.name] if problem.dtype == "float32" else ()
        return next((PRECISIONS[own] for own in self.precisions if own in as_good), None)

    def _undeclared(self, problem: Problem) -> str | None:
        operation = problem.operation
        if operation.name != self.op:
            return f"it is a {self.op}, and the layer is a {operation.name}"
        # `precision = "fp64"` is enough to declare float64 tensors.
        has_usual_dtype = problem.dtype == problem.precision.default_dtype
        if problem.dtype not in self.dtypes and not (has_usual_dtype and "float32" in self.dtypes):
            return f"it needs {option('dtype', *self.dtypes)}"
        if has_usual_dtype and not self._own_precision(problem):
            return f"it needs {option('precision', *self.precisions)}"
        if problem.layout not in self.layouts:
            return f"it needs {option('layout', *self.layouts)}"
        for name, value in problem.settings.items():
            if name in operation.features and name not in self.supports:
                return f"the layer has {name}={value}, and its `supports` lacks {name}"
            if name not in problem.shape and RECTANGULAR not in self.supports:
                return f"the layer has {name}={value}, and its `supports` lacks {RECTANGULAR}"
        return None

    @cached_property
    def _conditions_in_order(self) -> list[Expression]:
        """The conditions on the shape alone come first, since they are the better explanation."""
        return sorted(self.when, key=lambda condition: bool(self._params_behind(condition)))

    def _params_behind(self, expression: Expression) -> frozenset[str]:
        found, waiting = set(), set(expression.names)
        while waiting:
            found.add(name := waiting.pop())
            if name in self.derived:
                waiting.update(set(self.derived[name].names) - found)
        return frozenset(found & self.params.keys())


class Scope(dict[str, Value]):
    """The names that expressions see. A derived value is worked out when it is first asked for."""

    def __init__(self, derived: Mapping[str, Expression], known: Mapping[str, Value]) -> None:
        super().__init__(known)
        self._derived = derived

    def __missing__(self, name: str) -> Value:
        value: Value = self._derived[name](self)
        self[name] = value = int(value) if isinstance(value, bool) else value
        return value
