"""Whole networks: time by part at each stage, and Amdahl's curves."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch

from experiments.stages import Part, Profile
from reports.estimates.amdahl import Step, overall_speedup, profiled_us
from reports.figures import style
from reports.figures.style import BLUE, GREY, INK, ORANGE, PALE, PALETTE, RED, styled
from reports.wording import clipped, duration

FUSED, OTHER, GAPS = "Fused layers", "Other layers", "Gaps"
LOOKS: dict[str, dict[str, Any]] = {
    OTHER: {"facecolor": PALE, "edgecolor": "white"},
    FUSED: {"facecolor": GREY, "edgecolor": "white"},
    GAPS: {"facecolor": "white", "edgecolor": GREY, "hatch": "////"},
}
LETTER_WIDTH = 1.6  # in percent of a bar


@styled
def time_by_part(profile: Profile) -> Canvas:
    """Draws shares on the left and totals on the right, since the stages lie orders of magnitude apart."""
    stages, peer = profile.stages, profile.peer
    bars = [(stage.record, BLUE) for stage in stages] + ([(peer, ORANGE)] if peer and peer.time_us else [])
    canvas, (shares, totals) = style.panels(1.0 + 0.24 * len(bars), 2, 2, sharey=True, width_ratios=[2, 1])
    coloured = zip(_heaviest_layers(profile), PALETTE, strict=False)
    looks = {layer: {"facecolor": colour, "edgecolor": "white"} for layer, colour in coloured} | LOOKS
    used = set()
    for position, stage in enumerate(stages):
        start = 0.0
        pieces = [(part.name, _layer_of(part), part.time_us) for part in stage.parts]
        for name, layer, time_us in [*pieces, ("", GAPS, stage.gaps_us)]:
            width, look = 100 * time_us / profiled_us(stage), layer if layer in looks else OTHER
            if width:
                shares.barh(position, width, 0.78, left=start, linewidth=0.5, **looks[look])
                used.add(look)
            fitting = [text for text in _spellings(name) if width > LETTER_WIDTH * (len(text) + 1)]
            if name and fitting:
                ink = "white" if looks[look]["facecolor"] in (BLUE, RED, GREY, style.GREEN) else INK
                shares.text(
                    start + width / 2, position, fitting[0], ha="center", va="center", color=ink, size=7
                )
            start += width
    shares.set(xlim=(0, 100), xlabel="Share of the stage's time in %")
    for position, (record, colour) in enumerate(bars):
        time_us, error_us = record.time_us or 0, (record.spread_us or 0) / 2
        totals.errorbar(time_us, position, xerr=error_us, color=colour, marker="o" if colour == BLUE else "s")
        style.write_beside(totals, " " + duration(time_us), time_us + error_us, position)
    low, high = (extreme(record.time_us or 0 for record, _ in bars) for extreme in (min, max))
    style.logarithmic(totals.xaxis, low / 2, 2 * high * (2 * high / low) ** 0.55, most_ticks=3)
    totals.xaxis.set_major_formatter(lambda time_us, _: _round_duration(time_us))
    totals.set_xlabel("Time")
    names = [stage.name + (", stale" if stage.stale else "") for stage in stages]
    names += [record.variant for record, _ in bars[len(stages) :]]
    for axes in (shares, totals):
        style.name_rows(axes, list(map(clipped, names)))
    style.legend(canvas, {name: Patch(**look) for name, look in looks.items() if name in used})
    return canvas


@styled
def amdahl_curves(steps: Sequence[Step]) -> Canvas:
    canvas, every = style.panels(1.95, len(steps), across=len(steps) if len(steps) <= 4 else 3)
    for axes, step in zip(every, steps, strict=True):
        known = [s for s in (step.part_speedup, step.expected_speedup) if s and math.isfinite(s)]
        left, right = min([1.0, *known]) / 1.3, max([20.0, *(4 * speedup for speedup in known)])
        speedups = np.geomspace(left, right, 60)
        curve = [overall_speedup(step.share, speedup) for speedup in speedups]
        axes.plot(speedups, curve, color=GREY, label="Amdahl's law")
        heights = [curve[0], curve[-1], step.measured]
        if step.limit < 20 * curve[-1]:
            axes.axhline(step.limit, color=INK, linestyle="--", linewidth=1, label="Limit")
            heights.append(step.limit)
        # A part that vanishes has an infinite speedup, which is drawn at the right edge.
        if step.expected_speedup and step.estimated:
            point = min(step.expected_speedup, right), step.estimated
            axes.plot(*point, "D", color=RED, mfc="white", markersize=6, clip_on=False, label="Estimated")
        axes.plot(
            min(step.part_speedup, right), step.measured, "o", color=BLUE, clip_on=False, label="Measured"
        )
        style.logarithmic(axes.xaxis, left, right, "×", most_ticks=3)
        style.logarithmic(axes.yaxis, min(heights) / 1.15, max(heights) * 1.15, "×", most_ticks=5)
        axes.set_title(f"{step.before.name} → {step.after.name}")
        axes.set_xlabel("The part's speedup")
        axes.grid()
    every[0].set_ylabel("Overall speedup")
    style.legend(canvas, style.entries_of(*every))
    return canvas


def _round_duration(time_us: float) -> str:
    unit, scale = style.time_unit(time_us)
    return f"{time_us / scale:g} {unit}"


def _spellings(name: str) -> list[str]:
    """Returns a part's name and, for a fused part, a shorter one."""
    first, *others = re.split(r"\+| to ", name)
    return [name, f"{first.partition('.')[0]}+…"] if others else [name]


def _layer_of(part: Part) -> str:
    layers = {name.partition(".")[0] for name in part.covers}
    return layers.pop() if len(layers) == 1 else FUSED


def _heaviest_layers(profile: Profile) -> list[str]:
    """Returns as many of the costliest layers as there are colours, in the network's order."""
    weights: Counter[str] = Counter()
    for stage in profile.stages:
        for part in stage.parts:
            if (layer := _layer_of(part)) != FUSED:
                weights[layer] += round(1000 * part.time_us / profiled_us(stage))
    heaviest = dict(weights.most_common(len(PALETTE)))
    return [layer for layer in weights if layer in heaviest]
