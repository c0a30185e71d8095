"""The commands, as functions that return data and print nothing. Their heavy imports wait until they run."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeAlias

from kernellab.result import Result

if TYPE_CHECKING:
    from variants import Operation, Variant

P = ParamSpec("P")

File: TypeAlias = str | Path
Layer: TypeAlias = "str | Path | Operation"  # a name, a shape, a .py file, or an operation
OneVariant: TypeAlias = "File | Variant | Callable[..., object]"  # also a name, or CUDA text
Variants: TypeAlias = "OneVariant | Sequence[OneVariant]"
Settings: TypeAlias = str | Mapping[str, object]  # "TILE=8", or {"TILE": 8}
Params: TypeAlias = str | Sequence[str] | Mapping[str, Sequence[object]]  # "TILE=8,16", or {"TILE": [8, 16]}

RESULTS = "results"
COMMANDS: dict[str, Callable[..., Result]] = {}


def command(function: Callable[P, Result]) -> Callable[P, Result]:
    COMMANDS[function.__name__] = function
    return function


def results_option(results: File) -> list[str]:
    """Returns the words by which a suggested command uses the same results."""
    return [] if Path(results) == Path(RESULTS) else ["--results", str(results)]


class Watcher:
    """Is told how a command is getting on. This one keeps it to itself."""

    has_terminal = False  # whether a user's program may write to stdout itself

    def announce(self, text: str) -> None:
        pass

    def advance(self, task: str, done: int, total: int, note: str = "", as_lines: bool = False) -> None:
        """`total` is 0 where it is not known. `as_lines` asks for no bar."""


WATCHER = ContextVar("watcher", default=Watcher())  # noqa: B039  it has no state
