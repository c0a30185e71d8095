"""Results as HTML, and the `%%kernellab` cell magic. `%load_ext kernellab` registers it."""

import sys
from base64 import b64encode
from html import escape
from io import BytesIO
from typing import TYPE_CHECKING, Any

from kernellab.commands import COMMANDS
from kernellab.result import Result
from variants import UserError

if TYPE_CHECKING:
    import pandas as pd

LONG_COLUMNS = ["message", "params", "details"]  # the text below the table has what matters of them
MOST_ROWS = 60


def as_html(result: Result) -> str:
    if not result.rows or "source" in result.data:
        return f"<pre>{escape(result.text)}</pre>"
    table = result.table.drop(columns=LONG_COLUMNS, errors="ignore").dropna(axis=1, how="all")
    shown = table.to_html(index=False, na_rep="", float_format="{:.4g}".format, max_rows=MOST_ROWS, border=0)
    *details, summary = result.text.strip().splitlines()
    text = f"<details{' open' * (not result.ok)}><summary>{escape(summary)}</summary><pre>"
    return f"{shown}{_plot(result, table)}{text}{escape(chr(10).join(details))}</pre></details>"


def _plot(result: Result, table: "pd.DataFrame") -> str:
    """Each row's time and, beside a variant's bar, the times of its other configurations."""
    from matplotlib.figure import Figure

    if "time_us" not in table or "variant" not in table:
        return ""
    timed = table.dropna(subset="time_us").drop_duplicates("variant").iloc[::-1]
    figure = Figure(figsize=(7, 1 + 0.3 * len(timed)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(
        axes.barh(timed["variant"], timed["time_us"], color="#9ecae1"), fmt="%.3g", label_type="center"
    )
    if len(trials := result.trials):
        tried = trials[trials["variant"].isin(timed["variant"])].dropna(subset="time_us")
        axes.plot(tried["time_us"], tried["variant"], "|", color="#08519c", label="configurations tried")
        axes.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    origin = "recorded" if result.data.get("recorded") else "measured"
    axes.set(xlabel=f"µs, {origin} on the {result.data.get('gpu', 'GPU')}", xscale="log")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture := BytesIO(), format="png", dpi=100)
    return (
        f'<img alt="Times of the table" src="data:image/png;base64,{b64encode(picture.getvalue()).decode()}">'
    )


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
    result: Result = eval(
        call, {**variables, "_command": getattr(sys.modules["kernellab"], name), "_cell": f"\n{cell}"}
    )
    return result


def load_ipython_extension(shell: Any) -> None:
    def kernellab(line: str, cell: str) -> Result:
        return run_cell(line, cell, shell.user_ns)

    kernellab.__doc__ = run_cell.__doc__
    shell.register_magic_function(kernellab, "cell")
