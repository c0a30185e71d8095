"""The figure that opens a report on a user's own kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure as Canvas

from reports.figures import style
from reports.figures.style import BLUE, INK, PALETTE, styled
from reports.frames import Row
from reports.table import three_digits
from reports.wording import clipped, times

HATCHES = ("", "////", "....", "xxxx")


@styled
def summed_times(sums: Sequence[Row], references: Mapping[str, float], quantity: str) -> Canvas:
    """Draws a bar for each kernel, with a part for each layer."""
    canvas, (axes,) = style.panels(1.15 + 1.5 * style.ROW * len(sums))
    layers, ends = sums[0]["layers"], [0.0] * len(sums)
    for index, layer in enumerate(layers):
        widths = [row.get(f"{layer} us", 0) for row in sums]
        look: dict[str, Any] = {
            "color": PALETTE[index % len(PALETTE)],
            "hatch": HATCHES[index % len(HATCHES)],
        }
        axes.barh(range(len(sums)), widths, 0.65, left=ends, edgecolor="white", label=layer, **look)
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    for position, (row, end) in enumerate(zip(sums, ends, strict=True)):
        label = f"{three_digits(end)} µs" + ("" if row["sum_us"] else " without the other layers")
        gain = f", {times(row['speedup'])}" if row["speedup"] else ""
        style.write_beside(axes, label + gain, max(end, *references.values(), 0), position)
    for label, time_us in references.items():
        axes.axvline(time_us, color=INK, ls="--", lw=1, label=f"{label}, {three_digits(time_us)} µs")
    style.name_rows(axes, [_name(row, sums) for row in sums])
    axes.set(
        xlim=(0, 1.25 * max(*ends, *references.values(), 0)), xlabel=f"{quantity} in µs; shorter is better"
    )
    axes.xaxis.set_major_formatter("{x:,.10g}")
    style.legend(canvas, style.entries_of(axes))
    return canvas


@styled
def errors(rows: Sequence[Row]) -> Canvas:
    """Draws each kernel's error beside its tolerance, for kernels that have no time yet."""
    canvas, (axes,) = style.panels(1 + style.ROW * len(rows))
    found, allowed = [row["rel_error"] for row in rows], [row["record"].problem.tolerance for row in rows]
    axes.plot(found, range(len(rows)), "o", color=BLUE, label="Error")
    axes.plot(allowed, range(len(rows)), "|", color=INK, markersize=11, label="Tolerance")
    style.name_rows(axes, [f"{_name(row, rows)}, {clipped(row['label'])}" for row in rows])
    axes.set(xscale="log", xlabel="Relative error against the float64 reference")
    axes.xaxis.set_major_formatter("{x:.0e}")
    style.legend(canvas, style.entries_of(axes))
    return canvas


def _name(row: Row, every: Sequence[Row]) -> str:
    """Returns the kernel's label, which names any #defines that were changed for its time."""
    name = clipped(row["variant"])
    if any(other["precision"] != "fp32" for other in every):
        name += f" ({row['precision']})"
    return f"{name}\nwith {clipped(row['edits'])}" if row.get("edits") else name
