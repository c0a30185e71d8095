"""Each variant's idea, the lines that it changes in its parent, and the included files that it adds."""

import difflib
from collections.abc import Iterator
from pathlib import Path

from reports.document import Block, Code, Heading, Listing, Paragraph, Section
from reports.evidence import Evidence
from reports.own.code import CONTEXT
from variants import Source, UserError, Variant, built_in_variants, render
from variants.header.text import read_text, without_header

REWRITTEN = 0.3  # a kernel that is less like its parent than this is shown whole
MOST_LINES = 400
LEAD = (
    "The device code of each variant as it is now, without its header. A + marks a line that is new. "
    "An included file is shown once, with the first variant that uses it."
)


def sections(evidence: Evidence) -> Iterator[Section]:
    rows = {
        (row.variant.op, row.variant.name): (row.variant, row.record)
        for standings in evidence.featured
        for row in standings.rows
        if row.variant
    }
    known = {(op, v.name): v for op, _ in rows for v in built_in_variants(op)}
    known |= {key: variant for key, (variant, _) in rows.items()}
    has_several_ops = len({op for op, _ in rows}) > 1
    blocks: list[Block] = []
    shown = {variant.path for variant, _ in rows.values()}
    for (op, name), (variant, record) in rows.items():
        blocks += [Heading(name + (f" ({op})" if has_several_ops else ""))]
        try:
            blocks += _lesson(variant, known.get((op, variant.parent or "")))
            config = variant.in_order(record.config) if evidence.freshness.is_fresh(record) else None
            blocks += _included(render(variant, record.problem, config, record.architecture), shown)
        except UserError as error:
            blocks += [Paragraph(str(error))]
    if blocks:
        yield Section("The rungs, line by line", [Paragraph(LEAD), *blocks])


def _lesson(variant: Variant, parent: Variant | None) -> Iterator[Block]:
    new, old = _code(variant.path), _code(parent.path) if parent else []
    if parent and old == new:
        yield Paragraph(f"{variant.idea} Its code is that of ", Code(parent.path.name), ".")
    elif parent and difflib.SequenceMatcher(None, old, new).ratio() >= REWRITTEN:
        yield Paragraph(f"{variant.idea} From ", Code(parent.path.name), " to ", Code(variant.path.name), ":")
        _, _, _, *changes = difflib.unified_diff(old, new, n=CONTEXT, lineterm="")
        yield _listing(["@@" if line.startswith("@@") else line for line in changes], is_diff=True)
    else:
        lineage = f" It shares little with {parent.name}, so here is all of " if parent else " This is "
        yield Paragraph(variant.idea + lineage, Code(variant.path.name), ":")
        yield _listing(new)


def _included(source: Source, shown: set[Path]) -> Iterator[Block]:
    """Yields the included files that are not yet shown, the nearest to the kernel first."""
    for path in dict.fromkeys(Path(line.file) for line in reversed(source.lines)):
        if path not in shown and path.is_file():
            shown.add(path)
            yield Paragraph("It includes ", Code(path.name), ":")
            yield _listing(_code(path))


def _code(path: Path) -> list[str]:
    return [line.rstrip().expandtabs(4) for line in without_header(read_text(path)).strip().splitlines()]


def _listing(lines: list[str], is_diff: bool = False) -> Listing:
    rest = len(lines) - MOST_LINES
    return Listing([*lines[:MOST_LINES], f"… and {rest} more lines"] if rest > 0 else lines, is_diff)
