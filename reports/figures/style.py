"""One look for all figures. The colours are Okabe and Ito's, and markers or hatching repeat them."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FixedLocator, NullLocator

from reports.wording import clipped

Images = Mapping[str, bytes]
Arguments = ParamSpec("Arguments")

BLUE, ORANGE, GREEN, RED, SKY, PURPLE, YELLOW = PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00"),
    *("#56b4e9", "#cc79a7", "#f0e442"),
)
INK, GREY, PALE = "#1c2127", "#6b747e", "#dfe3e8"
LINE_COLOURS = (BLUE, ORANGE, GREEN, RED, SKY, PURPLE, INK)  # yellow is too faint for a line
MARKERS = "os^DvPX"
UNNAMED = {"color": "#b4bbc3", "marker": ".", "zorder": 1.9}  # behind the named lines
WIDTH = 6.7  # inches: the text of an A4 page
ROW = 0.21  # inches for one bar

SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-7, 9),
    "axes.formatter.useoffset": False,
    "grid.color": PALE,
    "grid.linewidth": 0.6,
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "savefig.dpi": 170,
    "svg.hashsalt": "kernellab",  # with no dates, the same records give the same bytes
}
METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def styled(draw: Callable[Arguments, Canvas]) -> Callable[Arguments, Images]:
    """Draws in the report's style, whatever the user's matplotlibrc says, and saves in every format."""

    @wraps(draw)
    def images(*args: Arguments.args, **options: Arguments.kwargs) -> Images:
        with matplotlib.style.context(["default", SETTINGS]):
            return _save(draw(*args, **options))

    return images


def panels(height: float, count: int = 1, across: int = 1, **sharing: Any) -> tuple[Canvas, list[Axes]]:
    """Returns a figure and its `count` axes. `height` is that of one row of panels."""
    across = min(across, count)
    rows = -(-count // across)
    canvas = Canvas(figsize=(WIDTH, height * rows), layout="constrained")
    every = list(canvas.subplots(rows, across, squeeze=False, **sharing).flat)
    for unused in every[count:]:
        unused.remove()
    return canvas, every[:count]


def series(index: int) -> dict[str, Any]:
    """Returns a line's look. No colour is used twice, so the lines after the first few are all grey."""
    return {"color": LINE_COLOURS[index], "marker": MARKERS[index]} if index < len(MARKERS) else UNNAMED


def named(lines: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the legend's entries for lines that `series` has styled, with one for all the grey ones."""
    entries = list(lines.items())
    if len(grey := entries[len(MARKERS) :]) > 1:
        entries[len(MARKERS) :] = [(f"{len(grey)} others", grey[0][1])]
    return dict(entries)


def time_unit(microseconds: float) -> tuple[str, float]:
    """Returns the unit that suits this time, and the microseconds in one of it."""
    return ("s", 1e6) if microseconds >= 1e6 else ("ms", 1e3) if microseconds >= 1e3 else ("µs", 1)


def name_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Labels the rows, with row 0 at the top."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def write_beside(axes: Axes, text: str, x: float, y: float) -> None:
    backdrop = {"facecolor": "white", "linewidth": 0, "pad": 0.5}  # hides the grid behind the words
    axes.annotate(text, (x, y), (4, 0), textcoords="offset points", va="center", bbox=backdrop)


def logarithmic(axis: Axis, low: float, high: float, unit: str = "", most_ticks: int = 7) -> None:
    """Sets ticks at round numbers, written out."""
    if axis is axis.axes.xaxis:
        axis.axes.set(xscale="log", xlim=(low, high))
    else:
        axis.axes.set(yscale="log", ylim=(low, high))
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.2, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [tick for power in powers for step in steps if low <= (tick := step * 10.0**power) <= high]
        if len(ticks) <= most_ticks:
            break
    axis.set_major_locator(FixedLocator(ticks[:: max(1, -(-len(ticks) // most_ticks))]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}{unit}")


def legend(canvas: Canvas, entries: Mapping[str, Any], beside: bool = False) -> None:
    """Puts the legend outside the axes, where it can cover nothing."""
    handles, labels = list(entries.values()), list(map(clipped, entries))
    if beside:
        canvas.legend(handles, labels, loc="outside right upper")
    else:
        columns = len(entries) if len(entries) <= 6 else 5
        canvas.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1.4)


def entries_of(*every: Axes) -> dict[str, Any]:
    return {
        label: handle
        for axes in every
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }


def _save(canvas: Canvas) -> Images:
    # Laying out is the slow half of drawing, so it is done once for all formats.
    if engine := canvas.get_layout_engine():
        engine.execute(canvas)
    canvas.set_layout_engine(None)
    images = {}
    for suffix, metadata in METADATA.items():
        canvas.savefig(file := io.BytesIO(), format=suffix, metadata=metadata)
        images[suffix] = file.getvalue()
    return images
