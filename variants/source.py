"""Rendering: a variant, a problem and a configuration become one CUDA text and its launches."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from variants.arguments import Argument, array_of
from variants.cards import HOPPER, Architecture
from variants.errors import UserError
from variants.expression import Expression
from variants.header.declarations import template_parameters
from variants.header.text import Line
from variants.header.tokens import tokens
from variants.header.variant import ArgumentRecipe, LaunchRecipe, Scope, Variant
from variants.model.precision import numpy_type
from variants.model.problem import Problem
from variants.model.shipping import Shipped
from variants.space import Config

FILE_NAME = "kernel.cu"  # what compilers call the rendered text
COMPILER_OPTIONS = ("--std=c++17",)
FUNCTION_MARK = "# kernellab function "  # begins the listing of a Python function
POSITION = re.compile(rf"(?:[^\s:(]*/)?{re.escape(FILE_NAME)}(?:\((\d+)\)|:(\d+)(?::\d+)?)")


@dataclass(frozen=True)
class Launch:
    kernel: str
    args: tuple[Argument, ...]
    grid: tuple[int, ...]  # empty, like the block, for a host function
    block: tuple[int, ...]
    shared: int = 0
    constants: tuple[tuple[str, str], ...] = ()  # a __constant__ symbol, and the tensor that fills it
    clear: tuple[str, ...] = ()

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def arrays(self) -> list[str]:
        """The tensors and workspaces that its arguments reach."""
        return list(dict.fromkeys(filter(None, map(array_of, self.args))))


@dataclass(frozen=True)
class Source:
    """All that is needed to compile and run one configuration."""

    problem: Problem
    arch: Architecture
    lines: Sequence[Line]
    workspaces: Mapping[str, int]  # sizes in elements
    prepare: tuple[Launch, ...]  # once for each set of weights
    launches: tuple[Launch, ...]  # once for each input: this is what is timed
    workspace_dtypes: Mapping[str, str] = field(default_factory=dict)  # where they are not the tensors'
    zeroed: tuple[str, ...] = ()  # workspaces that start as zeros
    course: bool = False  # a course file, which runs as a program of its own
    confined: bool = False  # a stranger's
    is_built_in: bool = False
    scalars: Mapping[str, float] = field(default_factory=dict)  # those that are not at their defaults
    variations: tuple["Source", ...] = ()  # the same code, launched with other scalars
    compiler_options: Sequence[str] = ()
    function: Shipped | None = None  # a Python function, of which `lines` are only a listing,
    settings: Config = field(default_factory=Config)  # and its tuned parameters

    @cached_property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines).rstrip() + "\n"

    @property
    def plan(self) -> str:
        """Everything but the code: the launches, and what a reference of the user's own holds them to."""
        # Empty fields are left out, so that a new one changes no hash.
        launches = [{k: v for k, v in vars(each).items() if v} for each in (*self.prepare, *self.launches)]
        workspaces = [
            (n, size, self.dtype_of(n).name, n in self.zeroed) for n, size in self.workspaces.items()
        ]
        return repr((sorted(workspaces), len(self.prepare), launches)) + self.problem.operation.fingerprint

    @cached_property
    def digest(self) -> str:
        """Changes with the code's tokens, the options and the launches, and with nothing else."""
        parts = (
            "\n".join(line.text for line in self.lines if bool(line.number) == is_code)
            for is_code in (False, True)
        )
        hashed = [*("\0".join(tokens(part)) for part in parts), *COMPILER_OPTIONS, self.plan]
        hashed += self.compiler_options
        return hashlib.sha256("\0".join(hashed).encode()).hexdigest()[:20]

    @property
    def prepared(self) -> list[str]:
        """The workspaces that hold prepared weights. The others are scratch."""
        return [name for name in self.workspaces if any(name in launch.arrays for launch in self.prepare)]

    @property
    def host(self) -> str | None:
        """The host function that stands in for launches, if the header names one."""
        return next((launch.kernel for launch in self.launches if not launch.grid), None)

    @property
    def is_function(self) -> bool:
        return self.lines[0].text.startswith(FUNCTION_MARK)

    @property
    def kernels(self) -> list[str]:
        return list(dict.fromkeys(launch.kernel for launch in (*self.prepare, *self.launches)))

    @property
    def constants(self) -> list[str]:
        launches = (*self.prepare, *self.launches)
        return list(dict.fromkeys(symbol for launch in launches for symbol, _ in launch.constants))

    @property
    def may_keep_state(self) -> bool:
        """Whether it has memory besides its tensors in which one run could leave something for the next."""
        has_variables = re.search(r"\b(?:__device__|static)\b(?![^;(]*(?:\(|const|__shared__))", self.text)
        return len(self.workspaces) > len(self.prepared) or bool(has_variables or self.host)

    @property
    def prepares_weights(self) -> bool:
        return bool(self.prepare or self.constants)

    def size_of(self, name: str) -> int:
        return self.workspaces[name] if name in self.workspaces else self.problem.tensors[name].size

    def dtype_of(self, name: str) -> np.dtype[Any]:
        if name in self.workspaces:
            return np.dtype(numpy_type(self.workspace_dtypes.get(name, self.problem.dtype)))
        return np.dtype(self.problem.dtype_of(self.problem.tensors[name]))

    def bytes_of(self, name: str) -> int:
        return self.size_of(name) * self.dtype_of(name).itemsize

    def locate(self, message: str) -> str:
        """Turns the positions in a compiler's message into positions in the files that the user edits."""

        def origin(position: re.Match[str]) -> str:
            number = int(position[1] or position[2])
            line = self.lines[min(max(number, 1), len(self.lines)) - 1]
            return f"{line.file}:{line.number}" if line.number and number <= len(self.lines) else line.file

        return POSITION.sub(origin, message)


@runtime_checkable
class RendersItself(Protocol):
    """A variant whose source is more than its header says."""

    def source(self, problem: Problem, config: Config, arch: Architecture) -> Source: ...


def render(
    variant: Variant, problem: Problem, config: Config | None = None, arch: Architecture = HOPPER
) -> Source:
    """The source for one legal configuration; the default one, if none is given."""
    if reason := variant.why_not(problem, arch, config):
        subject = f"{variant.name} with {config}" if config else variant.name
        raise UserError(f"{subject} does not apply to {problem}: {reason}.")
    config = config or variant.default_config(problem, arch)
    if isinstance(variant, RendersItself):
        return variant.source(problem, config, arch)
    source = _render(variant, problem, config, arch, {})

    def varied(scalars: Mapping[str, float]) -> Source | None:
        """A scalar that is compiled in, or that `when` holds to its value, cannot change."""
        scope = variant.scope(problem, {**config, **scalars}, arch)
        with suppress(UserError):
            if scalars and all(condition(scope) for condition in variant.when):
                other = _render(variant, problem, config, arch, scalars)
                return other if (other.lines, other.workspaces) == (source.lines, source.workspaces) else None
        return None

    others = problem.operation.other_scalars()
    free = ({name: value for name, value in each.items() if varied({name: value})} for each in others)
    return replace(source, variations=tuple(filter(None, map(varied, free))))


def _render(
    variant: Variant, problem: Problem, config: Config, arch: Architecture, scalars: Mapping[str, float]
) -> Source:
    scope = variant.scope(problem, {**config, **scalars}, arch)
    scope.update({name: scope[name] for name in variant.derived})  # for a template to see
    code = variant.code(scope, config)
    text = "\n".join(line.text for line in code)
    above = [] if variant.has_own_host_code else prelude(variant, problem, scope, tokens(text))
    # A macro would garble the declaration of a template's parameter, so the kernel's name gets its value.
    templated = set() if variant.is_built_in else template_parameters(text) & config.keys()
    above = [line for line in above if not any(line.startswith(f"#define {name} ") for name in templated)]
    spaces = variant.workspaces
    source = Source(
        problem=problem,
        arch=arch,
        lines=(*(Line(text, str(variant.path), 0) for text in above), *code),
        workspaces={name: space.size.whole_number(scope) for name, space in spaces.items()},
        prepare=(),
        launches=(),
        workspace_dtypes={name: space.dtype for name, space in spaces.items() if space.dtype},
        zeroed=tuple(name for name, space in spaces.items() if space.zeroed),
        is_built_in=variant.is_built_in,
        confined=variant.is_confined,
        scalars=scalars,
        compiler_options=variant.compiler_options,
    )
    prepare, launches = (
        _launches(each, scope, source, templated) for each in (variant.prepare, variant.launches)
    )
    return replace(source, prepare=prepare, launches=launches)


def prelude(variant: Variant, problem: Problem, scope: Scope, words: Iterable[str]) -> list[str]:
    """The lines above the code. Derived values it never uses are left out, so batches share a binary."""
    used = variant.derived.keys() & words
    defined = [*variant.params, *variant.define, *(name for name in variant.derived if name in used)]
    lines = [f"#include <{problem.real.header}>"] if problem.real.header else []
    lines += [f"#define {name} {scope[name]}" for name in defined]
    if [*variant.precisions, *variant.dtypes] != ["fp32", "float32"]:
        lines.append(f"using real = {problem.real.c_type};")
    return [*lines, ""] if lines else []


def _launches(
    recipes: Sequence[LaunchRecipe], scope: Scope, source: Source, templated: set[str]
) -> tuple[Launch, ...]:
    def in_three_dimensions(sizes: Sequence[Expression]) -> tuple[int, ...]:
        return (*(size.whole_number(scope) for size in sizes), 1, 1)[:3] if sizes else ()

    return tuple(
        Launch(
            kernel=re.sub(
                r"\w+", lambda word: str(scope[word[0]]) if word[0] in templated else word[0], recipe.kernel
            ),
            args=tuple(_argument(arg, scope, source) for arg in recipe.args),
            grid=in_three_dimensions(recipe.grid),
            block=in_three_dimensions(recipe.block),
            shared=recipe.shared.whole_number(scope),
            constants=tuple(recipe.constants.items()),
            clear=tuple(recipe.clear),
        )
        for recipe in recipes
        if recipe.only_if(scope)
    )


def _argument(recipe: ArgumentRecipe, scope: Scope, source: Source) -> Argument:
    if isinstance(recipe, tuple):
        layout = np.dtype([("", numpy_type(dtype)) for dtype, _ in recipe], align=True)
        struct = np.zeros((), layout)
        try:
            struct[()] = tuple(value(scope) for _, value in recipe)
        except OverflowError as error:
            raise UserError(f"A field of a struct in `args` is too narrow: {error}.") from None
        return struct.tobytes()
    if isinstance(recipe, Expression):
        value = recipe(scope)
        return value if isinstance(value, float) and not value.is_integer() else recipe.whole_number(scope)
    name = recipe if isinstance(recipe, str) else recipe.of
    exists = name in source.workspaces or name in source.problem.tensors
    if isinstance(recipe, str):
        return name if exists else None
    if not exists:
        raise UserError(f"{recipe.place}: {source.problem} has no {name}. Give the launch an `only_if`.")
    tensor_map = recipe(scope)
    if objection := tensor_map.objection(source.size_of(name), source.dtype_of(name).itemsize):
        raise UserError(f"{recipe.place}: for {source.problem}, {objection}.")
    return tensor_map
