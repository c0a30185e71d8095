"""A table, described once for the terminal, the documents and CSV."""

import csv
import hashlib
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
FORMATS = {
    "count": ",.0f",
    "precise": ",.2f",
    "share": ".0%",
    "signed-share": "+z.0%",
    "error": ".1e",
    "general": "g",
}
MAX_SLUG = 100


def slug(*parts: object) -> str:
    """Returns a name that is safe for a file."""
    name = re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, parts)).lower()).strip("-")
    return name if len(name) <= MAX_SLUG else f"{name[:MAX_SLUG]}-{fingerprint(name)}"


def fingerprint(text: str) -> str:
    """Returns a short hash, which tells apart texts that have the same slug."""
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def three_digits(value: float) -> str:
    """Writes a number with at least three significant digits, and never an exponent."""
    decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:,.{decimals}f}"


@dataclass(frozen=True)
class Column:
    key: str
    title: str  # empty for a column that only CSV and JSON have
    kind: str = "text"  # or number, ratio, or one of FORMATS

    def show(self, value: Any) -> str:
        if value is None:
            return "" if self.kind == "text" else "–"
        match self.kind:
            case "number":
                return three_digits(value)
            case "ratio":
                return (three_digits(value) if value >= 0.01 else f"{value:.5f}") + "×"
        return format(value, FORMATS.get(self.kind, ""))


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]  # the text under "KEY mark" is shown after the value of KEY
    legend: str = ""  # what the marks and columns mean

    @property
    def shown_columns(self) -> list[Column]:
        """The columns that have a title and something in them."""
        return [
            c for c in self.columns if c.title and any(row.get(c.key) not in (None, "") for row in self.rows)
        ]

    @property
    def cells(self) -> list[list[str]]:
        columns = self.shown_columns
        return [
            [c.show(row.get(c.key)) + (row.get(f"{c.key} mark") or "") for c in columns] for row in self.rows
        ]

    @property
    def data(self) -> list[dict[str, Any]]:
        """The rows, with the values of the columns alone."""
        return [{column.key: row.get(column.key) for column in self.columns} for row in self.rows]

    def without(self, *keys: str) -> "Table":
        """Returns the same table, with these columns left to CSV."""
        columns = [replace(column, title="") if column.key in keys else column for column in self.columns]
        return replace(self, columns=columns)

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_for_csv(column.key) for column in self.columns)
        writer.writerows([_for_csv(row.get(column.key)) for column in self.columns] for row in self.rows)
        return text.getvalue()


def _for_csv(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}"
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
