"""Printing. Results go to stdout, progress to stderr, and nobody's text is taken for markup."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable

from reports.table import Table

PIPE_WIDTH = 160

_stdout: ContextVar[TextIO | None] = ContextVar("stdout", default=None)


@contextmanager
def printing_to(file: TextIO | None) -> Iterator[None]:
    """In place of stdout."""
    token = _stdout.set(file)
    try:
        yield
    finally:
        _stdout.reset(token)


def console(stderr: bool = False) -> Console:
    file = sys.stderr if stderr else _stdout.get() or sys.stdout
    width = None if file.isatty() else PIPE_WIDTH
    return Console(file=file, markup=False, highlight=False, emoji=False, width=width, force_jupyter=False)


def say(text: str = "", style: str = "", stderr: bool = False) -> None:
    console(stderr).print(text, style=style, soft_wrap=True)


def print_json(values: dict[str, Any]) -> None:
    print(json.dumps(values))


def print_table(table: Table) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in table.shown_columns:
        is_text = column.kind == "text"
        longest = max(len(column.show(row.get(column.key))) for row in table.rows)
        # A narrow terminal may wrap words, but never cuts a number or a name.
        least = max(longest if not is_text or longest <= 16 else 10, *map(len, column.title.split()))
        side: JustifyMethod = "left" if is_text else "right"
        drawn.add_column(column.title, justify=side, overflow="fold", min_width=least)
    for cells in table.cells:
        drawn.add_row(*cells, style="bold green" if any(cell.startswith("winner") for cell in cells) else "")
    say(f"\n{table.title}", "bold")
    console().print(drawn, crop=False)
