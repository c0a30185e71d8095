"""PDF by Typst. The content reaches the template as JSON, so no text of anyone's is ever read as Typst."""

import json
from pathlib import Path
from typing import Any

import typst

from reports.document import Block, Bullets, Document, Figure, Heading, Listing, Notice, Paragraph
from reports.table import Table

TEMPLATE = Path(__file__).with_name("report.typ")


def render(document: Document) -> bytes:
    sections = [
        {"title": section.title, "blocks": [_block(block, document) for block in section.blocks]}
        for section in document.sections
    ]
    content = {"title": document.title, "subtitle": document.subtitle, "sections": sections}
    return typst.compile(str(TEMPLATE), sys_inputs={"report": json.dumps(content)})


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
