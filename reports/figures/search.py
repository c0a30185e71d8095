"""Figures of a sweep: a heat map of its space, its progress, and which parameters mattered."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle

from reports.figures import style
from reports.figures.style import BLUE, INK, RED, styled
from reports.table import three_digits
from reports.wording import clipped

MOST_CELLS = 12  # along one side; more values than this are pooled by powers of two


@styled
def heat_map(points: Sequence[tuple[int, float, float]]) -> Canvas:
    """Draws the trials, each given as threads, coarsening and time. A cell shows the best of its trials."""
    trials = pd.DataFrame(points, columns=["threads", "outputs", "time_us"])
    (rows, row_names), (columns, column_names) = _cells(trials["threads"]), _cells(trials["outputs"])
    best = trials.assign(row=rows, column=columns).groupby(["row", "column"])["time_us"].min()
    canvas, (axes,) = style.panels(0.65 + 0.27 * len(row_names))
    fastest = best.min()
    shade = LogNorm(fastest, 1.001 * best.max())
    for row, column, time_us in best.reset_index().itertuples(index=False):
        darkness = float(shade(time_us))
        cell = Rectangle((column - 0.5, row - 0.5), 1, 1, color=colormaps["cividis_r"](darkness), ec="white")
        if time_us == fastest:
            cell.set(edgecolor=RED, linewidth=2, zorder=2, clip_on=False)
        axes.add_patch(cell)
        colour = "white" if darkness > 0.45 else INK
        axes.text(column, row, three_digits(time_us), ha="center", va="center", color=colour, size=7.5)
    axes.set_xticks(range(len(column_names)), column_names)
    axes.set_yticks(range(len(row_names)), row_names)
    axes.set(xlim=(-0.5, len(column_names) - 0.5), ylim=(-0.5, len(row_names) - 0.5))
    axes.set(xlabel="Outputs for each thread (cells: time in µs)", ylabel="Threads in a block")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return canvas


@styled
def progress(times_by_variant: Mapping[str, Sequence[float]]) -> Canvas:
    """Draws the best time so far, given each variant's times in order. A failure is an infinite time."""
    canvas, (axes,) = style.panels(2.3)
    entries = {}
    for index, (name, times) in enumerate(times_by_variant.items()):
        best = np.minimum.accumulate(times)
        found = [int(np.argmin(best))]
        (entries[name],) = axes.step(
            range(1, len(best) + 1), best, where="post", markevery=found, **style.series(index)
        )
    every = times_by_variant.values()
    firsts = [next(filter(math.isfinite, times)) for times in every]
    style.logarithmic(axes.xaxis, 0.95, 1.1 * max(map(len, every)), most_ticks=9)
    style.logarithmic(axes.yaxis, min(map(min, every)) / 1.2, 1.2 * max(firsts))
    axes.set(xlabel="Configurations tried", ylabel="Best time so far in µs")
    axes.grid()
    style.legend(canvas, style.named(entries), beside=True)
    return canvas


@styled
def importance(shares_by_variant: Mapping[str, Mapping[str, float]]) -> Canvas:
    rows = max(map(len, shares_by_variant.values()))
    canvas, every = style.panels(0.7 + 0.16 * rows, len(shares_by_variant), across=3)
    for axes, (name, shares) in zip(every, shares_by_variant.items(), strict=True):
        axes.barh(range(len(shares)), [100 * share for share in shares.values()], 0.7, color=BLUE)
        style.name_rows(axes, [clipped(parameter) for parameter in shares])
        axes.set(xlim=(0, 100), ylim=(rows - 0.4, -0.6), xticks=[0, 50, 100], xlabel="Importance in %")
        axes.set_title(clipped(name))
    return canvas


def _cells(values: "pd.Series[float]") -> tuple[Any, list[str]]:
    """Returns each value's cell along one side, and the cells' names."""
    is_pooled = values.nunique() > MOST_CELLS
    bounds = 2 ** np.ceil(np.log2(values.clip(lower=1))) if is_pooled else values
    cells, keys = pd.factorize(bounds, sort=True)
    return cells, [f"≤{key:g}" if is_pooled else f"{key:g}" for key in keys]
