"""The user's own text, in Markdown: headings, lists, code and bold. The rest stays text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from reports.document import Block, Bullets, Code, Heading, Listing, Paragraph, Section, Strong
from reports.folder import writing
from variants import UserError
from variants.files import as_input

MAX_BYTES = 2**20
TEMPLATE = """\
<!--
Your own text for the report goes here. kernellab never overwrites this file.

Text under a heading that names a section, such as "## Findings" or "## conv1 at batch 1000", closes that
section. All other text makes a section called Notes. Lists, `code`, **bold** and fenced code work.
-->
"""
COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
# What a report cannot show stays text.
MARKDOWN = MarkdownIt("commonmark").disable(["link", "image", "reference", "autolink", "html_inline"])


def read_notes(given: Path | None, out: Path) -> list[Block]:
    path = given.expanduser() if given else out / "notes.md"
    if not given:
        with writing(out), suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            file.write(TEMPLATE)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than 1 MiB, the limit for notes.")
        return parse(as_input(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read the notes in {path}: {error.strerror}.") from None


def parse(text: str) -> list[Block]:
    return list(_blocks(SyntaxTreeNode(MARKDOWN.parse(text))))


def with_notes(sections: Sequence[Section], notes: Sequence[Block]) -> list[Section]:
    """Each note closes the section that its heading names. The others follow the first section."""
    added: dict[str, list[Block]] = {section.title.casefold(): [] for section in sections}
    target = loose = added["notes"] = []
    for block in notes:
        if isinstance(block, Heading):
            title = " ".join(block.text.casefold().split())
            target = added.get(title, loose)
            if title in added:
                continue
        target.append(block)
    first, *rest = (replace(s, blocks=[*s.blocks, *added[s.title.casefold()]]) for s in sections)
    return [first, *[Section("Notes", loose)] * bool(loose), *rest]


def _blocks(parent: SyntaxTreeNode) -> Iterator[Block]:
    for node in parent.children:
        match node.type:
            case "heading":
                yield Heading("".join(_spans(node)))
            case "paragraph":
                yield Paragraph(*_spans(node))
            case "fence" | "code_block":
                yield Listing(node.content.splitlines())
            case "html_block":
                yield from [Paragraph(text)] if (text := COMMENT.sub("", node.content).strip()) else []
            case "bullet_list" | "ordered_list":
                yield from _list(node)
            case _:
                yield from _blocks(node)


def _list(node: SyntaxTreeNode) -> Iterator[Block]:
    """A numbered item becomes a paragraph with its number. What is nested in an item follows it."""
    bullets: list[Paragraph] = []
    for number, item in enumerate(node.children, start=int(node.attrs.get("start", 1))):
        rest = list(_blocks(item))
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
            case "softbreak" | "hardbreak":
                yield " "
            case "strong" if node.markup == "**":
                yield Strong("".join(_spans(node)))
            case _:  # keeps the marks of `a*b*c` and `__restrict__`
                yield from [node.markup, *_spans(node), node.markup] if node.children else [node.content]
