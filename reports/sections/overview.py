"""All layers at a glance: a table for each family, and the figures that they share."""

from collections.abc import Iterator, Sequence

import pandas as pd

from reports import summaries
from reports.document import Block, Code, Figure, Heading, Paragraph, Section, Strong, missing
from reports.evidence import Evidence
from reports.figures import overview as figures
from reports.frames import SETTING, Row, groups, in_best_layout, pages, rows_of
from reports.table import slug
from reports.tables import setting_slug
from reports.wording import SHORT_NAMES, arithmetic, command_for, counted, listed, times, unusual
from tuner.installation import program
from variants.model.precision import PRECISIONS

FAMILIES = {
    "lab": ("lab-layers", "The lab's layers", "sweep --layer conv1"),
    "alexnet": ("alexnet", "AlexNet's layers", "sweep --layer alexnet.conv1"),
    "other": ("other-shapes", "Other shapes", "sweep --layer SHAPE"),
    "backward": ("backward", "Gradients and transposed convolutions", "sweep --layer conv2.dgrad"),
    "tensor-cores": ("tensor-cores", "Tensor-core precisions", "sweep --layer conv2 --precision tf32"),
}
MOST_PANELS = 9
MOST_BARS = 44  # what a page holds


def sections(evidence: Evidence) -> Iterator[Section]:
    is_shown_in_full = evidence.is_brief and len(evidence.layers) <= len(evidence.featured)
    if evidence.has_layers and not is_shown_in_full and (blocks := list(_blocks(evidence))):
        yield Section("Against the vendor's library and the floor", blocks)


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for first, layers in _by_setting(evidence):
        compared, setting = layers.dropna(subset="ratio"), evidence.setting(first)
        if len(compared) > 1:
            yield Paragraph(Strong(f"Against the vendor's library{setting}."), f" {_score(compared)}")
        if claims := list(_alexnet_claims(compared)):
            yield Paragraph(Strong(f"AlexNet{setting}."), *claims)


def _blocks(evidence: Evidence) -> Iterator[Block]:
    for first, layers in _by_setting(evidence):
        place = f"{arithmetic(first)} on the {first['gpu']}"
        if len(compared := layers.dropna(subset="ratio")) > 1:
            yield Paragraph(f"In {place}: {_score(compared)} {_explain_losses(compared)}".rstrip())
        yield from _figures(evidence, first, layers, f"in {place}")
    for family, (name, title, command) in FAMILIES.items():
        if rows := summaries.family_rows(evidence, family):
            yield Heading(title)
            yield summaries.results_table(name, title, rows)
            for first, layers in groups(evidence.family(family).dropna(subset="time_us"), ["op"]):
                subject = f"The time in µs of each {first['op']} variant"
                yield from summaries.variants_tables(f"{name}-{first['op']}-variants", subject, layers)
        elif not evidence.layer:
            yield Heading(title)
            yield missing("None has been swept.", command)
    if rest := evidence.swept[len(evidence.featured) :]:
        lead = (
            f"There was no room to show {counted(len(rest), 'more sweep')} in full. For one layer alone, run "
        )
        yield Paragraph(lead, Code(f"{program()} report --layer L"), ".")


def _by_setting(evidence: Evidence) -> list[tuple[Row, pd.DataFrame]]:
    timed = evidence.layers.dropna(subset="time_us")
    every = groups(timed[timed["family"] != "network"], SETTING)
    return sorted(every, key=lambda group: (group[0]["gpu"], summaries.setting_order(group[0])))


def _figures(evidence: Evidence, first: Row, layers: pd.DataFrame, place: str) -> Iterator[Block]:
    stem = setting_slug(first)
    for page, part in pages(layers.dropna(subset="ratio").reset_index(), "index", MOST_BARS):
        caption = f"Each winner beside its peer, {place}. A bar to the left of 1× is a loss."
        caption += f" {SHORT_NAMES}" if (part["workload"] == part["shape"]).any() else ""
        yield Figure(slug("peers", stem, page), caption, figures.beside_peer(part))
    ceilings = evidence.ceilings.get(first["gpu"])
    if ceilings and ceilings.arithmetic_us(first["standings"].problem):  # a card may lack tensor cores
        caption = (
            f"The winners and the roofline, {place}. A thin line joins one layer's batches. A fast algorithm "
            "is drawn at the speed of an equivalent direct method, which can be above the roofline."
        )
        yield Figure(f"roofline-{stem}", caption, figures.roofline(in_best_layout(layers), ceilings))
    batches = layers.groupby("label")["batch"].transform("size")
    # Two points make a poor curve, so they are drawn only where there is nothing better.
    if (most := batches.max()) > 1:
        _, curves = next(pages(layers[batches >= min(3, most)], "label", MOST_PANELS))
        yield Figure(f"batches-{stem}", f"Time against batch, {place}.", figures.against_batch(curves))
    elif first["precision"] == "fp32" or evidence.layer:
        command = command_for("sweep", first["standings"].problem, batch="N")
        yield missing(f"Time against batch, {place}, needs a second batch.", command)


def _score(compared: pd.DataFrame) -> str:
    worst, *_, best = rows_of(compared.sort_values("ratio"))
    return (
        f"kernellab is faster on {(compared['ratio'] > 1).sum()} of {len(compared)} problems. The ratios run "
        f"from {times(worst['ratio'])} ({_name(worst)}) to {times(best['ratio'])} ({_name(best)})."
    )


def _explain_losses(compared: pd.DataFrame) -> str:
    losses = compared[compared["ratio"] < 1]
    under = int((losses["peer_us"] < losses["floor_us"]).sum())
    where = "Wherever" if under == len(losses) else f"On {under} of the {len(losses)} that"
    cause = "it does fewer multiplications than the direct method, so no direct kernel can catch it"
    if PRECISIONS[compared["precision"].iloc[0]].allows_tensor_cores:
        cause = "it does fewer multiplications, or has a faster instruction than the floor was measured with"
    return f"{where} it loses, the peer is under the floor: {cause}." if under else ""


def _alexnet_claims(compared: pd.DataFrame) -> Iterator[str]:
    if means := summaries.alexnet_means(compared):
        yield f" As a geometric mean, the five convolutions run at {_ratios(means)}."
    if dense := rows_of(compared[compared["workload"] == "alexnet.fc7"]):
        yield f" The dense layer runs at {_ratios(dense)}."


def _ratios(rows: Sequence[Row]) -> str:
    peers = [f" the speed of {rows[0]['peer']}", *[""] * (len(rows) - 1)]
    return listed(
        f"{times(row['ratio'])}{peer} at batch {row['batch']}" + "".join(f" ({note})" for note in _notes(row))
        for row, peer in zip(rows, peers, strict=True)
    )


def _name(row: Row) -> str:
    return ", ".join([row["title"], *_notes(row)])


def _notes(row: Row) -> list[str]:
    return unusual(row, "layout") + (["stale"] if row["stale"] else [])
