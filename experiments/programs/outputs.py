"""Whether a program has printed what it should."""

import math
import re
from collections.abc import Collection

from variants import UserError

NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
UNIT = r"(?:[mnuµ]s|s|m?secs?|\w*seconds?|[kmgt]i?b/s|[gt]flops?(?:/s)?|cycles)"
LABEL = r"(?:time|timer|elapsed|duration|took|speed-?up|throughput|bandwidth|[gt]flops?)"
# A number counts as a timing only if its own unit or label says so. An address changes from run to run too.
TIMING = re.compile(
    rf"(?i){NUMBER.pattern}(?=\s*{UNIT}\b)|\b0x[0-9a-f]{{6,}}"
    rf"|(?P<label>(?:\b{LABEL}(?: (?:per \w+|is|was|taken))?|[(\[]{UNIT}[)\]])[\s:=]*){NUMBER.pattern}"
)
TIMER_LINE = re.compile(
    rf"(?im)^(?!.*(?:fail|wrong|incorrect|mismatch))[a-z_ ()/-]*\b{LABEL}\b[a-zµ ()\[\]:=\t]*"
    rf"{NUMBER.pattern} *{UNIT}?[. \r]*$"
)
ROUNDING = 1e-3


def pattern(text: str, name: str) -> re.Pattern[str]:
    """Compiles a user's regular expression, in which ^ and $ match at each line."""
    try:
        return re.compile(text, re.MULTILINE)
    except re.error as error:
        raise UserError(f"{name} is no regular expression: {error}.") from None


def difference(
    got: str, expected: str, tolerance: float = ROUNDING, free: Collection[str] = ()
) -> str | None:
    """Describes the first line that differs by more than spacing, timings or rounding.

    Where an expected number is among the `free`, any number will do.
    """
    ours, theirs = (
        [" ".join(line.split()) for line in text.splitlines() if line.strip()] for text in (got, expected)
    )
    for line, wanted in zip(ours, theirs, strict=False):
        if not _are_alike(line, wanted, tolerance, free):
            return f"It printed {line[:200]!r} in place of {wanted[:200]!r}."
    if len(ours) > len(theirs):
        return f"It went on to print {ours[len(theirs)][:200]!r}."
    return f"It did not print {theirs[len(ours)][:200]!r}." if len(ours) < len(theirs) else None


def without_timer_lines(text: str) -> str:
    """Drops the lines that give nothing but a timing, which a new version may add, remove or reword."""
    return TIMER_LINE.sub(lambda line: "" if TIMING.search(line[0]) else line[0], text)


def _are_alike(line: str, wanted: str, tolerance: float, free: Collection[str]) -> bool:
    line, wanted = (TIMING.sub(lambda found: f"{found['label'] or ''}#", each) for each in (line, wanted))
    ours, theirs = NUMBER.split(line), NUMBER.split(wanted)
    if ours[::2] != theirs[::2]:
        return False
    return all(
        b in free or a == b or (not b.lstrip("+-").isdigit() and _is_close(float(a), float(b), tolerance))
        for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )


def _is_close(got: float, expected: float, tolerance: float) -> bool:
    """The tolerance is relative, and a hundredth of it absolute, since an error that is printed is near 0."""
    return math.isclose(got, expected, rel_tol=tolerance, abs_tol=tolerance / 100)
