"""Many layers in one figure, all of one card and precision and each with a winner."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure as Canvas

from reports.figures import style
from reports.figures.style import BLUE, GREY, INK, ORANGE, clipped, styled
from reports.summaries import layer_row
from reports.wording import short_name, times
from tuner import Standings
from tuner.timing.ceilings import Ceilings

MOST_NAMED = 20  # layers in a legend; the others are grey dots


def by_layer(every: Sequence[Standings]) -> list[list[Standings]]:
    groups: dict[str, list[Standings]] = defaultdict(list)
    for standings in every:
        groups[standings.problem.layer].append(standings)
    return list(groups.values())


@styled
def beside_peer(every: Sequence[Standings]) -> Canvas:
    canvas, (axes,) = style.panels(0.55 + 0.17 * len(every))
    rows = [layer_row(standings) for standings in every]
    for position, row in enumerate(rows):
        ratio = row["ratio"]
        spread = (row["spread_us"] or 0) / row["time_us"] + (row["peer_spread_us"] or 0) / row["peer_us"]
        error = ratio * min(spread / 2, 0.5)
        colour = GREY if row["stale"] else BLUE if ratio >= 1 else ORANGE
        axes.barh(position, ratio - 1, 0.7, left=1, color=colour, xerr=error, error_kw={"linewidth": 0.8})
        label = f"{times(ratio)} {row['peer']}" + ", stale" * row["stale"]
        style.write_beside(axes, label, max(1, ratio + error), position)
    ratios = [row["ratio"] for row in rows]
    low, high = min(1, *ratios) / 1.15, max(1.5, *ratios)
    style.logarithmic(axes.xaxis, low, high * (high / low) ** 0.32, "×", most_ticks=8)
    axes.axvline(1, color=INK, linewidth=0.8)
    style.name_rows(axes, [f"{clipped(short_name(s.problem))}, batch {s.problem.batch}" for s in every])
    axes.set_xlabel("The peer's time over ours; further right is better")
    return canvas


@styled
def roofline(every: Sequence[Standings], ceilings: Ceilings) -> Canvas:
    layers = by_layer(every)
    canvas, (axes,) = style.panels(max(2.8, 0.3 + 0.175 * min(len(layers), MOST_NAMED)))
    peak = 1 / ceilings.floor_of(1e6, 0, every[0].problem.precision.name)  # in TFLOP/s
    bandwidth = ceilings.memory_bytes / 1e6  # in TB/s
    ridge, entries = peak / bandwidth, {}
    xs, ys = [ridge], [peak]
    for index, batches in enumerate(layers):
        intensities = [s.problem.flops / s.problem.bytes_moved for s in batches]
        rates = [layer_row(standings)["tflops"] for standings in batches]
        look = style.series(index) if index < MOST_NAMED else {"color": GREY, "marker": "."}
        (line,) = axes.plot(intensities, rates, linewidth=0.6, **look)
        if index < MOST_NAMED:
            entries[short_name(batches[0].problem)] = line
        xs, ys = xs + intensities, ys + rates
    left, right = min(xs) / 2, max(xs) * 2
    axes.plot([left, ridge, right], [left * bandwidth, peak, peak], color=INK, zorder=1)
    axes.set_title(f"The roof: {bandwidth:.2f} TB/s, then {peak:.1f} TFLOP/s")
    style.logarithmic(axes.xaxis, left, right)
    style.logarithmic(axes.yaxis, min(ys) / 1.5, max(ys) * 1.3)
    axes.set(xlabel="FLOP for each byte that must be moved", ylabel="TFLOP/s")
    axes.grid()
    style.legend(canvas, entries, beside=True)
    return canvas


@styled
def against_batch(layers: Sequence[Sequence[Standings]]) -> Canvas:
    canvas, every = style.panels(2.1, len(layers), across=3)
    lines: dict[str, dict[str, Any]] = {
        "time_us": {"label": "Ours", "color": BLUE, "marker": "o"},
        "peer_us": {"label": "Vendor's library", "color": ORANGE, "marker": "s"},
        "floor_us": {"label": "Floor", "color": INK, "linestyle": "--", "linewidth": 1},
    }
    for axes, batches in zip(every, layers, strict=True):
        rows = [layer_row(standings) for standings in batches]
        for key, look in lines.items():
            if known := [row for row in rows if row[key]]:
                axes.plot([row["batch"] for row in known], [row[key] for row in known], **look)
        values = [row[key] for row in rows for key in lines if row[key]]
        style.logarithmic(axes.xaxis, rows[0]["batch"] / 1.4, rows[-1]["batch"] * 1.4, most_ticks=4)
        style.logarithmic(axes.yaxis, min(values) / 1.4, max(values) * 1.4, most_ticks=5)
        axes.set(xlabel="Batch", ylabel="Time in µs")
        axes.set_title(clipped(short_name(batches[0].problem)) + ", stale" * any(r["stale"] for r in rows))
        axes.grid()
    style.legend(canvas, style.entries_of(*every))
    return canvas
