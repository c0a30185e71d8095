"""Measurements in; tables, figures and documents out. Nothing here runs a kernel."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reports.report import Written
    from variants import Variant

__all__ = ["write_report"]


def write_report(
    out: Path, results: Path, layer: str = "", net: str = "", notes: Path | None = None,
    variants: "Sequence[Variant]" = (), baseline: "Variant | None" = None, title: str = "", author: str = "",
    everything: bool = False,
) -> "Written":  # fmt: skip
    """Writes the report on `results` into `out`. `layer` and `net` narrow it; `notes` is your own text.

    With `variants` it is about those alone, each beside `baseline`. `everything` adds all that is recorded.
    """
    from reports.report import write  # Matplotlib and Typst take a second to import

    files = Path(out), Path(results)
    own_text = Path(notes) if notes else None
    return write(*files, layer, net, own_text, variants, baseline, title, author, everything)
