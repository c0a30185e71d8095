"""The `%%kernellab` cell magic. `%load_ext kernellab` registers it."""

from typing import Any

import kernellab
from kernellab.api import COMMANDS
from kernellab.result import Result
from variants import UserError


def run_cell(line: str, cell: str, variables: dict[str, Any]) -> Result:
    """`%%kernellab sweep layer=layernorm, trials=50` calls that command with the cell as its variant."""
    name, _, arguments = line.strip().partition(" ")
    takers = [name for name, function in COMMANDS.items() if "variant" in function.__annotations__]
    if name not in takers:
        raise UserError(
            f"Begin the cell like `%%kernellab check layer='conv1'`, with one of {', '.join(takers)}."
        )
    try:
        call = compile(f"_command({arguments or 'layer=None'}, variant=_cell)", "<%%kernellab>", "eval")
    except SyntaxError:
        raise UserError(
            f"Write the options as in Python, like layer='conv1', trials=20, not {arguments}"
        ) from None
    result: Result = eval(call, {**variables, "_command": getattr(kernellab, name), "_cell": f"\n{cell}"})
    return result


def load_ipython_extension(shell: Any) -> None:
    def magic(line: str, cell: str) -> Result:
        return run_cell(line, cell, shell.user_ns)

    magic.__doc__ = run_cell.__doc__
    shell.register_magic_function(magic, "cell", "kernellab")
