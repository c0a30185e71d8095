"""Host-to-host time as stacked bars."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from experiments.transfers import PHASES
from reports.figures import style
from reports.figures.style import BLUE, GREEN, GREY, ORANGE, SKY, clipped, styled
from reports.table import three_digits
from reports.wording import short_name
from tuner import Record

LOOKS: dict[str, dict[str, Any]] = {
    "allocation": {"facecolor": GREY},
    "upload": {"facecolor": SKY},
    "kernel": {"facecolor": BLUE},
    "download": {"facecolor": ORANGE, "hatch": "////"},
    "overlapped": {"facecolor": GREEN, "hatch": "xxxx"},
}


@styled
def stacked_bars(records: Sequence[Record]) -> Canvas:
    """A panel for each batch, since one linear axis cannot hold them all."""
    batches = sorted({record.batch for record in records})
    names = {
        (r.layer, r.details["memory"]): f"{clipped(short_name(r.problem))}, {r.details['memory']}"
        for r in records
    }
    rows = list(names)
    canvas, every = style.panels(0.95 + 0.16 * len(rows), len(batches), across=4, sharey=True)
    for axes, batch in zip(every, batches, strict=True):
        of_batch = [record for record in records if record.batch == batch]
        longest_us = max((r.time_us or 0) + (r.spread_us or 0) / 2 for r in of_batch)
        unit, scale = ("ms", 1000) if longest_us >= 1000 else ("µs", 1)
        positions = [rows.index((record.layer, record.details["memory"])) for record in of_batch]
        ends = [0.0] * len(of_batch)
        for phase in PHASES:
            widths = [record.details.get(f"{phase}_us", 0) / scale for record in of_batch]
            axes.barh(positions, widths, 0.75, left=ends, edgecolor="white", linewidth=0, **LOOKS[phase])
            ends = [end + width for end, width in zip(ends, widths, strict=True)]
        errors = [(record.spread_us or 0) / 2 / scale for record in of_batch]
        axes.errorbar(ends, positions, xerr=errors, fmt="none", color=style.INK, linewidth=0.8)
        for position, end, error in zip(positions, ends, errors, strict=True):
            style.write_beside(axes, three_digits(end), end + error, position)
        style.name_rows(axes, list(names.values()))
        axes.set(
            xlim=(0, longest_us / scale * (1.05 + 0.11 * min(len(batches), 4))), xlabel=f"Time in {unit}"
        )
        axes.xaxis.set_major_locator(MaxNLocator(max(3, 8 // len(batches)), steps=[1, 2, 5, 10]))
        axes.set_title(f"Batch {batch}")
    used = [phase for phase in PHASES if any(f"{phase}_us" in record.details for record in records)]
    style.legend(canvas, {phase.capitalize(): Patch(edgecolor="white", **LOOKS[phase]) for phase in used})
    return canvas
