"""HTML by Jinja and PDF by Typst. Both templates get the same plain data, never markup."""

import json
import unicodedata
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import Environment, FileSystemLoader
from matplotlib import get_data_path

from reports.document import Block, Bullets, Document, Figure, Heading, Listing, Notice, Paragraph
from reports.table import Table, fingerprint, slug

FOLDER = Path(__file__).parent
FONT = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")  # has scripts that Typst's own fonts lack
SHOWN_CHARACTERS = 8


def html(document: Document) -> str:
    """Returns one file that has no scripts, and holds its styles and figures."""
    jinja = Environment(loader=FileSystemLoader(FOLDER), autoescape=True, trim_blocks=True)
    return jinja.get_template("report.html.j2").render(
        _content(document), base64=b64encode, files=_pictures(document)
    )


def pdf(document: Document) -> bytes:
    files = {"main.typ": (FOLDER / "report.typ").read_bytes(), **_pictures(document)}
    return _compile(files, sys_inputs={"report": json.dumps(_content(document))})


def _compile(files: dict[str, bytes], **options: Any) -> bytes:
    import typst  # only now, so that a machine without it can still measure

    with TemporaryDirectory() as folder:
        for name, content in {**files, FONT.name: FONT.read_bytes()}.items():
            Path(folder, name).write_bytes(content)
        made: bytes = typst.compile(str(Path(folder, "main.typ")), font_paths=[folder], **options)
    return made


def without_font(document: Document) -> list[str]:
    """Returns the characters that the PDF cannot show, a few for each script."""
    scripts: dict[str, str] = {}
    for character in sorted(set(json.dumps(_content(document), ensure_ascii=False))):
        if not character.isascii() and character.isprintable():
            is_letter = unicodedata.category(character)[0] in "LM"
            script = unicodedata.name(character, "?").split()[0] if is_letter else ""
            scripts[script] = scripts.get(script, "") + character
    return [text[:SHOWN_CHARACTERS] for text in scripts.values() if not _has_font(text)]


def _has_font(text: str) -> bool:
    """PDF/A refuses a character that no font has, where a plain PDF draws an empty box."""
    page = b"#set document(date: datetime(year: 2000, month: 1, day: 1))\n#sys.inputs.text"
    try:
        _compile({"main.typ": page}, sys_inputs={"text": " ".join(text)}, pdf_standards=["a-2b"])
    except RuntimeError:
        return False
    return True


def is_drawable(svg: bytes) -> bool:
    try:
        _compile({"main.typ": b'#image("it.svg")', "it.svg": svg})
    except RuntimeError:
        return False
    return True


def _pictures(document: Document) -> dict[str, bytes]:
    return {figure.file: next(iter(figure.images.values())) for figure in document.figures}


def _content(document: Document) -> dict[str, Any]:
    sections = [
        {
            "title": s.title,
            "anchor": slug(s.title) or fingerprint(s.title),
            "blocks": [_block(block, document) for block in s.blocks],
        }
        for s in document.sections
    ]
    front = {key: getattr(document, key) for key in ("title", "subtitle", "author", "has_contents")}
    return {**front, "sections": sections}


def _block(block: Block, document: Document) -> dict[str, Any]:
    match block:
        case Heading():
            return {"kind": "heading", "text": block.text}
        case Paragraph():
            return {"kind": "notice" if isinstance(block, Notice) else "paragraph", "spans": _spans(block)}
        case Bullets():
            return {"kind": "bullets", "items": [_spans(item) for item in block.items]}
        case Listing():
            heat = block.heat or [0] * len(block.lines)
            lines = [
                (block.kind_of(line), line, round(h, 2)) for line, h in zip(block.lines, heat, strict=True)
            ]
            return {"kind": "listing", "lines": lines}
        case Figure():
            return {
                "kind": "figure",
                "caption": document.caption(block),
                "file": block.file,
                "is_own": len(block.images) == 1,
            }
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
