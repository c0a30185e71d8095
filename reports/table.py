"""A table, described once for the terminal, the documents and CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def three_digits(value: float) -> str:
    """At least three significant digits, and never an exponent."""
    return (
        f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.1f}" if abs(value) >= 9.995 else f"{value:.2f}"
    )


@dataclass(frozen=True)
class Column:
    key: str
    title: str  # empty for a column that only CSV and JSON have
    kind: str = "text"  # or number, count, ratio, share, signed-share, error

    def show(self, value: Any) -> str:
        if value is None:
            return "" if self.kind == "text" else "–"
        match self.kind:
            case "number":
                return three_digits(value)
            case "ratio":
                return three_digits(value) + "×"
            case "count" | "share" | "signed-share" | "error":
                return format(
                    value,
                    {"count": ",.0f", "share": ".0%", "signed-share": "+.0%", "error": ".1e"}[self.kind],
                )
        return str(value)


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]

    @property
    def shown_columns(self) -> list[Column]:
        """Those with a title and something in them."""
        return [
            c for c in self.columns if c.title and any(row.get(c.key) not in (None, "") for row in self.rows)
        ]

    @property
    def cells(self) -> list[list[str]]:
        columns = self.shown_columns
        return [[column.show(row.get(column.key)) for column in columns] for row in self.rows]

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(column.key for column in self.columns)
        writer.writerows([_for_csv(row.get(column.key)) for column in self.columns] for row in self.rows)
        return text.getvalue()


def _for_csv(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}"
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
