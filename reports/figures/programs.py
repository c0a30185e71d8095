"""A whole program's time: by kind for each version, and along one run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas

from reports.figures import style
from reports.figures.style import BLUE, GREY, ORANGE, PALE, styled
from reports.wording import clipped, duration

LOOKS: dict[str, dict[str, Any]] = {
    "allocation": {"label": "Allocation", "facecolor": GREY},
    "copy": {"label": "Copies", "facecolor": ORANGE, "hatch": "////"},
    "kernel": {"label": "Kernels", "facecolor": BLUE},
    "host": {"label": "Host", "facecolor": PALE},
}


@styled
def stacked_bars(versions: Mapping[str, Mapping[str, float]]) -> Canvas:
    """Takes each version's time by kind. The host has a panel of its own, since it may dwarf the rest."""
    canvas, panels = style.panels(1.2 + 1.5 * style.ROW * len(versions), 2, across=2, sharey=True)
    for axes, title in zip(panels, ("Without the host", "The whole program"), strict=True):
        kinds = list(LOOKS)[: -1 if axes is panels[0] else None]
        times = np.array([[each.get(kind, 0) for kind in kinds] for each in versions.values()])
        totals, positions = times.sum(axis=1), range(len(versions))
        unit, scale = style.time_unit(totals.max())
        for kind, widths, ends in zip(kinds, times.T / scale, times.cumsum(axis=1).T / scale, strict=True):
            axes.barh(
                positions, widths, 0.65, left=ends - widths, edgecolor="white", linewidth=0, **LOOKS[kind]
            )
        for position, total in zip(positions, totals, strict=True):
            style.write_beside(axes, duration(total) if total else "none", total / scale, position)
        style.name_rows(axes, [clipped(name, 28) for name in versions])
        axes.set(xlim=(0, 1.3 * totals.max() / scale or 1), xlabel=f"Time in {unit}", title=title)
    style.legend(canvas, style.entries_of(panels[1]))
    return canvas


@styled
def timeline(length_us: float, busy: Mapping[str, list[float]]) -> Canvas:
    canvas, (axes,) = style.panels(0.6 + 0.3 * len(busy))
    unit, scale = style.time_unit(length_us)
    for row, (lane, shares) in enumerate(busy.items()):
        edges = np.linspace(0, length_us / scale, len(shares) + 1)
        heights = np.where(np.array(shares) > 0, np.maximum(shares, 0.08), 0)  # a short event stays visible
        axes.stairs(
            row + 0.4 - 0.8 * heights, edges, baseline=row + 0.4, fill=True, color=LOOKS[lane]["facecolor"]
        )
    style.name_rows(axes, [LOOKS[lane]["label"] for lane in busy])
    axes.set(xlim=(0, length_us / scale), xlabel=f"Time in {unit}, from the first call to the last")
    return canvas
