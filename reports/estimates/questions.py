"""What a network would gain if one of its parts were faster."""

import math
from dataclasses import dataclass
from pathlib import Path

from experiments import recorded as shipped
from experiments.stages import Profile, Stage
from reports.estimates.amdahl import GAPS, if_finite, overall_speedup, profiled_us
from reports.evidence import Evidence, gather
from variants import UserError
from variants.errors import option, suggestion

MAX_SPEEDUP = 10**9


@dataclass(frozen=True)
class WhatIf:
    workload: str
    batch: int
    precision: str
    gpu: str
    stage: str
    part: str
    speedup: float  # of the part
    share: float  # of the stage's time
    overall_speedup: float
    limit: float | None  # if the part took no time; None if it is all there is
    time_us: float
    estimated_us: float
    recorded: bool
    stale: bool


def what_if(
    results: Path, net: str, part: str, speedup: float, stage: str = "", batch: int | None = None
) -> WhatIf:
    """Estimates the gain, by default at the largest batch and the last stage where the part runs alone.

    A layer's name stands for all of its functions, and `gaps` for the time between launches.
    """
    if not 0 < speedup <= MAX_SPEEDUP:
        raise UserError(f"{option('speedup')} must be above 0 and at most {MAX_SPEEDUP:,}, not {speedup:g}.")
    evidence = gather(results, net=net)
    if not evidence.profiles:
        evidence = Evidence(shipped.recorded_on(), is_recorded=True, net=evidence.net)
    profile, part = _choose_profile(evidence, batch), part.strip().lower()
    chosen = _choose_stage(profile, stage.strip().lower(), part)
    share = _times_by_name(chosen)[part] / profiled_us(chosen)
    return WhatIf(
        workload=profile.workload,
        batch=profile.batch,
        precision=profile.precision,
        gpu=profile.gpu,
        stage=chosen.name,
        part=part,
        speedup=speedup,
        share=share,
        overall_speedup=overall_speedup(share, speedup),
        limit=if_finite(overall_speedup(share, math.inf)),
        time_us=chosen.time_us,
        estimated_us=chosen.time_us * (1 - share + share / speedup),
        recorded=evidence.is_recorded,
        stale=chosen.stale,
    )


def _choose_profile(evidence: Evidence, batch: int | None) -> Profile:
    found = [profile for profile in evidence.profiles if batch in (None, profile.batch)]
    if not found:
        command = f"profile --net {evidence.net}" + (f" --batch {batch}" if batch is not None else "")
        batches = ", ".join(map(str, sorted({profile.batch for profile in evidence.profiles})))
        where = f" at batch {batch}, only at {batches}" if batches else ""
        raise UserError(f"There is no profile of {evidence.net}{where}. Run `{command}`.")
    return max(found, key=lambda p: (p.precision == "fp32", p.batch, p.stages[0].record.created))


def _choose_stage(profile: Profile, name: str, part: str) -> Stage:
    stages = [stage for stage in profile.stages if name in ("", stage.name)]
    if not stages:
        hint = suggestion(name, [stage.name for stage in profile.stages])
        raise UserError(f"{profile.workload} has no stage {name!r}. {hint}")
    if having := [stage for stage in stages if part in _times_by_name(stage)]:
        return next((stage for stage in reversed(having) if _times_by_name(stage)[part]), having[-1])
    parts = dict.fromkeys(known for stage in stages for known in _times_by_name(stage))
    place = f" at the stage {name}" if name else ""
    raise UserError(f"{profile.workload} has no part {part!r}{place}. {suggestion(part, parts)}")


def _times_by_name(stage: Stage) -> dict[str, float]:
    """Returns the times of each part, each layer that is not fused with another, and the gaps."""
    times = {part.name.lower(): part.time_us for part in stage.parts}
    layers_of = {part: {name.partition(".")[0].lower() for name in part.covers} for part in stage.parts}
    for layer in sorted(set[str]().union(*layers_of.values())):
        parts = [part for part, layers in layers_of.items() if layer in layers]
        if all(layers_of[part] == {layer} for part in parts):
            times[layer] = sum(part.time_us for part in parts)
    return times | {GAPS: stage.gaps_us}
