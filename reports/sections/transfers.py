"""The whole cost of a layer, from host memory to host memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from experiments.transfers import MANAGED
from reports import tables
from reports.document import Block, Figure, Paragraph, Section, Strong, missing
from reports.evidence import Evidence
from reports.figures.transfers import stacked_bars
from reports.summaries import SETTING_COLUMNS, with_setting
from reports.table import Column, Table, slug
from reports.wording import duration, options_for, times
from tuner import Record

GROUPS = {"lab": "the lab's layers", "alexnet": "AlexNet's", "network": "the networks'", "other": "other"}
MOST_LAYERS = 6  # in one figure


def sections(evidence: Evidence) -> Iterator[Section]:
    if evidence.has_layers:
        yield Section("The whole cost of a layer", list(_story(evidence)))


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for gpu in evidence.cards if evidence.has_layers else ():
        if sentence := _largest_case([record for record in evidence.transfers if record.gpu == gpu]):
            yield Paragraph(
                Strong("Copies" + f" on the {gpu}" * (len(evidence.cards) > 1) + ":"), f" {sentence}"
            )


def table(evidence: Evidence) -> Table:
    plain = tables.transfers_table(evidence.transfers)
    phases = [column for column in plain.columns[2:] if column.key not in ("precision", "gpu")]
    columns = [*plain.columns[:2], *SETTING_COLUMNS, *phases, Column("note", "Note")]
    notes = ["" if evidence.freshness.is_fresh(record) else "stale" for record in evidence.transfers]
    rows = [{**row, "note": note} for row, note in zip(plain.rows, notes, strict=True)]
    return with_setting(replace(plain, title="Host-to-host time in µs", columns=columns, rows=rows))


def _story(evidence: Evidence) -> Iterator[Block]:
    records = evidence.transfers
    options = (
        options_for(evidence.layer or records[0].problem) if evidence.layer or records else "--layer conv1"
    )
    if records:
        yield Paragraph(
            "A kernel's time (the Op Time) is only a part of the way from host memory to host memory (the Layer "
            "Time), which is taken by the host's clock. Pageable and pinned memory take the steps in turn. With "
            "streams, the batch goes in chunks from pinned memory, so that upload, kernel and download overlap."
        )
        yield from _figures(evidence)
        yield table(evidence)
    else:
        yield missing("Allocation and copies have not been timed.", f"profile {options}")
    if not any(record.details["memory"] in MANAGED for record in records):
        yield missing("Managed memory has not been measured.", f"profile {options} --memory managed")


def _figures(evidence: Evidence) -> Iterator[Figure]:
    groups: dict[tuple[str, str, str, str], list[Record]] = defaultdict(list)
    for record in evidence.transfers:
        problem = record.problem
        groups[record.gpu, record.precision, evidence.family_of(problem), problem.operation.name].append(
            record
        )
    for (gpu, precision, family, op), records in groups.items():
        layers = list(dict.fromkeys(record.layer for record in records))
        subject = GROUPS[family] + f" {op} layers" * (family != "lab")
        caption = (
            f"Host-to-host time of {subject}, in {precision} on the {gpu}. Each panel has its own scale."
        )
        for start in range(0, len(layers), MOST_LAYERS):
            shown = [record for record in records if record.layer in layers[start : start + MOST_LAYERS]]
            name = slug("transfers", family, op, precision, tables.card_slug(gpu), start // MOST_LAYERS or "")
            yield Figure(name, caption, stacked_bars(shown))


def _largest_case(records: Sequence[Record]) -> str:
    """The first layer at its largest batch, by the slowest and the fastest kind of memory."""
    of_layer = [r for r in records if (r.layer, r.precision) == (records[0].layer, records[0].precision)]
    case = sorted((r for r in of_layer if r.batch == of_layer[-1].batch), key=lambda r: -(r.time_us or 0))
    slowest = next((record for record in case if record.details.get("kernel_us")), None)
    if not (slowest and slowest.time_us):
        return ""
    sentence = (
        f"with {slowest.details['memory']} memory, {slowest.problem} takes {duration(slowest.time_us)} from host "
        f"to host, and the kernel is {slowest.details['kernel_us'] / slowest.time_us:.1%} of that."
    )
    if (fastest := case[-1]) is not slowest and fastest.time_us:
        way = (
            "overlapped streams"
            if fastest.details["memory"] == "streams"
            else f"{fastest.details['memory']} memory"
        )
        sentence += f" With {way} it takes {duration(fastest.time_us)}, a gain of {times(slowest.time_us / fastest.time_us)}."
    return sentence
