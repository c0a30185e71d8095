"""Whole networks, stage by stage: profile, estimate, change, measure."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from experiments.networks.backend import CPU
from experiments.networks.catalogue import NETWORKS
from experiments.stages import STAGES, Profile, Stage
from reports import stage_tables
from reports.document import Block, Bullets, Code, Figure, Heading, Paragraph, Section, Strong, missing
from reports.estimates.amdahl import profiled_us, steps_of
from reports.evidence import Evidence, network_of, variants_in
from reports.figures.networks import amdahl_curves, time_by_part
from reports.summaries import network_row, results_table
from reports.table import Column, Table
from reports.wording import duration, listed, naming, times

ACCURACY_COLUMNS = (
    Column("workload", "Network"),
    Column("precision", "Precision"),
    Column("gpu", "Device"),
    Column("variant", "Stage"),
    Column("own", "With"),
    Column("count", "Images", "count"),
    Column("accuracy", "Accuracy %", "precise"),
)
ESTIMATES = (
    "Each estimate is Amdahl's law on the profile of the stage before. A kernel that replaces another is "
    "expected to take what it takes alone, and one that fuses several as long as the slowest of them. A "
    "graph is expected to close the gaps between launches, and the CPU's gaps do not carry over to the card. "
    "Without a graph, a stage takes at least as long as the host needs for its launches. "
    "The limit is the speedup if the part took no time."
)


def sections(evidence: Evidence) -> Iterator[Section]:
    if evidence.has_networks:
        yield Section("Whole networks", list(_blocks(evidence)))


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for profile in evidence.profiles:
        yield Paragraph(Strong(f"{_name(profile, evidence)}."), *naming(_result(profile), STAGES))


def summary(evidence: Evidence) -> Table:
    rows = list(map(network_row, evidence.profiles))
    return results_table("networks", "Each network's fastest stage", rows).without("tflops", "floor_share")


def parts_tables(evidence: Evidence) -> list[Table]:
    return [stage_tables.parts_table(profile, _name(profile, evidence)) for profile in evidence.profiles]


def _accuracy(evidence: Evidence) -> Table:
    rows = [{**run.to_json(), **run.details, "own": variants_in(run)} for run in evidence.inferences]
    for row in rows:
        row["accuracy"] = 100 * row["correct"] / row["count"]
    has_cpu = any(row["gpu"] == CPU for row in rows)
    legend = "On the CPU, NumPy rounds the operands as tensor cores do." if has_cpu else ""
    return Table("accuracy", "Accuracy on the test images", ACCURACY_COLUMNS, rows, legend)


def _blocks(evidence: Evidence) -> Iterator[Block]:
    if evidence.inferences:
        yield _accuracy(evidence)
    if evidence.profiles:
        built = {stage.name for profile in evidence.profiles for stage in profile.stages}
        yield Paragraph("A network is built in stages, and each is profiled:")
        yield Bullets([Paragraph(Code(name), f": {idea}") for name, idea in STAGES.items() if name in built])
        yield Paragraph(ESTIMATES)
        yield summary(evidence)
    profiled = {network_of(profile.workload) for profile in evidence.profiles}
    if absent := [net for net in NETWORKS if net not in profiled and evidence.net in ("", net)]:
        commands = [f"profile --net {net}" for net in absent]
        yield missing(f"There is no profile of {listed(absent, 'or')}.", *commands)
    for profile in evidence.profiles:
        yield from _stages(profile, _name(profile, evidence))


def _stages(profile: Profile, name: str) -> Iterator[Block]:
    stem = stage_tables.file_stem(profile)
    yield Heading(name)
    if observations := " ".join(_observations(profile)):
        yield Paragraph(*naming(observations, STAGES))
    caption = f"Where the time of {name} goes at each stage. Each part is timed alone; the gaps are the rest."
    yield Figure(f"parts-{stem}", caption, time_by_part(profile))
    yield stage_tables.stages_table(profile, name)
    if steps := [step for step in steps_of(profile) if step.share > 0]:
        caption = (
            f"Amdahl's law for each step of {name}. A part that vanishes is drawn at the right edge, "
            "and a step that speeds up all of the time has no limit."
        )
        yield Figure(f"amdahl-{stem}", caption, amdahl_curves(steps))


def _observations(profile: Profile) -> Iterator[str]:
    steps = list(steps_of(profile))
    heaviest = [(*_heaviest_part(stage), stage.name) for stage in profile.stages if len(stage.parts) > 1]
    claims = [
        f"{part} at {listed(f'{stage} ({share:.0%})' for _, share, stage in stages)}"
        for part, stages in groupby(heaviest, key=itemgetter(0))
    ]
    if claims:
        yield f"The largest share of the time goes to {'; then to '.join(claims)}."
    if on_card := [step for step in steps if step.before.name != "cpu" and step.measured > 1]:
        best = max(on_card, key=lambda step: step.measured)
        yield f"The largest step on the card is to {best.after.name}, {times(best.measured)}."
    for step in steps:
        before, after = step.before.name, step.after.name
        if step.measured < 0.99:
            yield f"The stage {after} takes {1 / step.measured - 1:.0%} longer than {before}."
        if step.before.waits_for_the_host and step.after.waits_for_the_host:
            yield f"At both {before} and {after} the card waits for Python's launches, so no kernel can gain."


def _heaviest_part(stage: Stage) -> tuple[str, float]:
    times_us = {part.name: part.time_us for part in stage.parts} | {"the gaps": stage.gaps_us}
    name, time_us = max(times_us.items(), key=itemgetter(1))
    return name, time_us / profiled_us(stage)


def _result(profile: Profile) -> str:
    best, row = profile.best, network_row(profile)
    starts = {s.name: s.time_us for s in profile.stages if s.name in ("naive", "cpu") and s is not best}
    rivals = {row["peer"]: row["peer_us"], **dict(reversed(starts.items()))}
    speeds = [f"{times(us / best.time_us)} the speed of {name}" for name, us in rivals.items() if us]
    stage = f"{best.name} (stale)" if best.stale else best.name
    fastest = f" The fastest stage is {stage}, at {duration(best.time_us)}"
    return f"{fastest}: {listed(speeds[:2])}." if speeds else f"{fastest}."


def _name(profile: Profile, evidence: Evidence) -> str:
    return f"{profile.workload} at batch {profile.batch}{evidence.setting(vars(profile))}"
