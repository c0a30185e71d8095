"""Many layers in one figure, all of one card and precision and each with a winner."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure as Canvas

from reports.figures import style
from reports.figures.style import BLUE, GREY, INK, ORANGE, styled
from reports.frames import groups, rows_of
from reports.wording import clipped, times
from tuner.timing.ceilings import Ceilings


@styled
def beside_peer(layers: pd.DataFrame) -> Canvas:
    canvas, (axes,) = style.panels(0.55 + 0.17 * len(layers))
    rows = rows_of(layers)
    for position, row in enumerate(rows):
        ratio = row["ratio"]
        spread = (row["spread_us"] or 0) / row["time_us"] + (row["peer_spread_us"] or 0) / row["peer_us"]
        error = ratio * min(spread / 2, 0.5)
        colour = GREY if row["stale"] else BLUE if ratio >= 1 else ORANGE
        axes.barh(position, ratio - 1, 0.7, left=1, color=colour, xerr=error, error_kw={"linewidth": 0.8})
        label = f"{times(ratio)} {row['peer']}" + (", stale" if row["stale"] else "")
        style.write_beside(axes, label, max(1, ratio + error), position)
    low, high = min(1, *layers["ratio"]) / 1.15, max(1.5, *layers["ratio"])
    style.logarithmic(axes.xaxis, low, high * (high / low) ** 0.32, "×", most_ticks=8)
    axes.axvline(1, color=INK, linewidth=0.8)
    style.name_rows(axes, [f"{clipped(row['label'])}, batch {row['batch']}" for row in rows])
    axes.set_xlabel("The peer's time over ours; further right is better")
    return canvas


@styled
def roofline(layers: pd.DataFrame, ceilings: Ceilings) -> Canvas:
    canvas, (axes,) = style.panels(2.8)
    peak = 1 / ceilings.floor_of(1e6, 0, layers["precision"].iloc[0])  # in TFLOP/s
    bandwidth = ceilings.memory_bytes / 1e6  # in TB/s
    ridge, entries = peak / bandwidth, {}
    for index, (first, batches) in enumerate(groups(layers, ["label"])):
        points = batches["intensity"], batches["tflops"]
        (entries[first["label"]],) = axes.plot(*points, linewidth=0.6, **style.series(index))
    xs, ys = [ridge, *layers["intensity"]], [peak, *layers["tflops"]]
    left, right = min(xs) / 2, max(xs) * 2
    axes.plot([left, ridge, right], [left * bandwidth, peak, peak], color=INK, zorder=1)
    axes.set_title(f"The roofline: {bandwidth:.2f} TB/s, then {peak:.1f} TFLOP/s")
    style.logarithmic(axes.xaxis, left, right)
    style.logarithmic(axes.yaxis, min(ys) / 1.5, max(ys) * 1.3)
    axes.set(xlabel="Arithmetic intensity: FLOP for each byte that must be moved", ylabel="TFLOP/s")
    axes.grid()
    style.legend(canvas, style.named(entries), beside=True)
    return canvas


@styled
def against_batch(layers: pd.DataFrame) -> Canvas:
    canvas, every = style.panels(2.1, layers["label"].nunique(), across=3)
    lines: dict[str, dict[str, Any]] = {
        "time_us": {"label": "Ours", "color": BLUE, "marker": "o"},
        "peer_us": {"label": "Vendor's library", "color": ORANGE, "marker": "s"},
        "floor_us": {"label": "Floor", "color": INK, "linestyle": "--", "linewidth": 1},
    }
    for axes, (first, batches) in zip(every, groups(layers, ["label"]), strict=True):
        times_us = batches.set_index("batch")[list(lines)].dropna(axis="columns", how="all")
        for key in times_us.columns:
            axes.plot(times_us[key].dropna(), **lines[key])
        style.logarithmic(axes.xaxis, min(times_us.index) / 1.4, max(times_us.index) * 1.4, most_ticks=4)
        style.logarithmic(axes.yaxis, times_us.min().min() / 1.4, times_us.max().max() * 1.4, most_ticks=5)
        axes.set(xlabel="Batch", ylabel="Time in µs")
        axes.set_title(clipped(first["label"], 32) + (", stale" if any(batches["stale"]) else ""))
        axes.grid()
    style.legend(canvas, style.entries_of(*every))
    return canvas
