"""All layers at a glance: a table for each family, and the figures that they share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from reports import summaries
from reports.document import Block, Code, Figure, Heading, Paragraph, Section, Strong, missing
from reports.evidence import Evidence
from reports.figures import overview as figures
from reports.summaries import Row, layer_row
from reports.table import slug
from reports.tables import card_slug
from reports.wording import counted, listed, options_for, times
from tuner import Standings
from tuner.installation import program
from variants.problem import PRECISIONS, precision_order

FAMILIES = {
    "lab": ("lab-layers", "The lab's layers", "sweep --layer conv1"),
    "alexnet": ("alexnet", "AlexNet's layers", "sweep --layer alexnet.conv1"),
    "other": ("other-shapes", "Other shapes", "sweep --layer conv:C=3,H=224,W=224,M=32,K=3"),
    "tensor-cores": ("tensor-cores", "On tensor cores", "sweep --layer conv2 --precision tf32"),
}
SHAPES = " A shape reads: channels × height × width → maps, filter/stride."
MOST_PANELS = 9
MOST_BARS = 44  # what a page holds


def sections(evidence: Evidence) -> Iterator[Section]:
    if evidence.has_layers and (blocks := list(_story(evidence))):
        yield Section("Against the vendor's library and the floor", blocks)


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for (gpu, precision), every in _by_setting(evidence).items():
        rows, setting = _compared(every), evidence.setting(gpu, precision)
        if len(rows) > 1:
            yield Paragraph(Strong(f"Against the vendor's library{setting}."), f" {_score(rows)}")
        if not PRECISIONS[precision].allows_tensor_cores and (claims := list(_alexnet_claims(rows))):
            yield Paragraph(Strong(f"AlexNet{setting}."), *claims)


def _story(evidence: Evidence) -> Iterator[Block]:
    for (gpu, precision), every in _by_setting(evidence).items():
        if len(rows := _compared(every)) > 1:
            yield Paragraph(f"In {precision} on the {gpu}: {_score(rows)} {_explain_losses(rows)}".rstrip())
        yield from _figures(evidence, gpu, precision, every)
    for family, (name, title, command) in FAMILIES.items():
        if every := evidence.family(family):
            yield Heading(title)
            yield summaries.results_table(name, title, summaries.family_rows(evidence, family))
            for op in dict.fromkeys(s.problem.operation.name for s in every if s.winner):
                of_op = [s for s in every if s.winner and s.problem.operation.name == op]
                subject = f"The time in µs of each {op} variant"
                yield from summaries.variants_tables(f"{name}-{op}-variants", subject, of_op)
        elif not evidence.layer:
            yield Heading(title)
            yield missing("None has been swept.", command)
    if rest := evidence.worth_featuring[len(evidence.featured) :]:
        lead = (
            f"There was no room to show {counted(len(rest), 'more sweep')} in full. For one layer alone, run "
        )
        yield Paragraph(lead, Code(f"{program()} report --layer L"), ".")


def _compared(every: Sequence[Standings]) -> list[Row]:
    return [row for row in map(layer_row, every) if row["ratio"]]


def _by_setting(evidence: Evidence) -> dict[tuple[str, str], list[Standings]]:
    groups = defaultdict(list)
    for standings in evidence.standings:
        if standings.winner and evidence.family_of(standings.problem) != "network":
            groups[standings.gpu, standings.problem.precision.name].append(standings)
    return dict(sorted(groups.items(), key=lambda item: (item[0][0], precision_order(item[0][1]))))


def _figures(evidence: Evidence, gpu: str, precision: str, every: Sequence[Standings]) -> Iterator[Block]:
    stem, place = slug(precision, card_slug(gpu)), f"in {precision} on the {gpu}"
    compared = [standings for standings in every if layer_row(standings)["ratio"]]
    for start in range(0, len(compared), MOST_BARS):
        caption = f"Each winner beside its peer, {place}. A bar to the left of 1× is a loss."
        caption += SHAPES * any(s.problem.workload.startswith("conv:") for s in compared)
        name = slug("peers", stem, start // MOST_BARS or "")
        yield Figure(name, caption, figures.beside_peer(compared[start : start + MOST_BARS]))
    if ceilings := evidence.ceilings.get(gpu):
        caption = (
            f"The winners and the roofline, {place}. A thin line joins one layer's batches. A fast algorithm "
            "is drawn at the speed of an equivalent direct method, which can pass the roof."
        )
        yield Figure(f"roofline-{stem}", caption, figures.roofline(every, ceilings))
    layers = figures.by_layer(every)
    # Two points make a poor curve, so they are drawn only where there is nothing better.
    if curves := [one for one in layers if len(one) > 2] or [one for one in layers if len(one) == 2]:
        caption = f"Time against batch, {place}."
        yield Figure(f"batches-{stem}", caption, figures.against_batch(curves[:MOST_PANELS]))
    elif precision == "fp32" or evidence.layer:
        command = f"sweep {options_for(every[0].problem, batch='N')}"
        yield missing(f"Time against batch, {place}, needs a second batch.", command)


def _score(rows: Sequence[Row]) -> str:
    wins = sum(row["ratio"] > 1 for row in rows)
    best, worst = (extreme(rows, key=lambda row: row["ratio"]) for extreme in (max, min))
    return (
        f"kernellab is faster on {wins} of {len(rows)} problems. The ratios run from {times(worst['ratio'])} "
        f"({_name(worst)}) to {times(best['ratio'])} ({_name(best)})."
    )


def _explain_losses(rows: Sequence[Row]) -> str:
    losses = [row for row in rows if row["ratio"] < 1]
    under = sum(row["peer_us"] < (row["floor_us"] or 0) for row in losses)
    where = "Wherever" if under == len(losses) else f"On {under} of the {len(losses)} that"
    cause = "it does fewer multiplications than the direct method, so no direct kernel can catch it"
    if PRECISIONS[rows[0]["precision"]].allows_tensor_cores:
        cause = "it does fewer multiplications, or has a faster instruction than mma.sync"
    return bool(under) * f"{where} it loses, the peer is under the floor: {cause}."


def _alexnet_claims(rows: Sequence[Row]) -> Iterator[str]:
    if means := [row for row in summaries.alexnet_means(rows) if row.get("ratio")]:
        yield f" As a geometric mean, the five convolutions run at {_ratios(means)}."
    if dense := [row for row in rows if row["workload"] == "alexnet.fc7"]:
        yield f" The dense layer runs at {_ratios(dense)}."


def _ratios(rows: Sequence[Row]) -> str:
    peers = [f" the speed of {rows[0]['peer']}", *[""] * (len(rows) - 1)]
    return listed(
        f"{times(row['ratio'])}{peer} at batch {row['batch']}" + " (stale)" * row["stale"]
        for row, peer in zip(rows, peers, strict=True)
    )


def _name(row: Row) -> str:
    return f"{row['workload']} at batch {row['batch']}{', stale' * row['stale']}"
