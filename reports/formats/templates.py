"""HTML by Jinja and PDF by Typst. Both templates get the same plain data, never markup."""

import json
from base64 import b64encode
from pathlib import Path
from typing import Any

import typst
from jinja2 import Environment, FileSystemLoader

from reports.document import Block, Bullets, Document, Figure, Heading, Listing, Notice, Paragraph
from reports.table import Table, slug

FOLDER = Path(__file__).parent


def html(document: Document) -> str:
    """One file that needs nothing beside it: no scripts, and the styles and figures inside."""
    jinja = Environment(loader=FileSystemLoader(FOLDER), autoescape=True, trim_blocks=True)
    return jinja.get_template("report.html.j2").render(_content(document), base64=b64encode)


def pdf(document: Document) -> bytes:
    return typst.compile(str(FOLDER / "report.typ"), sys_inputs={"report": json.dumps(_content(document))})


def _content(document: Document) -> dict[str, Any]:
    sections = [
        {"title": s.title, "anchor": slug(s.title), "blocks": [_block(block, document) for block in s.blocks]}
        for s in document.sections
    ]
    return {"title": document.title, "subtitle": document.subtitle, "sections": sections}


def _block(block: Block, document: Document) -> dict[str, Any]:
    match block:
        case Heading():
            return {"kind": "heading", "text": block.text}
        case Paragraph():
            return {"kind": "notice" if isinstance(block, Notice) else "paragraph", "spans": _spans(block)}
        case Bullets():
            return {"kind": "bullets", "items": [_spans(item) for item in block.items]}
        case Listing():
            return {"kind": "listing", "lines": [(block.kind_of(line), line) for line in block.lines]}
        case Figure():
            return {"kind": "figure", "caption": document.caption(block), "svg": block.images["svg"].decode()}
        case Table():
            return {
                "kind": "table",
                "caption": document.caption(block),
                "titles": [column.title for column in block.shown_columns],
                "is_text": [column.kind == "text" for column in block.shown_columns],
                "cells": block.cells,
            }


def _spans(paragraph: Paragraph) -> list[tuple[str, str]]:
    return [(type(span).__name__, span) for span in paragraph.spans]
