"""Pictures of where a kernel's time goes, from its prediction: the source by cost, and one warp's access."""

from collections.abc import Iterator, Mapping
from typing import Any

from reports.document import Block, Figure, Listing, Paragraph
from reports.figures.warps import compared, warp_accesses

Summary = Mapping[str, Any]  # of a prediction

WARP_CAPTION = (
    "Each panel shows one request of one warp: the costliest that a block makes to that array on that line. "
    "A count in the text is the average of all the line's requests. A cell is a word, and holds the lane "
    "that asks for it; a + means that further lanes share it."
)


def shaded_source(summary: Summary) -> Listing | None:
    if not (source := summary.get("source")):
        return None
    most = max(share for _, _, share in source) or 1
    lines = [
        f"{f'{share:.0%}' if share >= 0.005 else '':>4} {number or '':4}  {text}"
        for number, text, share in source
    ]
    return Listing(lines, heat=[share / most for _, _, share in source])


def blocks(stem: str, summaries: Mapping[str, Summary], subject: str) -> Iterator[Block]:
    """Yields the last summary's shaded source, and a figure of a warp's access before and after a change."""
    if listing := shaded_source([*summaries.values()][-1]):
        yield Paragraph(f"Each line is shaded by its share of the predicted time of {subject}:")
        yield listing
    if accesses := compared(summaries):
        yield Figure(f"warp-{stem}", WARP_CAPTION, warp_accesses(accesses))
