"""Training runs: their errors, and the times of their steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from reports.figures import style
from reports.figures.style import styled
from tuner import Record

MOST_POINTS = 600  # of a line


@styled
def training(runs: Sequence[Record]) -> Canvas:
    """Draws one network's runs: the error on the left, and the time of the steps on the right."""
    canvas, (errors, steps) = style.panels(2.3, 2, across=2)
    entries = {}
    for index, run in enumerate(runs):
        curve, times = run.details.get("curve", ()), run.details.get("step_us", ())
        entries[run.variant] = _line(errors, curve, index, len(runs))
        # A run that is one launch has one time, which holds for all its steps.
        _line(steps, [(1, times[0][1]), *times] if len(times) == 1 else times, index, len(runs))
    errors.set(xlabel="Images seen", ylabel="Error in %")
    steps.set(xlabel="Step", ylabel="Time of a step in µs")
    if times := [time_us for run in runs for _, time_us in run.details.get("step_us", ()) if time_us > 0]:
        style.logarithmic(steps.yaxis, min(times) / 1.5, max(times) * 1.5)
    for axes in (errors, steps):
        _scale_to_fit_all(axes)
    style.legend(canvas, entries)
    return canvas


def _line(axes: Axes, points: Sequence[Sequence[float]], index: int, count: int) -> Line2D:
    shown = points[:: max(1, len(points) // MOST_POINTS)]
    # Runs that agree lie on one another, so each has its markers in other places.
    apart = max(1, len(shown) // 3)
    look: dict[str, Any] = style.series(index) | {
        "markevery": (apart * index // count, apart),
        "linewidth": 1,
    }
    return axes.plot([x for x, _ in shown], [y for _, y in shown], **look)[0]


def _scale_to_fit_all(axes: Axes) -> None:
    """Makes the x axis logarithmic where one long run would squeeze the others into a corner."""
    runs = [xs for line in axes.get_lines() if (xs := np.asarray(line.get_xdata())).size]
    first, ends = min((xs[0] for xs in runs), default=0), [xs[-1] for xs in runs]
    if first > 0 and max(ends) > 4 * min(ends):
        style.logarithmic(axes.xaxis, first / 1.3, max(ends) * 1.3, most_ticks=4)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid()
