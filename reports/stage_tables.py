"""The tables that come of a network's profile."""

from typing import Any

from experiments.stages import Profile
from reports.estimates.amdahl import GAPS, Step, if_finite, profiled_us, steps_of
from reports.table import Column, Table, slug
from reports.tables import card_slug

STAGE_COLUMNS = (
    Column("stage", "Stage"),
    Column("time_us", "Time µs", "number"),
    Column("spread_us", "± µs", "number"),
    Column("host_to_host_us", "With copies µs", "number"),
    Column("target", "The step speeds up"),
    Column("share", "Share before", "share"),
    Column("limit", "Limit", "ratio"),
    Column("estimated", "Estimated", "ratio"),
    Column("measured", "Measured", "ratio"),
    Column("error", "Error", "signed-share"),
    Column("note", "Note"),
    *(Column(key, "") for key in ("gaps_us", "rel_error", "stale")),
)
PART_COLUMNS = (
    *(Column(key, key.capitalize()) for key in ("stage", "part", "variant")),
    Column("time_us", "Time µs", "number"),
    Column("share", "Share", "share"),
)


def file_stem(profile: Profile) -> str:
    return slug(profile.workload, f"b{profile.batch}", profile.precision, card_slug(profile.gpu))


def stages_table(profile: Profile, subject: str) -> Table:
    predictions = {step.after.name: _prediction(step) for step in steps_of(profile)}
    rows = [
        stage.record.to_json()
        | {"stage": stage.name, "host_to_host_us": stage.host_to_host_us, "gaps_us": stage.gaps_us}
        | {"stale": stage.stale, "note": "stale" if stage.stale else ""}
        | predictions.get(stage.name, {})
        for stage in profile.stages
    ]
    legend = "Speedups are over the stage before."
    return Table(f"stages-{file_stem(profile)}", f"The stages of {subject}", STAGE_COLUMNS, rows, legend)


def parts_table(profile: Profile, subject: str) -> Table:
    rows = []
    for stage in profile.stages:
        parts = [(part.name, part.variant, part.time_us) for part in stage.parts]
        for name, variant, time_us in [*parts, (GAPS, "", stage.gaps_us)]:
            names = {"stage": stage.name, "part": name, "variant": variant}
            rows.append({**names, "time_us": time_us, "share": time_us / profiled_us(stage)})
    return Table(f"parts-{file_stem(profile)}", f"Time by part for {subject}", PART_COLUMNS, rows)


def _prediction(step: Step) -> dict[str, Any]:
    values = {key: getattr(step, key) for key in ("target", "share", "estimated", "measured", "error")}
    return values | {"limit": if_finite(step.limit)}
