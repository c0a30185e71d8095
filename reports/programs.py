"""The report on versions of a whole program: profile, estimate, change, measure."""

import difflib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from experiments.programs import outputs
from experiments.programs.profiling import failure
from reports import why
from reports.document import Block, Bullets, Code, Document, Figure, Heading, Notice, Paragraph, Section
from reports.estimates.amdahl import if_finite, overall_speedup
from reports.figures import programs as figures
from reports.notes import with_notes
from reports.own import code
from reports.table import Column, Table, slug
from reports.wording import duration, listed, times
from tuner import Record, Status

CHANGED = 0.1  # a part whose time moves by a smaller share was not what a version set out to improve
NO_FILE = "/dev/null"
PARTS = (
    Column("name", "Part"),
    Column("calls", "Calls", "count"),
    Column("time_us", "Time µs", "number"),
    Column("share", "Share", "share"),
    Column("device_share", "Share without host", "share"),
    Column("occupancy", "Occupancy", "share"),
    Column("limit", "Limited by"),
    Column("kind", ""),
    Column("bytes", ""),
)
GAINS = (
    Column("name", "Part"),
    Column("time_us", "Time µs", "number"),
    Column("floor_us", "Floor µs", "number"),
    Column("share", "Share", "share"),
    Column("gain", "The whole would gain", "ratio"),
    Column("device_gain", "Without the host", "ratio"),
)
FLOORS = (
    "A floor is the least time that a part could take. A kernel's floor is the time of its arithmetic, or of "
    "moving each of its bytes once, whichever is longer. The floor of the copies is the time of one copy of "
    "all their bytes from pinned memory. Allocation and the host's work have a floor of zero."
)
PREDICTED = (
    "A kernel's time is predicted from the instructions that a few of its blocks execute on the emulator. "
    "The times of copies and allocations come from kernellab's recorded runs. The host's time is the CPU "
    "time of its code on this machine, outside CUDA's calls, so it leaves out sleeping and waiting for "
    "files. If threads make the elapsed time shorter, that counts instead. No parts are assumed to overlap."
)
MEASURED = (
    "Kernels, copies and allocations were timed by CUPTI, in one run of the unchanged program. The host has "
    "the rest of the run's time. Limits and lines come from the emulator's counts."
)


@dataclass(frozen=True)
class Version:
    name: str
    record: Record
    files: Mapping[str, str]  # the text of each source file, by its path in the program
    folder: Path  # that holds those files, from the folder that all versions share

    @property
    def failure(self) -> str:
        return failure(self.record)

    @property
    def by_kind(self) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for part in self.record.details["parts"]:
            totals[part["kind"]] += part["time_us"]
        return totals

    @property
    def total_us(self) -> float:
        return sum(self.by_kind.values())

    @property
    def device_us(self) -> float:
        return self.total_us - self.by_kind["host"]


def origin(record: Record) -> str:
    if all(part["kind"] == "host" for part in record.details["parts"]):
        return "measured here as CPU time" if record.details["predicted"] else "measured on this CPU"
    if record.details["predicted"]:
        return f"predicted for the {record.gpu}, with the host's CPU time measured here"
    return f"measured on the {record.gpu}"


def parts_table(record: Record, name: str = "") -> Table:
    parts = record.details["parts"]
    total_us = sum(part["time_us"] for part in parts) or 1
    device_us = sum(part["time_us"] for part in parts if part["kind"] != "host") or 1
    rows = [part | {"share": part["time_us"] / total_us, "calls": part["calls"] or None} for part in parts]
    for row in rows:
        if row["kind"] != "host":
            row["device_share"] = row["time_us"] / device_us
    return Table(name, f"{record.workload}, {origin(record)}", PARTS, rows)


def gains_table(record: Record, name: str = "", speedup: float | None = None) -> Table:
    """Applies Amdahl's law to each part, as if it reached its floor or got `speedup` times as fast."""
    rows = []
    for part in parts_table(record).rows:
        time_us, floor_us = part["time_us"], part["floor_us"]
        if not time_us:
            continue
        row = {**part, "floor_us": None if speedup else floor_us or None}
        if speedup or floor_us or part["kind"] != "kernel":  # a kernel's floor may be unknown
            factor = speedup or (time_us / floor_us if floor_us else math.inf)
            row["gain"] = if_finite(overall_speedup(part["share"], factor))
            if part["kind"] != "host":
                row["device_gain"] = if_finite(overall_speedup(part["device_share"], factor))
        rows.append(row)
    condition = f"were {speedup:g}× as fast" if speedup else "reached its floor"
    title = f"The gain if one part of {record.workload} {condition}. Times are {origin(record)}"
    return Table(name, title, GAINS, rows)


def compose(versions: Sequence[Version], notes: Sequence[Block]) -> Document:
    pairs = list(zip([None, *versions], versions, strict=False))
    caption = "The bars show what each version spends its time on."
    totals = {f"{each.name}{each.failure and ' (failed)'}": each.by_kind for each in versions}
    bars = Figure("versions", caption, figures.stacked_bars(totals))
    kinds = {each.record.details["predicted"] for each in versions if each.device_us}
    method = [PREDICTED if is_predicted else MEASURED for is_predicted in sorted(kinds)]
    gains = [_gain(versions[:index], after) for index, after in enumerate(versions)]
    sections = [
        Section("Findings", [*_faults(versions), bars, Bullets(list(map(_finding, versions, gains)))]),
        *(
            Section(after.name, list(_blocks(before, after, gains[index], index + 1)))
            for index, (before, after) in enumerate(pairs)
        ),
        Section("Method", [Paragraph(text) for text in (*method, FLOORS)]),
    ]
    return Document(
        title="Program report",
        subtitle=_subtitle(versions),
        sections=with_notes(sections, notes),
        has_contents=len(versions) > 2,
        diffs={
            f"{slug(number, after.name)}.diff": _diff(before, after)
            for number, (before, after) in enumerate(pairs, start=1)
            if before
        },
    )


def _subtitle(versions: Sequence[Version]) -> str:
    """A version without CUDA is all host time, which the origin of the others already covers."""
    names: dict[str, list[str]] = defaultdict(list)
    for version in [each for each in versions if each.device_us] or versions:
        names[origin(version.record)].append(version.name)
    if len(names) == 1:
        return f"Times are {next(iter(names))}"
    return ". ".join(f"The times of {listed(each)} are {source}" for source, each in names.items())


def _faults(versions: Sequence[Version]) -> Iterator[Notice]:
    for version in versions:
        for fault in version.record.details["faults"][:3]:
            yield Notice(Code(version.name), f" has a fault, so its times may mislead. {fault}")


def _finding(after: Version, gain: str) -> Paragraph:
    if after.failure:
        return Paragraph(f"{after.failure} It gets no speedup.")
    verb = "is predicted to take" if after.device_us and after.record.details["predicted"] else "takes"
    text = f" {verb} {duration(after.total_us)}"
    if after.device_us:
        text += f", of which {duration(after.by_kind['kernel'])} is spent in kernels"
    return Paragraph(Code(after.name), f"{text}. {gain}".rstrip())


def _gain(earlier: Sequence[Version], after: Version) -> str:
    """States the speedup over the last version that worked. An output unlike the first one casts doubt."""
    if after.failure or not (working := [each for each in earlier if not each.failure]):
        return ""
    first, before = working[0], working[-1]
    text = f"It is {times(before.total_us / after.total_us)} as fast as {before.name}"
    if before.device_us and after.device_us:
        text += f", or {times(before.device_us / after.device_us)} if the host's time is left out"
    both = after.record.details, first.record.details
    if any(details["sampled"] for details in both):
        return f"{text}. Its output was not compared with that of {first.name}, since a run was sampled."
    got, expected = (outputs.without_timer_lines(details["output"]) for details in both)
    if difference := outputs.difference(got, expected):
        doubt = f"But its output differs from that of {first.name}, so it may not do the same work."
        return f"{text}. {doubt} {difference}"
    return f"{text}."


def _blocks(before: Version | None, version: Version, gain: str, number: int) -> Iterator[Block]:
    record, stem = version.record, slug(number, version.name)
    details = record.details
    if before:
        yield Heading("The change")
        lines = _diff(before, version)
        # The listing names each file by its new name alone, which a removed one lacks.
        lines = [
            f"+++ {above[4:]}, which is removed" if line == f"+++ {NO_FILE}" else line
            for above, line in pairwise(["", *lines])
        ]
        yield from code.diff_blocks(lines, before.name, f"{stem}.diff")
        if gain:
            yield Paragraph(
                " ".join([gain, *(() if before.failure else _beside_the_estimate(before, version))])
            )
    yield Heading("Profile")
    if version.failure:
        yield Notice(f"{version.failure} These times cover only what it did until then.")
    title = f"Where {version.name} spends its time. Times are {origin(record)}"
    yield replace(parts_table(record, f"profile-{stem}"), title=title)
    if details["timeline"]:
        caption = f"The run of {version.name} over time. A row is at full height while it is fully busy."
        yield Figure(f"timeline-{stem}", caption, figures.timeline(**details["timeline"]))
    kernels = [part for part in details["parts"] if part.get("prediction")]
    advice = [
        *details["advice"],
        *(kernels[0]["prediction"]["advice"][:3] if kernels else ()),
        *details["notes"][:5],
    ]
    if advice:
        yield Bullets([Paragraph(text) for text in advice])
    for kernel in kernels[:1]:
        summaries = {
            each.name: part["prediction"]
            for each in filter(None, [before, version])
            for part in each.record.details["parts"]
            if part["name"] == kernel["name"] and part.get("prediction")
        }
        yield from why.blocks(stem, summaries, kernel["name"])
    if version.device_us and (not version.failure or record.status is Status.TIMEOUT):
        yield from (Heading("What could be gained"), gains_table(record, f"estimates-{stem}"))


def _beside_the_estimate(before: Version, after: Version) -> Iterator[str]:
    """Sets the gain beside what the earlier profile promised for the parts that have got faster."""
    now = {part["name"]: part["time_us"] for part in after.record.details["parts"]}
    earlier = [part for part in before.record.details["parts"] if part["kind"] != "host"]
    improved = [part for part in earlier if now.get(part["name"], 0) < (1 - CHANGED) * part["time_us"]]
    saved_us = sum(part["time_us"] - part["floor_us"] for part in improved)
    if improved and after.device_us and saved_us < before.device_us:
        whole, device = (times(us / (us - saved_us)) for us in (before.total_us, before.device_us))
        yield (
            f"Time was saved in {listed(part['name'] for part in improved)}. By Amdahl's law, reaching "
            f"the floor there would make {before.name} {whole} as fast, or {device} if the host's time is "
            "left out."
        )


def _diff(before: Version, after: Version) -> list[str]:
    """Returns a unified diff. A file that replaces another is compared with it, whatever their names."""
    old = {name: text for name, text in before.files.items() if after.files.get(name) != text}
    new = {name: text for name, text in after.files.items() if before.files.get(name) != text}
    pairs = [(name, name) for name in sorted(old.keys() | new.keys())]
    lines: list[str] = []
    for was, now in zip(old, new, strict=True) if len(old) == len(new) == 1 else pairs:
        a, b = (code.tidied(text.splitlines()) for text in (old.get(was, ""), new.get(now, "")))
        source = str(before.folder / was) if was in old else NO_FILE
        target = str(after.folder / now) if now in new else NO_FILE
        lines += difflib.unified_diff(a, b, source, target, n=code.CONTEXT, lineterm="")
    return lines
