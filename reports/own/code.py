"""A kernel's code, as a difference from its baseline's."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise

from reports.document import Block, Code, Listing, Paragraph
from reports.table import slug
from reports.wording import counted
from variants import Variant
from variants.course import INTERFACE
from variants.header.text import INCLUDE, is_file, without_header

CONTEXT = 2  # unchanged lines around a change
MOST_ROWS, ROW_LENGTH = 110, 120  # a page and a quarter


def diff_name(kernel: Variant, number: int) -> str:
    return f"{slug(number, kernel.name)}.diff"


def diff(kernel: Variant, baseline: Variant | None) -> list[str]:
    names = baseline.name if baseline else "/dev/null", kernel.name
    old = _code(baseline) if baseline else []
    return list(difflib.unified_diff(old, _code(kernel), *names, n=CONTEXT, lineterm=""))


def blocks(kernel: Variant, baseline: Variant | None, number: int) -> Iterator[Block]:
    if baseline:
        yield from diff_blocks(diff(kernel, baseline)[2:], baseline.name, diff_name(kernel, number))
    else:
        yield Paragraph("It has no baseline, so this is all of it:")
        yield from _as_much_as_fits(_code(kernel), False, diff_name(kernel, number))


def diff_blocks(unified: Sequence[str], baseline: str, file: str) -> Iterator[Block]:
    """Shows a unified diff, which is also written to diffs/`file`."""
    lines = ["@@" if line.startswith("@@") else line for line in unified if not line.startswith("--- ")]
    lines = [f"@@ {line[4:]}" if line.startswith("+++ ") else line for line in lines]
    lines = [line for before, line in pairwise(["@@", *lines]) if line != "@@" or not before.startswith("@@")]
    if not lines:
        yield Paragraph("Its code is that of ", Code(baseline), ".")
        return
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    yield Paragraph("From ", Code(baseline), f", it adds {counted(added, 'line')} and removes {removed}:")
    if _fitting(lines) != lines:
        lines = list(_without_long_removals(lines))
    yield from _as_much_as_fits(lines, True, file)


def tidied(lines: Iterable[str]) -> list[str]:
    """Drops blank lines and an editor's spacing, which should not show as changes."""
    return [line.rstrip().expandtabs(4) for line in lines if line.strip()]


def _as_much_as_fits(lines: list[str], is_diff: bool, file: str) -> Iterator[Block]:
    if shown := _fitting(lines):
        yield Listing(shown, is_diff)
    if rest := len(lines) - len(shown):
        yield Paragraph(
            f"The whole diff, with {counted(rest, 'more line')}, is in ", Code(f"diffs/{file}"), "."
        )


def _fitting(lines: list[str]) -> list[str]:
    rows = accumulate(1 + len(line) // ROW_LENGTH for line in lines)
    return lines[: sum(used <= MOST_ROWS for used in rows)]


def _without_long_removals(lines: list[str]) -> Iterator[str]:
    """Replaces each long run of removed lines by its length, since the new code matters more."""
    for is_removed, group in groupby(lines, key=lambda line: line.startswith("-")):
        run = list(group)
        yield from [f"@@ {len(run)} lines removed"] if is_removed and len(run) > CONTEXT else run


def _code(kernel: Variant) -> list[str]:
    """Returns its lines, and those of the files that it includes from beside it."""
    text = kernel.body.read(kernel.path)
    lines = without_header(text).splitlines()
    included = [] if kernel.is_built_in else filter(None, map(INCLUDE.match, lines))
    names = [found[1] or found[2] for found in included]
    headers = [kernel.path.parent / name for name in names if name != INTERFACE.name]
    for path in dict.fromkeys(file for header in headers for file in (header, header.with_suffix(".cu"))):
        if is_file(path) and path != kernel.path:
            lines += [f"// ---- {path.name}", *kernel.body.read(path).splitlines()]
    return tidied(lines)
