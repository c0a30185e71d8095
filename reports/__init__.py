"""Measurements in; tables, figures and documents out. Nothing here runs a kernel."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reports.report import Written

__all__ = ["write_report"]


def write_report(
    out: Path, results: Path, layer: str = "", net: str = "", notes: Path | None = None
) -> "Written":
    """Writes the report on `results` into `out`. `layer` and `net` narrow it; `notes` is your own text."""
    from reports.report import write  # Matplotlib and Typst take a second to import

    return write(Path(out), Path(results), layer, net, Path(notes) if notes else None)
