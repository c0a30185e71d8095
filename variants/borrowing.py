"""Variants that run another operation's kernels, as a gradient runs those of the forward convolution."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path

from variants.arguments import Argument
from variants.cards import Architecture
from variants.errors import UserError
from variants.header.reading import LIBRARY
from variants.header.tensor_map import TensorMap
from variants.header.text import Body, read_text
from variants.header.variant import Scope, Variant
from variants.model.operation import Operation
from variants.model.problem import Problem
from variants.source import Launch, Source, render
from variants.space import Config, Space, Value


@dataclass(frozen=True)
class Rewrite:
    """A problem as one of another operation, with the launches that go around that one's."""

    problem: Problem
    names: Mapping[str, str]  # the tensors or workspaces that stand for that problem's tensors
    workspaces: Mapping[str, int] = field(default_factory=dict)
    zeroed: tuple[str, ...] = ()
    code: Path | None = None  # of the launches; it sees none of the borrowed kernel's macros
    prepare: tuple[Launch, ...] = ()
    before: tuple[Launch, ...] = ()
    after: tuple[Launch, ...] = ()


@lru_cache(maxsize=4096)
def rewritten(problem: Problem) -> Rewrite:
    """An operation that borrows has a `rewriting.py` in its folder, which defines `rewrite(problem)`."""
    module = import_module(f"{problem.operation.function.__module__}.rewriting")
    rewrite: Callable[[Problem], Rewrite] = module.rewrite
    return rewrite(problem)


@dataclass(frozen=True, eq=False, kw_only=True)
class Borrowed(Variant):
    """Has its lender's name and parameters. Its header's expressions see the rewritten problem."""

    lender: Variant

    @property
    def origin(self) -> Variant:
        return self.lender.origin

    def scope(self, problem: Problem, config: Mapping[str, Value], arch: Architecture) -> Scope:
        return self.lender.scope(rewritten(problem).problem, config, arch)

    def space(self, problem: Problem, arch: Architecture) -> Space:
        return self.lender.space(rewritten(problem).problem, arch)

    def underlying(self, problem: Problem) -> tuple[Variant, Problem]:
        return self.lender.underlying(rewritten(problem).problem)

    def why_not(self, problem: Problem, arch: Architecture, config: Config | None = None) -> str | None:
        if problem.operation.name != self.op:
            return super().why_not(problem, arch, config)
        try:
            other = rewritten(problem).problem
        except UserError as error:
            return str(error).rstrip(".")
        reason = self.lender.why_not(other, arch, config)
        if reason and not isinstance(self.lender, Borrowed):
            return f"as {other.shape_text}, {reason}"
        return reason

    def source(self, problem: Problem, config: Config, arch: Architecture) -> Source:
        rewrite = rewritten(problem)
        lent = render(self.lender, rewrite.problem, config, arch)
        if taken := lent.workspaces.keys() & {*problem.tensors, *rewrite.workspaces}:
            raise UserError(f"{self.path}: a {self.op} has a {min(taken)} of its own. Rename the workspace.")
        own = Body(rewrite.code, read_text(rewrite.code), [*LIBRARY]).lines({}) if rewrite.code else []
        prepare = [_renamed(launch, rewrite.names) for launch in lent.prepare]
        launches = [_renamed(launch, rewrite.names) for launch in lent.launches]
        return replace(
            lent,
            problem=problem,
            lines=(*own, *lent.lines),
            workspaces={**rewrite.workspaces, **lent.workspaces},
            zeroed=(*rewrite.zeroed, *lent.zeroed),
            prepare=(*rewrite.prepare, *prepare),
            launches=(*rewrite.before, *launches, *rewrite.after),
        )


def borrowed(lender: Variant, operation: Operation) -> Borrowed:
    values = {each.name: getattr(lender, each.name) for each in fields(Variant)}
    values.update(operation=operation, lender=lender)
    return Borrowed(**values)


def _renamed(launch: Launch, names: Mapping[str, str]) -> Launch:
    def argument(value: Argument) -> Argument:
        if isinstance(value, TensorMap):
            return replace(value, of=names.get(value.of, value.of))
        return names.get(value, value) if isinstance(value, str) else value

    return replace(
        launch,
        args=tuple(map(argument, launch.args)),
        constants=tuple((symbol, names.get(name, name)) for symbol, name in launch.constants),
        clear=tuple(names.get(name, name) for name in launch.clear),
    )
