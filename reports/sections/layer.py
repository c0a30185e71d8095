"""One layer in full: its ladder, what was estimated for each rung, and how the search went."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reports import tables
from reports.document import Block, Figure, Heading, Paragraph, Section, Strong, missing
from reports.estimates.rungs import Rung, rungs_of
from reports.evidence import LAB_BATCH, LAB_LAYERS, Evidence
from reports.figures.ladder import ladder
from reports.sections import rungs, search
from reports.summaries import layer_row
from reports.table import Table
from reports.wording import duration, listed, options_for, times
from tuner import Standings, Status
from tuner.judge import EMULATOR

SLOWER = 0.99  # a speedup under this is a loss and no tie


def sections(evidence: Evidence) -> Iterator[Section]:
    for index, standings in enumerate(evidence.featured):
        yield Section(name_of(standings, evidence), list(_story(standings, evidence, is_first=index == 0)))
    if evidence.has_layers and not evidence.featured:
        wanted = (
            options_for(evidence.layer) if evidence.layer else f"--layer {LAB_LAYERS[0]} --batch {LAB_BATCH}"
        )
        yield Section("The ladder", [missing("There is no sweep to show in full.", f"sweep {wanted}")])


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for standings in evidence.featured:
        steps = _steps(rungs_of(standings))
        yield Paragraph(Strong(f"{name_of(standings, evidence)}:"), f" {_result(standings)} {steps}".rstrip())
    yield from rungs.findings(evidence)


def other_ladders(evidence: Evidence) -> Iterator[Table]:
    for standings in evidence.standings:
        is_featured = any(standings is featured for featured in evidence.featured)
        if not is_featured and evidence.family_of(standings.problem) != "network":
            yield ladder_table(standings)


def name_of(standings: Standings, evidence: Evidence) -> str:
    precision = standings.problem.precision.name
    card = f" on the {standings.gpu}" * (len(evidence.cards) > 1)
    return f"{standings.problem}" + f" in {precision}" * (precision != "fp32") + card


def ladder_table(standings: Standings) -> Table:
    """The terminal's table, with the caveats that a reader who did not run the sweep needs."""
    table = tables.ladder_table(standings)
    caveats = {r.record.variant: "not swept" for r in standings.rows if r.record.time_us and not r.trials}
    if standings.baseline:
        caveats[standings.baseline.variant] = standings.baseline.message
    rows = [
        {**row, "note": "; ".join(filter(None, [row["note"], caveats.get(row["variant"])]))}
        for row in table.rows
    ]
    return replace(table, rows=rows)


def _story(standings: Standings, evidence: Evidence, is_first: bool) -> Iterator[Block]:
    problem, stem = standings.problem, tables.file_stem(standings)
    yield Paragraph(
        f"The layer is {problem.layer}: {problem.flops / 1e6:,.1f} MFLOP on {problem.bytes_moved / 1e6:,.2f} MB. "
        f"Of {_count_variants(standings)}, {_result(standings)}"
    )
    if standings.winner:
        caption = f"Each variant's best time on {problem}, beside the peer and the floor."
        yield Figure(f"ladder-{stem}", caption, ladder(standings))
    yield ladder_table(standings)
    yield replace(tables.configs_table(standings), name=f"configurations-{stem}")
    for row in standings.rows:
        if row.record.status is not Status.OK:
            yield Paragraph(
                Strong(f"{row.record.variant}:"), f" {row.record.status}. {row.record.message[:400]}"
            )
    if not standings.winner:
        yield missing("Times need a GPU and a kernel that is right.", f"sweep {options_for(problem)}")
        return
    if not standings.peer_beside(standings.winner):
        yield missing(
            "No peer was timed beside the winner. That needs PyTorch.", f"bench {options_for(problem)}"
        )
    yield Heading("Estimated and measured")
    yield from rungs.blocks(standings, explain=is_first)
    yield Heading("The search")
    yield from search.blocks(standings, evidence.freshness, explain=is_first)


def _count_variants(standings: Standings) -> str:
    return f"its {len(standings.rows)} variants" if len(standings.rows) > 1 else "the variants tried"


def _result(standings: Standings) -> str:
    row, winner = layer_row(standings), standings.winner
    if not winner:
        return "none has been timed."
    naive = standings.row("naive")
    rivals = [
        (row["peer"], row["peer_us"]),
        ("naive", naive.time_us if naive and naive is not winner else None),
    ]
    speeds = [f"{times(time_us / row['time_us'])} the speed of {name}" for name, time_us in rivals if time_us]
    claims = [*speeds, *([f"{row['floor_share']:.0%} of the floor"] if row["floor_share"] else [])]
    sentence = f"{row['variant']} is fastest at {duration(row['time_us'])}" + " (stale)" * winner.stale
    sentence += f", which is {listed(claims)}." if claims else "."
    if ties := [other.record.variant for other in standings.rows if standings.ties_with_winner(other)]:
        sentence += f" It ties with {listed(ties)}."
    if untimed := [other.record.variant for other in standings.rows if other.record.gpu == EMULATOR]:
        sentence += f" Only the emulator has judged {listed(untimed)}."
    return sentence


def _steps(every: Sequence[Rung]) -> str:
    measured = [rung for rung in every if rung.measured]
    sentences = []
    if (best := max(measured, key=lambda rung: rung.measured or 0, default=None)) and (
        best.measured or 0
    ) > 1:
        sentences.append(
            f"The largest step is from {best.parent} to {best.name}, {times(best.measured or 0)}."
        )
    losses = [
        f"{rung.name} takes {1 / rung.measured - 1:.0%} longer than {rung.parent}"
        for rung in measured
        if rung.measured and rung.measured < SLOWER
    ]
    return " ".join(sentences + ([f"Not every idea pays: {listed(losses)}."] if losses else []))
