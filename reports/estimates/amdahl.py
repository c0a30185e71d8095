"""Amdahl's law, applied to the profile of the stage before."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from experiments.networks.backend import GRAPH_STAGES
from experiments.stages import Part, Profile, Stage

GAPS = "gaps"  # the time between launches, treated as a part
LONGEST_TARGET = 30  # letters; more parts than that are counted, not named


def overall_speedup(share: float, speedup: float) -> float:
    """Returns the whole's speedup if `share` of it gets `speedup` times as fast. Both may be infinite."""
    remaining = 1 - share + share / speedup
    return 1 / remaining if remaining > 1e-12 else math.inf


def if_finite(speedup: float) -> float | None:
    return speedup if math.isfinite(speedup) else None


def profiled_us(stage: Stage) -> float:
    """Returns the sum of the parts and gaps. Parts are timed alone, so it can exceed the stage's time."""
    return sum(part.time_us for part in stage.parts) + stage.gaps_us


@dataclass(frozen=True)
class Step:
    """From one stage to the next."""

    before: Stage
    after: Stage
    target: str  # what the step sets out to speed up
    share: float  # of the time before
    expected_speedup: float | None  # of the target; None if nothing known before tells it
    part_speedup: float  # of the target, as it came out
    host_limit: float  # the speedup at which the card would wait for the host's launches

    @property
    def limit(self) -> float:
        return overall_speedup(self.share, math.inf)

    @property
    def estimated(self) -> float | None:
        if not self.expected_speedup:
            return None
        return min(overall_speedup(self.share, self.expected_speedup), self.host_limit)

    @property
    def measured(self) -> float:
        return self.before.time_us / self.after.time_us

    @property
    def error(self) -> float | None:
        return self.estimated / self.measured - 1 if self.estimated else None


def steps_of(profile: Profile) -> Iterator[Step]:
    timed = [stage for stage in profile.stages if stage.parts]
    return (_step(before, after) for before, after in pairwise(timed))


def _step(before: Stage, after: Stage) -> Step:
    """Estimates the step from three things that are known beforehand.

    A kernel that replaces another has been timed alone, in its sweep. A kernel that fuses several should
    take as long as the slowest of them. A graph, or one launch for everything, should close the gaps.
    """
    replaced = {part: _replaced_by(part, before) for part in after.parts}
    changed = [part for part, old in replaced.items() if _is_new(part, old, after)]
    old_parts = list(dict.fromkeys(old for part in changed for old in replaced[part]))
    is_one_launch = len(after.parts) == 1
    is_first_graph = after.name in GRAPH_STAGES and before.name not in GRAPH_STAGES
    closes_gaps = is_one_launch or is_first_graph or before.name == "cpu"  # NumPy's gaps go with NumPy

    def expected_us(part: Part) -> float:
        old = replaced[part]
        return max(one.time_us for one in old) if len(old) > 1 else part.time_us

    old_us = sum(part.time_us for part in old_parts) + before.gaps_us * closes_gaps
    new_us = sum(part.time_us for part in changed) + after.gaps_us * closes_gaps
    # Timing alone the one kernel of a network is the measurement itself, and no prediction.
    is_predictable = len(old_parts) > 1 or not is_one_launch
    targets = [_describe(old_parts, before), GAPS if closes_gaps and before.gaps_us else ""]
    return Step(
        before,
        after,
        target=", ".join(filter(None, targets)),
        share=old_us / profiled_us(before),
        expected_speedup=_ratio(old_us, sum(map(expected_us, changed))) if is_predictable else None,
        part_speedup=_ratio(old_us, new_us),
        host_limit=_host_limit(before, after),
    )


def _host_limit(before: Stage, after: Stage) -> float:
    """Where the card waits for the host already, only quicker launches can gain."""
    before_us = before.queueing_us if before.waits_for_the_host else before.time_us
    return _ratio(before_us or 0, after.queueing_us or 0)


def _describe(parts: list[Part], stage: Stage) -> str:
    if len(parts) == len(stage.parts):
        return "every part"
    names = ", ".join(part.name for part in parts)
    return names if len(names) <= LONGEST_TARGET else f"{len(parts)} of {len(stage.parts)} parts"


def _replaced_by(part: Part, before: Stage) -> list[Part]:
    return [old for old in before.parts if set(old.covers) & set(part.covers)]


def _is_new(part: Part, old: list[Part], after: Stage) -> bool:
    is_same = [(one.covers, one.variant) for one in old] == [(part.covers, part.variant)]
    # These two stages change a kernel's configuration or its shape, which a part does not show.
    return not is_same or after.name in ("tuned", "persistent")


def _ratio(old_us: float, new_us: float) -> float:
    return old_us / new_us if new_us else math.inf
