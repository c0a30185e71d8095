"""The user's own text, in Markdown: headings, lists, code, bold, tables and pictures. The rest stays text."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from reports.document import Block, Bullets, Code, Figure, Heading, Listing, Paragraph, Section, Strong
from reports.folder import writing
from reports.pictures import read_picture
from reports.table import Column, Table, slug
from variants import UserError
from variants.files import as_input

MAX_BYTES = 2**20
TEMPLATE = """\
<!--
Your own text for the report goes here. kernellab never overwrites this file.

Text under a heading that names a section, such as "## Findings" or "## conv1 at batch 1000", closes that
section. All other text makes a section called Notes. Lists, `code`, **bold**, fenced code, tables and
pictures, as in ![A caption](timeline.png), work.
-->
"""
COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
WEB = re.compile(r"[a-z]{2,}:|//", re.IGNORECASE)
UNSHOWN = re.compile(r"!\[.*\]\(|<img\b")
PICTURE_ADVICE = "Save it beside the notes, and write ![A caption](<its name.png>) in a paragraph."
# What a report cannot show stays text.
MARKDOWN = MarkdownIt("commonmark").enable("table").disable(["link", "reference", "autolink", "html_inline"])


def read_notes(given: Path | None, out: Path) -> list[Block]:
    path = given.expanduser() if given else out / "notes.md"
    if not given:
        with writing(out), suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            file.write(TEMPLATE)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than 1 MiB, the limit for notes.")
        return parse(as_input(path).read_text(encoding="utf-8-sig"), path.parent)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read the notes in {path}: {error.strerror}.") from None


def parse(text: str, folder: Path = Path()) -> list[Block]:
    """Returns the blocks of Markdown text. The paths of its pictures start from `folder`."""
    blocks = enumerate(_blocks(SyntaxTreeNode(MARKDOWN.parse(text)), folder), start=1)
    return [
        replace(b, name=slug("notes", n, b.name)) if isinstance(b, Figure | Table) else b for n, b in blocks
    ]


def with_notes(
    sections: Sequence[Section],
    notes: Sequence[Block],
    other_titles: Mapping[str, Sequence[str]] | None = None,
) -> list[Section]:
    """Each note closes the section that its heading names. The others follow the first section."""
    added: dict[str, list[Block]] = {section.title.casefold(): [] for section in sections}
    for title, others in (other_titles or {}).items():
        added |= {other.casefold(): added[title.casefold()] for other in others}
    target = loose = added["notes"] = []
    for block in notes:
        if isinstance(block, Heading):
            title = " ".join(block.text.casefold().split())
            target = added.get(title, loose)
            if title in added:
                continue
        target.append(block)
    first, *rest = (replace(s, blocks=[*s.blocks, *added[s.title.casefold()]]) for s in sections)
    return [first, Section("Notes", loose), *rest] if loose else [first, *rest]


def _blocks(parent: SyntaxTreeNode, folder: Path) -> Iterator[Block]:
    for node in parent.children:
        match node.type:
            case "heading":
                yield Heading("".join(_spans(node)))
            case "paragraph":
                yield from _paragraph(node, folder)
            case "table":
                yield _table(node)
            case "fence" | "code_block":
                yield Listing(node.content.splitlines())
            case "html_block":
                yield from _as_text([COMMENT.sub("", node.content).strip()])
            case "bullet_list" | "ordered_list":
                yield from _list(node, folder)
            case _:
                yield from _blocks(node, folder)


def _paragraph(node: SyntaxTreeNode, folder: Path) -> Iterator[Block]:
    """Yields its text, then its pictures. One on the web stays text, since a report fetches nothing."""
    (inline,) = node.children
    pictures = [
        child for child in inline.children if child.type == "image" and not WEB.match(_address(child))
    ]
    inline.children = [child for child in inline.children if child not in pictures]
    yield from _as_text(list(_spans(inline)))
    for picture in pictures:
        path = folder / Path(_address(picture).replace("\\", "/")).expanduser()
        yield Figure(path.stem, picture.content, read_picture(path))


def _as_text(spans: Sequence[str]) -> Iterator[Paragraph]:
    if left := [span for span in spans if not isinstance(span, Code) and UNSHOWN.search(span)]:
        warnings.warn(f"A picture in the notes stays text: {left[0]:.80}. {PICTURE_ADVICE}", stacklevel=1)
    if "".join(spans).strip():
        yield Paragraph(*spans)


def _address(picture: SyntaxTreeNode) -> str:
    return unquote(str(picture.attrs["src"]))


def _table(node: SyntaxTreeNode) -> Table:
    head, *body = (row.children for part in node.children for row in part.children)
    columns = [
        Column(f"column_{number}", _cell(cell), "right" if "right" in str(cell.attrs) else "text")
        for number, cell in enumerate(head, start=1)
    ]
    rows = [{c.key: _cell(cell) for c, cell in zip(columns, row, strict=True)} for row in body or [head]]
    return Table("", "", columns, rows)


def _cell(node: SyntaxTreeNode) -> str:
    return "".join(_spans(node)) or " "  # a space keeps an empty column from being hidden


def _list(node: SyntaxTreeNode, folder: Path) -> Iterator[Block]:
    """A numbered item becomes a paragraph with its number. What is nested in an item follows it."""
    bullets: list[Paragraph] = []
    for number, item in enumerate(node.children, start=int(node.attrs.get("start", 1))):
        rest = list(_blocks(item, folder))
        first = rest.pop(0) if rest and isinstance(rest[0], Paragraph) else Paragraph()
        assert isinstance(first, Paragraph)
        if node.type == "ordered_list":
            yield Paragraph(f"{number}. ", *first.spans)
        else:
            bullets.append(first)
        if bullets and (rest or not item.next_sibling):
            yield Bullets(bullets)
            bullets = []
        yield from rest


def _spans(parent: SyntaxTreeNode) -> Iterator[str]:
    for node in parent.children:
        match node.type:
            case "code_inline":
                yield Code(node.content)
            case "image":
                yield f"![{node.content}]({_address(node)})"
            case "softbreak" | "hardbreak":
                yield " "
            case "strong" if node.markup == "**":
                yield Strong("".join(_spans(node)))
            case _:  # keeps the marks of `a*b*c` and `__restrict__`
                yield from [node.markup, *_spans(node), node.markup] if node.children else [node.content]
