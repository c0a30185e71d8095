"""The whole cost of a layer, from host memory to host memory."""

from collections.abc import Iterator

import pandas as pd

from experiments.transfers import MANAGED
from reports.document import Block, Figure, Paragraph, Section, Strong, missing
from reports.evidence import Evidence
from reports.figures.transfers import stacked_bars
from reports.frames import SETTING, groups, pages, rows_of
from reports.summaries import SUBJECT_COLUMNS, with_setting
from reports.table import Column, Table, slug
from reports.tables import PHASE_COLUMNS, setting_slug
from reports.wording import arithmetic, command_for, duration, times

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
        yield Section("The whole cost of a layer", list(_blocks(evidence)))


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for _, of_card in groups(evidence.transfers, ["gpu"]) if evidence.has_layers else ():
        # One case stands for all: the first layer, at its largest batch.
        first, layer = next(groups(of_card, ["layer", "precision"]))
        case = layer[layer["batch"] == layer["batch"].max()]
        stale = " (stale)" if any(case["stale"]) else ""
        yield Paragraph(Strong(f"Copies{evidence.setting(first)}{stale}."), *_slowest_and_fastest(case))


def table(evidence: Evidence) -> Table:
    columns = [*SUBJECT_COLUMNS, *PHASE_COLUMNS, Column("variant", ""), Column("note", "Note")]
    rows = [{**row, "note": "stale" if row["stale"] else ""} for row in rows_of(evidence.transfers)]
    return with_setting(Table("transfers", "From host to host", columns, rows, "Times are in µs."))


def _blocks(evidence: Evidence) -> Iterator[Block]:
    transfers = evidence.transfers
    example = evidence.layer or next((record.problem for record in transfers["record"]), None)
    command = command_for("profile", example) if example else "profile --layer conv1"
    if transfers.empty:
        yield missing("Allocation and copies have not been timed.", command)
    else:
        yield Paragraph(INTRODUCTION)
    if not transfers["memory"].isin(MANAGED).any():
        yield missing("Managed memory has not been measured.", f"{command} --memory managed")
    for first, group in groups(transfers, [*SETTING, "family", "op"]):
        family, op = first["family"], first["op"]
        subject = f"{OWNERS.get(family, 'the')} {op} layers, in {arithmetic(first)} on the {first['gpu']}"
        for page, shown in pages(group, "layer", MOST_LAYERS):
            caption = f"Host-to-host time of {subject}."
            caption += " Each panel has its own scale." if shown["batch"].nunique() > 1 else ""
            caption += " The table shows which are stale." if any(shown["stale"]) else ""
            name = slug("transfers", family, op, setting_slug(first), page)
            yield Figure(name, caption, stacked_bars(shown))
    if 0 < len(transfers) <= SHORT_TABLE:
        yield table(evidence)


def _slowest_and_fastest(case: pd.DataFrame) -> Iterator[str]:
    rows = rows_of(case.sort_values("time_us"))
    fastest, slowest = rows[0], rows[-1]
    problem, slowest_us = slowest["record"].problem, slowest["time_us"]
    yield f" With {_way(slowest['memory'])}, {problem} takes {duration(slowest_us)} from host to host"
    kernel_us = slowest.get("kernel_us")
    yield f", and the kernel is {kernel_us / slowest_us:.1%} of that." if kernel_us else "."
    if fastest is not slowest:
        gain = times(slowest_us / fastest["time_us"])
        yield f" With {_way(fastest['memory'])} it takes {duration(fastest['time_us'])}, a gain of {gain}."


def _way(memory: str) -> str:
    return "overlapped streams" if memory == "streams" else f"{memory} memory"
