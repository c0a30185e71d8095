"""The whole cost of a layer, from host memory to host memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from experiments.transfers import MANAGED
from reports import tables
from reports.document import Block, Figure, Paragraph, Section, Strong, missing
from reports.evidence import Evidence
from reports.figures.transfers import stacked_bars
from reports.summaries import SETTING_COLUMNS, with_setting
from reports.table import Column, Table, slug
from reports.wording import duration, options_for, times
from tuner import Record

OWNERS = {"lab": "the lab's", "alexnet": "AlexNet's", "network": "the networks'", "other": "other"}
MOST_LAYERS = 6  # in one figure
SHORT_TABLE = 15  # rows; a longer one goes to the appendix
INTRODUCTION = (
    "A kernel's time, the Op Time, is only a part of the way from host memory to host memory: the Layer "
    "Time, which is taken by the host's clock. Pageable and pinned memory take the steps in turn. With "
    "streams, the batch goes in chunks from pinned memory, so that upload, kernel and download overlap."
)


def sections(evidence: Evidence) -> Iterator[Section]:
    if evidence.has_layers:
        yield Section("The whole cost of a layer", list(_story(evidence)))


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for gpu in evidence.cards if evidence.has_layers else ():
        if records := [record for record in evidence.transfers if record.gpu == gpu]:
            # One case stands for all: the first layer, at its largest batch.
            largest = [
                r for r in records if (r.layer, r.precision) == (records[0].layer, records[0].precision)
            ][-1]
            case = [record for record in records if record.is_about(largest.problem)]
            stale = " (stale)" * (not all(map(evidence.freshness.is_fresh, case)))
            title = f"Copies{evidence.setting(gpu, largest.precision)}{stale}."
            yield Paragraph(Strong(title), *_slowest_and_fastest(case))


def table(evidence: Evidence) -> Table:
    plain = tables.transfers_table(evidence.transfers)
    phases = [column for column in plain.columns[2:] if column.key not in ("precision", "gpu")]
    columns = [*plain.columns[:2], *SETTING_COLUMNS, *phases, Column("note", "Note")]
    notes = ["" if evidence.freshness.is_fresh(record) else "stale" for record in evidence.transfers]
    rows = [{**row, "note": note} for row, note in zip(plain.rows, notes, strict=True)]
    return with_setting(Table(plain.name, "From host to host", columns, rows, "Times are in µs."))


def _story(evidence: Evidence) -> Iterator[Block]:
    records = evidence.transfers
    example = evidence.layer or (records[0].problem if records else None)
    command = f"profile {options_for(example) if example else '--layer conv1'}"
    if records:
        yield Paragraph(INTRODUCTION)
    else:
        yield missing("Allocation and copies have not been timed.", command)
    if not any(record.details["memory"] in MANAGED for record in records):
        yield missing("Managed memory has not been measured.", f"{command} --memory managed")
    if records:
        yield from _figures(evidence)
    if 0 < len(records) <= SHORT_TABLE:
        yield table(evidence)


def _figures(evidence: Evidence) -> Iterator[Figure]:
    groups: dict[tuple[str, str, str, str], list[Record]] = defaultdict(list)
    for record in evidence.transfers:
        family, op = evidence.family_of(record.problem), record.problem.operation.name
        groups[record.gpu, record.precision, family, op].append(record)
    for (gpu, precision, family, op), records in groups.items():
        layers = list(dict.fromkeys(record.layer for record in records))
        subject = f"{OWNERS[family]} {op} layers, in {precision} on the {gpu}"
        for start in range(0, len(layers), MOST_LAYERS):
            shown = [record for record in records if record.layer in layers[start : start + MOST_LAYERS]]
            name = slug("transfers", family, op, precision, tables.card_slug(gpu), start // MOST_LAYERS or "")
            caption = f"Host-to-host time of {subject}."
            caption += " Each panel has its own scale." * (len({record.batch for record in shown}) > 1)
            caption += " The table shows which are stale." * (
                not all(map(evidence.freshness.is_fresh, shown))
            )
            yield Figure(name, caption, stacked_bars(shown))


def _slowest_and_fastest(case: Sequence[Record]) -> Iterator[str]:
    times_us = {record.details["memory"]: record.time_us or 0 for record in case}
    slowest, fastest = max(times_us, key=times_us.__getitem__), min(times_us, key=times_us.__getitem__)
    yield f" With {_way(slowest)}, {case[0].problem} takes {duration(times_us[slowest])} from host to host"
    kernel_us = next(r.details.get("kernel_us") for r in case if r.details["memory"] == slowest)
    yield f", and the kernel is {kernel_us / times_us[slowest]:.1%} of that." if kernel_us else "."
    if fastest != slowest:
        gain = times(times_us[slowest] / times_us[fastest])
        yield f" With {_way(fastest)} it takes {duration(times_us[fastest])}, a gain of {gain}."


def _way(memory: str) -> str:
    return "overlapped streams" if memory == "streams" else f"{memory} memory"
