"""The commands, as functions. cli/ makes a task of each, with a flag for each keyword.

A command prints as it goes, and returns a Result. Its heavy imports wait until it runs.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import signature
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
WORDS = (
    "emulator|cuda|cpu|b?float\\d+|nchw|nhwc|[bft][fp]\\d+(?:x3)?"  # values that messages put after a flag
)


def command(function: Callable[P, Result]) -> Callable[P, Result]:
    """Registers a command, and returns it for Python: its text goes into the result, not to the screen."""
    COMMANDS[function.__name__] = function

    @wraps(function)
    def from_python(*args: P.args, **keywords: P.kwargs) -> Result:
        from kernellab.cli.console import printing_to
        from variants import UserError
        from variants.files import protecting_inputs

        try:
            with protecting_inputs(), printing_to(text := StringIO()):
                result = function(*args, **keywords)
        except UserError as error:
            raise UserError(with_keywords(str(error))) from None
        result.text = with_keywords(text.getvalue())
        return result

    return from_python


def with_keywords(message: str) -> str:
    """`--batch 5` becomes `batch=5`. A line that is a whole command stays one."""
    known = {n: p.default for f in COMMANDS.values() for n, p in signature(f).parameters.items()}

    def keyword(flag: re.Match[str]) -> str:
        name = (flag[1] or "").replace("-", "_")
        if known.get(name) is False:
            return flag[0].replace(f"--{flag[1]}", f"{name}=True")
        return f"{name}={flag[2] or (repr(flag[3]) if flag[3] else '')}" if name in known else flag[0]

    option = rf"(?<![\w-])--([a-z][a-z0-9-]*)(?: (\d+)\b| ({WORDS}|\w+(?:\.cu|\d))\b)?"
    return re.sub(rf"(?m)^  (?:invoke|kernellab) .*|{option}", keyword, message)
