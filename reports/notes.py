"""The user's own text, in a small part of Markdown: headings, lists, code and bold. The rest stays text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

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
COMMENT = re.compile(r"^[ \t]*<!--(?:(?!<!--).)*?-->", re.DOTALL | re.MULTILINE)
FENCED = re.compile(r"^[ \t]*```[^`\n]*\n(.*?)^[ \t]*```[ \t]*$", re.DOTALL | re.MULTILINE)
HEADING = re.compile(r"#{1,6}\s+(.*)")
NUMBERED = re.compile(r"^(?=\d+\. )", re.MULTILINE)
EMPHASIS = re.compile(r"(`[^`]+`|(?<!\w)\*\*[^*\s][^*]*\*\*)")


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
    blocks: list[Block] = []
    for index, piece in enumerate(FENCED.split(text)):
        blocks += [Listing(piece.splitlines())] if index % 2 else _prose(COMMENT.sub("", piece))
    return blocks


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


def _prose(text: str) -> Iterator[Block]:
    lines = "\n".join(line.strip() for line in text.splitlines())
    # A blank line ends a block, and a heading is a block of its own.
    for chunk in re.split(r"\n{2,}|^(#{1,6}[ \t]+.*)$", lines, flags=re.MULTILINE):
        if heading := HEADING.fullmatch(chunk or ""):
            yield Heading(heading[1])
        elif chunk:
            lead, *items = re.split(r"^[-*][ \t]+", chunk, flags=re.MULTILINE)
            # A numbered item becomes a paragraph that keeps its number.
            yield from (_paragraph(part) for part in NUMBERED.split(lead) if part.strip())
            if items:
                yield Bullets([_paragraph(item) for item in items])


def _paragraph(text: str) -> Paragraph:
    spans = EMPHASIS.split(" ".join(text.split()))
    for index in range(1, len(spans), 2):
        span = spans[index]
        spans[index] = Code(span[1:-1]) if span.startswith("`") else Strong(span[2:-2])
    return Paragraph(*spans)
