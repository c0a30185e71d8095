"""The commands, as functions. cli/ makes a task of each, with a flag for each keyword.

A command prints as it goes, and returns a Result. Its heavy imports wait until it runs.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeAlias

from kernellab.result import Result

if TYPE_CHECKING:
    from variants import Operation, Variant

P = ParamSpec("P")

File: TypeAlias = str | Path
Layer: TypeAlias = "str | Path | Operation"  # a name, a shape, a .py file, or an operation
Variants: TypeAlias = "File | Variant | Sequence[File | Variant]"  # names, paths or CUDA texts
Params: TypeAlias = str | Sequence[str] | Mapping[str, Sequence[object]]  # "TILE=8,16", or {"TILE": [8, 16]}

RESULTS = "results"
COMMANDS: dict[str, Callable[..., Result]] = {}


def command(function: Callable[P, Result]) -> Callable[P, Result]:
    """Registers a command, and returns it for Python: its text goes into the result, not to the screen."""
    COMMANDS[function.__name__] = function

    @wraps(function)
    def from_python(*args: P.args, **keywords: P.kwargs) -> Result:
        from kernellab.cli.console import printing_to
        from variants.errors import options_as_keywords
        from variants.files import protecting_inputs

        with protecting_inputs(), options_as_keywords(), printing_to(text := StringIO()):
            result = function(*args, **keywords)
        result.text = text.getvalue()
        return result

    return from_python
