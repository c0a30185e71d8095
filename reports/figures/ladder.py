"""One layer's rungs: their times, and their speedups beside the estimates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from reports.estimates.rungs import Rung
from reports.figures import style
from reports.figures.style import BLUE, GREY, INK, ORANGE, PALE, RED, SKY, styled
from reports.table import three_digits
from reports.tables import title_of
from reports.wording import clipped, times
from tuner import Standings

LOOKS: dict[str, dict[str, Any]] = {
    "Winner": {"facecolor": BLUE},
    "Other variants": {"facecolor": SKY},
    "Predicted": {"facecolor": "white", "edgecolor": BLUE, "hatch": "\\\\\\\\"},
    "Stale": {"facecolor": "white", "edgecolor": GREY, "hatch": "...."},
    "Vendor's library": {"facecolor": ORANGE, "edgecolor": "white", "hatch": "////"},
}


@styled
def ladder(standings: Standings) -> Canvas:
    winner = standings.winner
    peer = standings.peer_beside(winner) if winner else None
    timed = [row for row in standings.rows if row.record.time_us]
    unswept = {row.record.variant for row in timed if not row.every_trial}
    bars = [(r.record, "Stale" if r.stale else "Winner" if r is winner else "Other variants") for r in timed]
    predictions = [r.prediction for r in standings.rows if r.prediction and r.prediction.gpu == standings.gpu]
    bars += [(replace(each, time_us=each.details["time_us"]), "Predicted") for each in predictions]
    bars += [(peer, "Vendor's library")] if peer else []
    canvas, (axes,) = style.panels(1.05 + 1.1 * style.ROW * len(bars))
    floor_us = standings.floor_us or 0
    longest = max(floor_us, *(record.time_us or 0 for record, _ in bars))
    for position, (record, look) in enumerate(bars):
        time_us, error_us = record.time_us or 0, (record.spread_us or 0) / 2
        axes.barh(position, time_us, 0.7, xerr=error_us, error_kw={"linewidth": 0.8}, **LOOKS[look])
        label = f"{three_digits(time_us)} µs"
        if look == "Winner" and peer and peer.time_us:
            label += f", {times(peer.time_us / time_us)} {peer.variant}"
        # A label starts beyond the floor's line, so that the line never runs through it.
        style.write_beside(axes, label, max(time_us + error_us, floor_us), position)
    style.name_rows(axes, [clipped(r.variant) + (" †" if r.variant in unswept else "") for r, _ in bars])
    used = {look for _, look in bars}
    entries: dict[str, Patch | Line2D] = {n: Patch(**look) for n, look in LOOKS.items() if n in used}
    if floor_us:
        entries[f"Floor, {three_digits(floor_us)} µs"] = axes.axvline(floor_us, color=INK, ls="--", lw=1)
    footnote = "; † not swept" if unswept else ""
    axes.set(xlim=(0, 1.15 * longest), xlabel=f"Time in µs; shorter is better{footnote}")
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.set_title(clipped(title_of(standings), longest=84))
    canvas.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=6)
    return canvas


@styled
def estimated_and_measured(rungs: Sequence[Rung]) -> Canvas:
    canvas, (axes,) = style.panels(0.8 + style.ROW * len(rungs))
    estimated, measured = [rung.estimated or 1 for rung in rungs], [rung.measured or 1 for rung in rungs]
    rows = range(len(rungs))
    axes.axvline(1, color=GREY, linewidth=0.8)
    axes.hlines(rows, estimated, measured, color=PALE, linewidth=3)
    axes.plot(estimated, rows, "D", color=RED, markerfacecolor="white", markersize=6, label="Estimated")
    axes.plot(measured, rows, "o", color=BLUE, label="Measured")
    style.logarithmic(
        axes.xaxis, min(1, *estimated, *measured) / 1.2, max(1, *estimated, *measured) * 1.2, "×"
    )
    style.name_rows(axes, [f"{clipped(rung.parent or '')} → {clipped(rung.name)}" for rung in rungs])
    axes.set_xlabel("Speedup over the parent")
    style.legend(canvas, style.entries_of(axes))
    return canvas
