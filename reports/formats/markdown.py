"""Markdown as GitHub reads it, with the figures as files beside it."""

import re

from reports.document import (
    Block,
    Bullets,
    Code,
    Document,
    Figure,
    Heading,
    Listing,
    Notice,
    Paragraph,
    Strong,
)
from reports.table import Table

# An underscore inside a word starts no emphasis, so `split_tree` stays readable.
MARKUP = re.compile(r"[\\`*\[\]|#$~]|(?<![^\W_])_|_(?![^\W_])")
LIST_START = re.compile(r"^(\d+(?=[.)]\s)|(?=[-+=]))")
ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": " ", "\r": " "})


def render(document: Document) -> str:
    pieces = [f"# {escape(document.title)}", *map(escape, filter(None, [document.author, document.subtitle]))]
    for section in document.sections:
        pieces += [f"## {escape(section.title)}", *(_block(block, document) for block in section.blocks)]
    return "\n\n".join(pieces) + "\n"


def escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", text).translate(ENTITIES)


def table(content: Table) -> str:
    columns = content.shown_columns
    rows = [
        [escape(column.title) for column in columns],
        ["---" if column.kind == "text" else "---:" for column in columns],
        *([escape(cell) for cell in cells] for cells in content.cells),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def paragraph(content: Paragraph) -> str:
    return LIST_START.sub(r"\1\\", "".join(map(_span, content.spans)))


def _block(block: Block, document: Document) -> str:
    match block:
        case Heading():
            return f"### {escape(block.text)}"
        case Notice():
            return f"> {paragraph(block)}"
        case Paragraph():
            return paragraph(block)
        case Bullets():
            return "\n".join(f"- {paragraph(item)}" for item in block.items)
        case Listing():
            code = "\n".join(block.lines)
            fence = _fence_around(code, least=3)
            return f"{fence}{'diff' if block.is_diff else ''}\n{code}\n{fence}"
        case Figure():
            return f"![{block.name}](figures/{block.file})\n\n*{escape(document.caption(block))}*"
        case Table():
            return f"*{escape(document.caption(block))}*\n\n{table(block)}"


def _span(span: str) -> str:
    if isinstance(span, Code):
        fence = _fence_around(span, least=1)
        padding = " " if "`" in span else ""
        return f"{fence}{padding}{' '.join(span.splitlines())}{padding}{fence}"
    return f"**{escape(span.strip())}**" if isinstance(span, Strong) else escape(span)


def _fence_around(code: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])
