"""A kernel's time and profile with no GPU, from what a few of its blocks execute on the emulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tuner.predict.cards import Card
from tuner.predict.counts import Counts, totals
from tuner.predict.lines import LineProfile, annotated, costliest_accesses, launch_advice, profile_lines
from tuner.predict.model import facts_of, launch_us, resource_us
from tuner.predict.sampling import count
from variants import Source
from variants.header.text import Line

NOTABLE = 0.03  # a line with less of the time gets no advice


@dataclass(frozen=True)
class Prediction:
    time_us: float
    low_us: float  # four of five measured times lie between these
    high_us: float
    limit: str  # of the longest launch
    occupancy: float  # likewise
    resources_us: Mapping[str, float]  # the time if each were the only limit
    counts: Mapping[str, int]
    lines: Sequence[LineProfile]  # the costliest first
    advice: Sequence[str]
    source: Sequence[Sequence[object]]  # the code around the costliest line
    accesses: Sequence[Mapping[str, object]]  # one warp's to each array, the costliest line's first

    def summary(self) -> dict[str, Any]:
        """What a record keeps."""
        return {key: value for key, value in vars(self).items() if key != "lines"}


def predict(source: Source, card: Card) -> Prediction:
    """Raises Rejected if the source does not compile, cannot be counted, or faults at its real size."""
    return from_counts(count(source), source.lines, card)


def from_counts(launches: Sequence[Counts], source_lines: Sequence[Line], card: Card) -> Prediction:
    """The tallies' line numbers count `source_lines`."""
    each, times, limits = [], [], []
    for counts in launches:
        once = resource_us(facts_of(counts, card, launches), card)
        time_us = float(launch_us(once, card))
        each.append({name: float(us) * counts.repeats for name, us in once.items()})
        times.append(time_us * counts.repeats)
        limits.append(
            max(once, key=once.__getitem__) if time_us > 2 * card.constants["launch_us"] else "the launch"
        )
    lines: list[LineProfile] = []
    advice: list[str] = []
    for counts, resources, time_us, limit in zip(launches, each, times, limits, strict=True):
        lines += profile_lines(source_lines, counts, card, resources, time_us)
        advice += launch_advice(counts, card, limit) if time_us >= NOTABLE * sum(times) else []
    lines.sort(key=lambda line: -line.time_us)
    by_line = [
        f"At {line.place}, which takes {line.time_us / sum(times):.0%} of the predicted time, {fault}. "
        + remedy
        for line in lines
        for fault, remedy in line.advice
        if line.time_us >= NOTABLE * sum(times)
    ]
    main = launches[longest := times.index(max(times))]
    return Prediction(
        time_us=sum(times),
        low_us=sum(times) / card.error_factor,
        high_us=sum(times) * card.error_factor,
        limit=limits[longest],
        occupancy=card.arch.occupancy(main.threads, main.registers, main.shared_bytes),
        resources_us={name: sum(resources[name] for resources in each) for name in each[0]},
        counts=totals(launches),
        lines=lines,
        advice=list(dict.fromkeys([*by_line, *advice])),
        source=annotated(source_lines, lines, sum(times)),
        accesses=costliest_accesses(lines, sum(times)),
    )
