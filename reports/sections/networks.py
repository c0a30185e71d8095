"""Whole networks, stage by stage: profile, estimate, change, measure."""

import math
from collections.abc import Iterator, Sequence

from experiments.stages import STAGES, Profile
from reports.document import Block, Bullets, Figure, Heading, Paragraph, Section, Strong, missing
from reports.estimates.amdahl import Step, profiled_us, steps_of
from reports.evidence import NETWORKS, Evidence, network_of
from reports.figures.networks import amdahl_curves, time_by_part
from reports.summaries import layer_row, network_row, results_table
from reports.table import Column, Table, slug
from reports.tables import card_slug
from reports.wording import duration, listed, times

LONGEST_TARGET = 40  # letters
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


def sections(evidence: Evidence) -> Iterator[Section]:
    if evidence.has_networks:
        yield Section("Whole networks", list(_story(evidence)))
    if operations := evidence.family("network"):
        title = "The winner for each function that only a network uses"
        table = results_table("network-operations", title, list(map(layer_row, operations)))
        yield Section("The networks' operations", [table.without("tflops", "peer", "spread_us")])


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for profile in evidence.profiles:
        yield Paragraph(Strong(f"{_name(profile, evidence)}:"), f" {_result(profile)}")


def summary(evidence: Evidence) -> Table:
    rows = list(map(network_row, evidence.profiles))
    return results_table("networks", "Each network's fastest stage", rows).without("tflops", "floor_share")


def parts_tables(evidence: Evidence) -> Iterator[Table]:
    for profile in evidence.profiles:
        rows = [
            {
                "stage": stage.name,
                "part": name,
                "variant": variant,
                "time_us": us,
                "share": us / profiled_us(stage),
            }
            for stage in profile.stages
            if stage.time_us
            for name, variant, us in [
                *((p.name, p.variant, p.time_us) for p in stage.parts),
                ("gaps", "", stage.gaps_us),
            ]
        ]
        yield Table(
            f"parts-{_stem(profile)}", f"Time by part for {_name(profile, evidence)}", PART_COLUMNS, rows
        )


def _story(evidence: Evidence) -> Iterator[Block]:
    if evidence.profiles:
        yield summary(evidence)
        built = {stage.name for profile in evidence.profiles for stage in profile.stages}
        yield Paragraph("A network is built in stages, and each is profiled before the next is made:")
        yield Bullets(
            [Paragraph(Strong(f"{name}:"), f" {idea}") for name, idea in STAGES.items() if name in built]
        )
        yield Paragraph(
            "Each estimate is Amdahl's law on the profile of the stage before. A kernel that replaces another is "
            "expected to take what it takes alone; one that fuses several, as long as the slowest of them; and a "
            "stage that changes no kernel is expected to close the gaps between launches. The limit is the "
            "speedup if the part took no time at all."
        )
    for profile in evidence.profiles:
        yield Heading(_name(profile, evidence))
        yield from _stages(profile, _name(profile, evidence))
    profiled = {network_of(profile.workload) for profile in evidence.profiles}
    if absent := [net for net in NETWORKS if net not in profiled and evidence.net in ("", net)]:
        yield missing(
            f"There is no profile of {listed(absent)}.", *(f"profile --net {net}" for net in absent)
        )


def _stages(profile: Profile, name: str) -> Iterator[Block]:
    steps, stem = list(steps_of(profile)), _stem(profile)
    yield Paragraph(" ".join(_heaviest_parts(profile)))
    caption = f"Where the time of {name} goes at each stage. Each part is timed alone; the gaps are the rest."
    yield Figure(f"parts-{stem}", caption, time_by_part(profile))
    yield _stages_table(profile, steps, name)
    if drawn := [step for step in steps if step.share > 0]:
        caption = (
            f"Amdahl's law for each step of {name}. A part that vanishes is drawn at the right edge, "
            "and a step that speeds up all of the time has no limit."
        )
        yield Figure(f"amdahl-{stem}", caption, amdahl_curves(drawn))


def _stages_table(profile: Profile, steps: Sequence[Step], name: str) -> Table:
    rows = []
    for stage in profile.stages:
        row = {
            **stage.record.to_json(),
            "stage": stage.name,
            "stale": stage.stale,
            "note": "stale" * stage.stale,
        }
        row |= {"host_to_host_us": stage.host_to_host_us, "gaps_us": stage.gaps_us}
        if step := next((step for step in steps if step.after is stage), None):
            target = (
                step.target if len(step.target) <= LONGEST_TARGET else f"{step.target.count(',') + 1} parts"
            )
            row |= {
                "target": target,
                "share": step.share,
                "limit": step.limit if math.isfinite(step.limit) else None,
            }
            row |= {"estimated": step.estimated, "measured": step.measured, "error": step.error}
        rows.append(row)
    legend = "Speedups are over the stage before."
    return Table(f"stages-{_stem(profile)}", f"The stages of {name}", STAGE_COLUMNS, rows, legend)


def _heaviest_parts(profile: Profile) -> Iterator[str]:
    claims = []
    for stage in profile.stages:
        if len(stage.parts) > 1 and stage.time_us:
            times_us = {part.name: part.time_us for part in stage.parts} | {"the gaps": stage.gaps_us}
            heaviest = max(times_us, key=times_us.__getitem__)
            claims.append(f"{heaviest} at {stage.name} ({times_us[heaviest] / profiled_us(stage):.0%})")
    if claims:
        yield f"The largest share of the time goes to {listed(claims)}."
    for step in steps_of(profile):
        if step.measured < 1:
            yield f"The stage {step.after.name} takes {1 / step.measured - 1:.0%} longer than {step.before.name}."


def _result(profile: Profile) -> str:
    best, row = profile.best, network_row(profile)
    rivals = [(row["peer"], row["peer_us"])]
    rivals += [
        (f"the stage {s.name}", s.time_us)
        for s in profile.stages
        if s.name in ("naive", "cpu") and s is not best
    ]
    speeds = [
        f"{times(us / best.time_us)} the speed of {name}" for name, us in rivals[:2] if us and best.time_us
    ]
    sentence = f"the stage {best.name} takes {duration(best.time_us)}" + " (stale)" * best.stale
    return sentence + (f", which is {listed(speeds)}." if speeds else ".")


def _name(profile: Profile, evidence: Evidence) -> str:
    precision = f" in {profile.precision}" * (profile.precision != "fp32")
    return f"{profile.workload} at batch {profile.batch}{precision}" + f" on the {profile.gpu}" * (
        len(evidence.cards) > 1
    )


def _stem(profile: Profile) -> str:
    return slug(profile.workload, f"b{profile.batch}", profile.precision, card_slug(profile.gpu))
