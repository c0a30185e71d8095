"""Printing. Results go to stdout, progress to stderr, and nobody's text is taken for markup."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import StringIO
from textwrap import fill
from typing import TextIO

from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Table as RichTable

from kernellab.api import WATCHER, Watcher
from kernellab.result import Result
from reports.table import Table
from tuner.runtime.driver import setting

COLUMNS, WIDE_COLUMNS = 100, 160
LOG_EVERY_S = 10  # where stderr is no terminal


@dataclass(frozen=True)
class Styled:
    text: str
    style: str = ""
    is_diagnostic: bool = False  # then it goes to stderr, where a command line has one


class Verbatim(str):
    """Text that is written as it is, tabs included."""


def to_paste(line: str) -> Verbatim:
    """Returns a command or a line of code, which is never broken to fit the screen."""
    return Verbatim(f"{line}\n")


Shown = str | Styled | Table
Printer = Callable[[Result, bool], Iterable[Shown]]  # the flag asks for everything


def bold(text: str) -> Styled:
    return Styled(text, "bold")


def caution(text: str) -> Styled:
    return Styled(text, "yellow")


def _wrapped(text: str) -> str:
    """Breaks long lines between words, and keeps their indentation."""
    wrap = partial(fill, width=COLUMNS, break_long_words=False, break_on_hyphens=False)
    return "\n".join(
        line if len(line) <= COLUMNS else wrap(line, subsequent_indent=line.removesuffix(line.lstrip()))
        for line in text.split("\n")
    )


def dim(text: str) -> Styled:
    return Styled(text, "dim")


def show(items: Iterable[Shown], file: TextIO, is_wide: bool = False) -> None:
    console, fitted = _console(file, is_wide), str if is_wide else _wrapped
    for item in items:
        if isinstance(item, Verbatim):
            file.write(item)
        elif isinstance(item, Table):
            console.print(fitted(f"\n{item.title}"), style="bold", soft_wrap=True)
            console.print(_drawn(item), crop=False)
        elif isinstance(item, Styled):
            target = _console(sys.stderr) if item.is_diagnostic and file is sys.stdout else console
            target.print(fitted(item.text), style=item.style, soft_wrap=True)
        else:
            console.print(fitted(item), soft_wrap=True)


def lines_of(items: Iterable[Shown]) -> list[str]:
    show(items, printed := StringIO())
    return printed.getvalue().splitlines()


def _console(file: TextIO, is_wide: bool = False) -> Console:
    width = None if file.isatty() else WIDE_COLUMNS if is_wide else COLUMNS
    return Console(file=file, markup=False, highlight=False, emoji=False, width=width, force_jupyter=False)


def _drawn(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in table.shown_columns:
        is_text = column.kind == "text"
        longest = max(len(column.show(row.get(column.key))) for row in table.rows)
        # A narrow terminal may wrap words, but never cuts a number or a name.
        least = max([longest if not is_text or longest <= 24 else 10, *map(len, column.title.split())])
        side: JustifyMethod = "left" if is_text else "right"
        drawn.add_column(column.title, justify=side, overflow="fold", min_width=least)
    for cells in table.cells:
        drawn.add_row(*cells, style="bold green" if any(cell.startswith("winner") for cell in cells) else "")
    return drawn


class _Bars(Watcher):
    """A bar for each task on a terminal, and now and then a line in a log."""

    def __init__(self, has_terminal: bool) -> None:
        self.has_terminal, self._console = has_terminal, _console(sys.stderr)
        name, note = (TextColumn(f"{{task.{key}}}", markup=False) for key in ("description", "fields[note]"))
        self.bars = Progress(name, BarColumn(), note, console=self._console, transient=True)
        self._ids: dict[str, TaskID] = {}
        self._logged = time.monotonic()

    def announce(self, text: str) -> None:
        self._console.print(_wrapped(text), soft_wrap=True)

    def advance(self, task: str, done: int, total: int, note: str = "", as_lines: bool = False) -> None:
        note = f"{done:,} of {total:,} {note}" if total else f"{done:,} {note}"
        if self._console.is_terminal and not as_lines:
            self.bars.start()
            if task not in self._ids:
                self._ids[task] = self.bars.add_task(task, total=None, note=note)
            self.bars.update(self._ids[task], completed=done, total=total or None, note=note)
        elif time.monotonic() - self._logged > LOG_EVERY_S:
            self._logged = time.monotonic()
            self.announce(f"{task}: {note}".rstrip())


@contextmanager
def showing_progress(has_terminal: bool = False) -> Iterator[None]:
    with setting(WATCHER, watcher := _Bars(has_terminal)):
        try:
            yield
        finally:
            if watcher.bars.live.is_started:
                watcher.bars.stop()
