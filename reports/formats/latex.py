"""A table as a LaTeX `tabular` that needs no package, to `\\input` into a course's template."""

from reports.table import Table

ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After the \\ that ends a row, these two would be read as its options.
    | {"[": "{[}", "*": "{*}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    | {"µ": r"$\mu$", "×": r"$\times$", "±": r"$\pm$", "–": "--", "†": r"\dag{}", "‡": r"\ddag{}"}
)


def render(table: Table) -> str:
    columns = table.shown_columns
    alignment = "".join("l" if column.kind == "text" else "r" for column in columns) or "l"
    lines = [
        f"% {table.title}. {table.legend}".translate(ESCAPES).removeprefix("\\").rstrip(),
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        _row([column.title for column in columns]),
        r"\hline",
        *map(_row, table.cells),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: list[str]) -> str:
    return " & ".join(cell.translate(ESCAPES) for cell in cells) + r" \\"
