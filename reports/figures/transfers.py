"""Host-to-host time as stacked bars."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from experiments.transfers import PHASES
from reports.figures import style
from reports.figures.style import BLUE, GREEN, GREY, ORANGE, SKY, styled
from reports.table import three_digits
from reports.wording import clipped

LOOKS: dict[str, dict[str, Any]] = {
    "allocation": {"facecolor": GREY},
    "upload": {"facecolor": SKY},
    "kernel": {"facecolor": BLUE},
    "download": {"facecolor": ORANGE, "hatch": "////"},
    "overlapped": {"facecolor": GREEN, "hatch": "xxxx"},
}


@styled
def stacked_bars(transfers: pd.DataFrame) -> Canvas:
    """Draws a panel for each batch, since one linear axis cannot hold them all."""
    positions, names = pd.factorize(transfers["label"].map(clipped) + ", " + transfers["memory"])
    phases = transfers.reindex(columns=[f"{phase}_us" for phase in PHASES]).set_axis(PHASES, axis="columns")
    phases = phases.dropna(axis="columns", how="all").fillna(0)
    placed = transfers.assign(position=positions, error=transfers["spread_us"].fillna(0) / 2)
    batches = placed.groupby("batch")
    canvas, every = style.panels(0.95 + 0.16 * len(names), len(batches), across=4, sharey=True)
    for axes, (batch, bars) in zip(every, batches, strict=True):
        longest_us = (bars["time_us"] + bars["error"]).max()
        unit, scale = style.time_unit(longest_us)
        widths, errors = phases.loc[bars.index] / scale, bars["error"] / scale
        starts, ends = widths.cumsum(axis="columns") - widths, widths.sum(axis="columns")
        for phase in phases.columns:
            look = {"edgecolor": "white", "linewidth": 0, **LOOKS[phase]}
            axes.barh(bars["position"], widths[phase], 0.75, left=starts[phase], **look)
        axes.errorbar(ends, bars["position"], xerr=errors, fmt="none", color=style.INK, linewidth=0.8)
        for position, end, error in zip(bars["position"], ends, errors, strict=True):
            style.write_beside(axes, three_digits(end), end + error, position)
        style.name_rows(axes, list(names))
        axes.set(
            xlim=(0, longest_us / scale * (1.05 + 0.11 * min(len(batches), 4))), xlabel=f"Time in {unit}"
        )
        axes.xaxis.set_major_locator(MaxNLocator(max(3, 8 // len(batches)), steps=[1, 2, 5, 10]))
        axes.set_title(f"Batch {batch}")
    style.legend(canvas, {p.capitalize(): Patch(edgecolor="white", **LOOKS[p]) for p in phases.columns})
    return canvas
