"""A Python function as a variant. It stands for Triton, `load_inline`, Numba and CuPy alike."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from variants.cards import Architecture
from variants.errors import UserError, option, suggestion
from variants.header.text import Body, Line, read_text
from variants.header.variant import RECTANGULAR, Variant
from variants.model.fingerprint import fingerprint
from variants.model.operation import Operation
from variants.model.precision import PRECISIONS
from variants.model.problem import Problem
from variants.model.shipping import Shipped
from variants.source import FUNCTION_MARK, Launch, Source
from variants.space import Config, Value

SUFFIX = ".py.txt"  # of the listing that records and reports refer to. It is never run


@dataclass(frozen=True, eq=False)
class FunctionVariant(Variant):
    function: Shipped | None = None  # one that was read from its listing has none

    can_be_counted = False
    blind_spot = "Races and stray reads are not looked for in a Python function."

    def offers(self, config: Config) -> bool:
        return True

    def in_order(self, config: Config) -> Config:
        return config

    def with_params(self, texts: Sequence[str]) -> Self:
        assert self.function
        takes, params = parameters_of(self.function.value), {}
        for name, _, values in (text.partition("=") for text in texts):
            if name not in takes and "**" not in takes:
                raise UserError(f"{self.name} has no parameter {name}. {suggestion(name, takes)}")
            params[name] = tuple(dict.fromkeys(map(_literal, values.split(","))))
        return replace(self, params=params, _spaces={})

    def source(self, problem: Problem, config: Config, arch: Architecture) -> Source:
        lines = [*self.body.lines({}), Line(f"# with {config}", str(self.path), 0)]
        call = Launch(self.name, (), (), ())
        source = Source(problem, arch, lines, {}, (), (call,), function=self.function, settings=config)
        return replace(
            source, variations=tuple(replace(source, scalars=s) for s in problem.operation.other_scalars())
        )


def parameters_of(function: Callable[..., Any]) -> dict[str, bool]:
    """Returns whether each parameter must be given. Further keywords are named `**`."""
    try:
        found = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:  # as of a function from `load_inline`
        return {"*": False}
    stars: dict[object, str] = {inspect.Parameter.VAR_KEYWORD: "**", inspect.Parameter.VAR_POSITIONAL: "*"}
    return {stars.get(p.kind, p.name): p.default is p.empty and p.kind not in stars for p in found}


def name_of(function: Callable[..., Any]) -> str:
    return re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__))


def listing_of(function: Callable[..., Any]) -> str:
    """Returns its source, below a line that changes with all of the user's code and data that it reaches."""
    code = "# Its source is not known."
    with suppress(OSError, TypeError):
        inner = inspect.unwrap(function)
        code = textwrap.dedent(inspect.getsource(inner if inspect.isroutine(inner) else type(inner)))
    return f"{FUNCTION_MARK}{json.dumps(fingerprint([function, inspect.unwrap(function)]))}\n{code}"


def read_function(
    path: Path, operation: Operation, function: Callable[..., Any] | None = None
) -> FunctionVariant:
    return FunctionVariant(
        name=path.name.removesuffix(SUFFIX),
        path=path,
        operation=operation,
        body=Body(path, read_text(path), []),
        idea="A Python function",
        precisions=list(PRECISIONS),
        dtypes=operation.dtypes,
        layouts=operation.layouts,
        supports=frozenset([*operation.features, RECTANGULAR]),
        function=Shipped(function) if function else None,
    )


def arguments_for(
    function: Callable[..., Any], known: Mapping[str, Any], inputs: Sequence[str]
) -> tuple[list[Any], dict[str, Any]]:
    """Returns the positional arguments and the keywords. A function that names nothing gets the inputs."""
    takes = parameters_of(function)
    keywords = {name: known[name] for name in takes if name in known}
    if "*" in takes and not any(takes.values()):
        return [known[name] for name in inputs], keywords
    if lacking := [name for name, is_needed in takes.items() if is_needed and name not in known]:
        raise UserError(
            f"{name_of(function)} takes {lacking[0]}, which is none of {', '.join(known)}. "
            f"Rename it, or give its values with {option('params')}."
        )
    return [], dict(known) if "**" in takes else keywords


def _literal(text: str) -> Value:
    with suppress(ValueError, SyntaxError):
        if isinstance(value := ast.literal_eval(text.strip()), int | float):
            return value
    return text.strip()
