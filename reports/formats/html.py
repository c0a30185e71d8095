"""One HTML file that needs nothing beside it: no scripts, and the styles and figures inside."""

from base64 import b64encode
from html import escape
from pathlib import Path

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

STYLE = Path(__file__).with_name("report.css")
OPEN_LINES = 60  # a longer listing starts folded


def render(document: Document) -> str:
    links = "".join(f'<li><a href="#{s.anchor}">{escape(s.title)}</a></li>' for s in document.sections)
    sections = [
        f'<section id="{section.anchor}">\n<h2>{escape(section.title)}</h2>\n'
        + "\n".join(_block(block, document) for block in section.blocks)
        + "\n</section>"
        for section in document.sections
    ]
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(document.title)}</title>",
            f"<style>\n{STYLE.read_text(encoding='utf-8')}</style>\n</head>\n<body>",
            f"<header><h1>{escape(document.title)}</h1><p>{escape(document.subtitle)}</p></header>",
            f'<nav aria-label="Contents"><ol>{links}</ol></nav>',
            "<main>",
            *sections,
            "</main>\n</body>\n</html>\n",
        ]
    )


def _block(block: Block, document: Document) -> str:
    match block:
        case Heading():
            return f"<h3>{escape(block.text)}</h3>"
        case Notice():
            return f'<p class="notice">{_spans(block)}</p>'
        case Paragraph():
            return f"<p>{_spans(block)}</p>"
        case Bullets():
            return "<ul>" + "".join(f"<li>{_spans(item)}</li>" for item in block.items) + "</ul>"
        case Listing():
            return _listing(block)
        case Figure():
            source = "data:image/svg+xml;base64," + b64encode(block.images["svg"]).decode()
            image = f'<img alt="{escape(block.caption)}" src="{source}">'
            return f"<figure>{image}{_caption(block, document)}</figure>"
        case Table():
            table = f'<div class="scroll" tabindex="0">{_table(block)}</div>'
            return f"<figure>{_caption(block, document)}{table}</figure>"


def _spans(paragraph: Paragraph) -> str:
    forms: dict[type, str] = {Code: "<code>{}</code>", Strong: "<strong>{}</strong>"}
    return "".join(forms.get(type(span), "{}").format(escape(span)) for span in paragraph.spans)


def _listing(listing: Listing) -> str:
    lines = "\n".join(
        f'<span class="{listing.kind_of(line)}">{escape(line)}</span>' for line in listing.lines
    )
    code = f"<pre>{lines}</pre>"
    if len(listing.lines) <= OPEN_LINES:
        return code
    return f"<details><summary>{len(listing.lines)} lines</summary>{code}</details>"


def _table(table: Table) -> str:
    columns = table.shown_columns
    kinds = ["text" if column.kind == "text" else "number" for column in columns]

    def row(tag: str, cells: list[str]) -> str:
        inside = (f'<{tag} class="{k}">{escape(cell)}</{tag}>' for k, cell in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(inside)}</tr>\n"

    head, body = row("th", [c.title for c in columns]), "".join(row("td", cells) for cells in table.cells)
    return f"<table>\n<thead>{head}</thead>\n<tbody>\n{body}</tbody></table>"


def _caption(block: Figure | Table, document: Document) -> str:
    return f"<figcaption>{escape(document.caption(block))}</figcaption>"
