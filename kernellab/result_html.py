"""A result as a notebook shows it: a table and, with times, a plot."""

from base64 import b64encode
from html import escape
from io import BytesIO
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from kernellab.result import Result

LONG_COLUMNS = ["message", "params", "details"]  # the text below the table has what matters of them
MOST_ROWS = 60


def as_html(result: "Result") -> str:
    if not result.rows or "source" in result.data:
        return f"<pre>{escape(result.text)}</pre>"
    table = result.table.drop(columns=LONG_COLUMNS, errors="ignore").dropna(axis=1, how="all")
    shown = table.to_html(index=False, na_rep="", float_format="{:.4g}".format, max_rows=MOST_ROWS, border=0)
    *details, summary = result.text.strip().splitlines()
    text = f"<details{' open' * (not result.ok)}><summary>{escape(summary)}</summary><pre>"
    return f"{shown}{_plot(result, table)}{text}{escape(chr(10).join(details))}</pre></details>"


def _plot(result: "Result", table: "pd.DataFrame") -> str:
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
