"""The arithmetic in a variant's header, evaluated by Jinja's sandbox."""

import math
from collections.abc import Callable, Mapping, Sized
from functools import cache, lru_cache, partial
from typing import Any

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, nodes
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from variants.errors import UserError, suggestion
from variants.space import Value

FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "ceil_div": lambda a, b: -(-a // b),
    "round_up": lambda a, b: -(-a // b) * b,
    "gcd": math.gcd,
    "min": min,
    "max": max,
    "resident_blocks": lambda threads, registers, *limits: max(
        1, min([65536 // (threads * registers), *limits])
    ),
}

# No attributes, subscripts or filters, so there is no way from a number to the rest of Python.
ARITHMETIC = (
    *(nodes.Const, nodes.Name, nodes.List, nodes.Tuple, nodes.Call, nodes.CondExpr),
    *(nodes.BinExpr, nodes.UnaryExpr, nodes.Compare, nodes.Operand),
)
MAX_LENGTH = 1000  # of an expression, and of a text that it builds
MAX_NUMBER = 2**256
HINTS = {
    "&&": "write `and` for `&&`",
    "||": "write `or` for `||`",
    "?": "write `a if condition else b`",
    "<<": "write `a * 2**b` for `a << b`",
    ">>": "write `a // 2**b` for `a >> b`",
}


class Sandbox(SandboxedEnvironment):
    """Jinja's sandbox, which also refuses to build numbers and strings that would fill the memory."""

    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, **options: Any) -> None:
        super().__init__(undefined=StrictUndefined, **options)
        self.globals.update(FUNCTIONS)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator != "+" and not (isinstance(left, int | float) and isinstance(right, int | float)):
            raise TypeError(f"{operator} takes two numbers")
        if operator == "**" and abs(right) > 256:
            raise OverflowError("the power is too large")
        result = super().call_binop(context, operator, left, right)
        if len(result) > MAX_LENGTH if isinstance(result, Sized) else abs(result) > MAX_NUMBER:
            raise OverflowError("the result is too large")
        return result


_SANDBOX = Sandbox()
# Variants share most of their expressions, and a command evaluates few of those that it loads.
_NAMES: dict[str, tuple[str, ...]] = {}
_compiled = cache(partial(_SANDBOX.compile_expression, undefined_to_none=False))
SHALLOW = 150  # characters, which cannot nest too deeply to compile


class Expression:
    """`text`, checked once and remembered for each set of values. A `# reason` may follow it."""

    def __init__(self, text: str, place: str) -> None:
        self.text, _, self.reason = (part.strip() for part in text.partition("#"))
        self.place = place
        try:
            if self.text not in _NAMES:
                names = tuple(sorted({node.name for node in self._parse()} - FUNCTIONS.keys()))
                if len(self.text) > SHALLOW:
                    _compiled(self.text)
                _NAMES[self.text] = names
        except (RecursionError, SyntaxError, MemoryError):  # the last two are how Python's parser says it
            raise self.error("is nested too deeply. Name its parts under [derived]") from None
        self.names = _NAMES[self.text]
        self._evaluate = lru_cache(maxsize=4096, typed=True)(self._evaluate_afresh)

    def __call__(self, scope: Mapping[str, Value]) -> Any:
        return self._evaluate(*[scope[name] for name in self.names])

    def whole_number(self, scope: Mapping[str, Value]) -> int:
        value = self(scope)
        if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
            return int(value)
        raise self.error(f"gives {value!r}, not a whole number. Divide with // or ceil_div(a, b)")

    def require_names(self, known: list[str]) -> None:
        for name in self.names:
            if name not in known:
                raise self.error(f"uses the unknown name {name}. {suggestion(name, known)}")

    def error(self, complaint: str) -> UserError:
        end = "" if complaint.endswith((".", "?")) else "."
        return UserError(f"{self.place}: `{self.text[:100]}` {complaint}{end}")

    def _parse(self) -> list[nodes.Name]:
        if len(self.text) > MAX_LENGTH:
            raise self.error(f"is longer than {MAX_LENGTH} characters. Name its parts under [derived]")
        try:
            parser = Parser(_SANDBOX, self.text, state="variable")
            root = nodes.Output([parser.parse_expression()])
            parser.stream.expect("eof")
        except TemplateSyntaxError as error:
            hint = next((hint for token, hint in HINTS.items() if token in self.text), error)
            raise self.error(f"is not an expression: {hint}") from None
        for node in root.find_all(nodes.Node):
            called = node.node if isinstance(node, nodes.Call) else None
            if not isinstance(node, ARITHMETIC) or (called and getattr(called, "name", "") not in FUNCTIONS):
                raise self.error(f"is not allowed. Use arithmetic, comparisons and {', '.join(FUNCTIONS)}")
            if isinstance(node, nodes.Const) and node.value == math.inf:
                raise self.error("has a number that is too large")
        return list(root.find_all(nodes.Name))

    def _evaluate_afresh(self, *values: Value) -> Any:
        scope = dict(zip(self.names, values, strict=True))
        try:
            result = _compiled(self.text)(scope)
        except (ArithmeticError, TypeError, ValueError, TemplateError) as error:
            given = ", ".join(f"{name}={value}" for name, value in scope.items())
            raise self.error(f"fails{given and ' with '}{given}: {error}") from None
        if not isinstance(result, Value):
            raise self.error("does not give a number")
        return result


@cache
def parsed(text: str) -> Expression:
    """Returns an expression of an operation's definition."""
    return Expression(text, "In the operation")


def evaluate(number: Value, scope: Mapping[str, Value]) -> Any:
    """Returns the value of a number, a name or an expression in an operation's definition."""
    if not isinstance(number, str):
        return number
    return scope[number] if number in scope else parsed(number)(scope)
