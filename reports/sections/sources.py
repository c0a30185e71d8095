"""Each rung's idea, and the lines that it changes in its parent."""

import difflib
from collections.abc import Iterator

from reports.document import Block, Code, Heading, Listing, Paragraph, Section
from reports.evidence import Evidence
from variants import UserError, Variant, built_in_variants
from variants.text import read_text, without_header

CONTEXT = 2  # unchanged lines around a change
REWRITTEN = 0.3  # a kernel that is less like its parent than this is shown whole
MOST_LINES = 400


def sections(evidence: Evidence) -> Iterator[Section]:
    rows = [row for standings in evidence.featured for row in standings.rows]
    variants = {(row.variant.op, row.variant.name): row.variant for row in rows if row.variant}
    known = {(op, v.name): v for op, _ in variants for v in built_in_variants(op)} | variants
    has_several_ops = len({op for op, _ in variants}) > 1
    blocks: list[Block] = []
    for (op, name), variant in variants.items():
        blocks += [Heading(name + f" ({op})" * has_several_ops)]
        blocks += _lesson(variant, known.get((op, variant.parent or "")))
    if blocks:
        lead = (
            "The device code of each variant as it is now, without its header. A + marks a line that is new."
        )
        yield Section("The rungs, line by line", [Paragraph(lead), *blocks])


def _lesson(variant: Variant, parent: Variant | None) -> Iterator[Block]:
    try:
        new, old = _code(variant), _code(parent) if parent else []
    except UserError as error:
        yield Paragraph(f"{variant.idea} {error}")
        return
    if parent and old == new:
        yield Paragraph(f"{variant.idea} Its code is that of ", Code(parent.path.name), ".")
    elif parent and difflib.SequenceMatcher(None, old, new).ratio() >= REWRITTEN:
        yield Paragraph(f"{variant.idea} From ", Code(parent.path.name), " to ", Code(variant.path.name), ":")
        _, _, _, *changes = difflib.unified_diff(old, new, n=CONTEXT, lineterm="")
        yield Listing(_shortened(["@@" if line.startswith("@@") else line for line in changes]), is_diff=True)
    else:
        lineage = f" It shares little with {parent.name}, so here is all of " if parent else " This is "
        yield Paragraph(variant.idea + lineage, Code(variant.path.name), ":")
        yield Listing(_shortened(new))


def _code(variant: Variant) -> list[str]:
    return [
        line.rstrip().expandtabs(4) for line in without_header(read_text(variant.path)).strip().splitlines()
    ]


def _shortened(lines: list[str]) -> list[str]:
    return (
        lines
        if len(lines) <= MOST_LINES
        else [*lines[:MOST_LINES], f"… and {len(lines) - MOST_LINES} more lines"]
    )
