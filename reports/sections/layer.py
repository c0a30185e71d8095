"""One layer in full: its ladder, what was estimated for each rung, and how the search went."""

from collections.abc import Iterator
from dataclasses import replace

from reports import tables
from reports.document import Block, Bullets, Code, Figure, Heading, Paragraph, Section, Strong, missing
from reports.evidence import LAB_LAYERS, Evidence
from reports.figures.ladder import ladder
from reports.sections import rungs, search
from reports.table import Table
from reports.wording import amount, command_for, duration, listed, naming_variants, times, unusual
from tuner import Standings, Status
from tuner.judge import EMULATOR

LONGEST_MESSAGE = 400


def sections(evidence: Evidence) -> Iterator[Section]:
    introduced: set[str] = set()
    for index, standings in enumerate(evidence.featured):
        blocks = [*_ladder(standings, introduced)]
        if standings.winner:
            is_first = index == 0
            blocks += [Heading("Estimated and measured"), *rungs.blocks(standings, evidence, is_first)]
            blocks += [Heading("The search"), *search.blocks(standings, is_first)]
        yield Section(_name(standings, evidence), blocks)
    if evidence.has_layers and not evidence.featured:
        command = command_for("sweep", evidence.layer) if evidence.layer else f"sweep --layer {LAB_LAYERS[0]}"
        yield Section("The ladder", [missing("There is no sweep to show in full.", command)])


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for standings in evidence.featured:
        text = " ".join(["", *_result(standings), *rungs.wins_and_losses(standings)])
        yield Paragraph(Strong(f"{_name(standings, evidence)}."), *naming_variants(text, standings))
    yield from rungs.findings(evidence)


def other_ladders(evidence: Evidence) -> Iterator[Table]:
    for standings in evidence.standings:
        is_featured = any(standings is featured for featured in evidence.featured)
        if not is_featured and evidence.family_of(standings.problem) != "network":
            yield ladder_table(standings, count_trials=False)


def ladder_table(standings: Standings, count_trials: bool = True) -> Table:
    """Returns the terminal's table, with the caveats that a reader who did not run the sweep needs.

    Counting trials renders each again to see that it is fresh, which is too slow to do for every layer.
    """
    caveats = {
        r.record.variant: "not swept" for r in standings.rows if r.record.time_us and not r.every_trial
    }
    if not count_trials:
        standings = replace(standings, rows=[replace(row, every_trial=()) for row in standings.rows])
    table, baseline, legend = tables.ladder_table(standings), standings.baseline, ""
    if baseline and baseline.time_us and baseline.message:
        caveats[baseline.variant] = "scaled"
        legend = f"The {baseline.variant} was {baseline.message}."
    rows = [
        {**row, "note": "; ".join(filter(None, [row["note"], caveats.get(row["variant"])]))}
        for row in table.rows
    ]
    return replace(table, rows=rows, legend=legend)


def _ladder(standings: Standings, introduced: set[str]) -> Iterator[Block]:
    problem, stem, winner = standings.problem, tables.file_stem(standings), standings.winner
    moved = amount(problem.bytes_moved, "B")
    work = f"is {amount(problem.flops, 'FLOP')} on {moved}" if problem.flops else f"moves {moved}"
    result = naming_variants(" ".join(_result(standings)), standings)
    yield Paragraph("The layer is ", Code(problem.layer.rstrip(":")), f", which {work}. ", *result)
    if ideas := list(_new_ideas(standings, introduced)):
        yield Bullets(ideas)
    if winner:
        caption = f"Each variant's best time on {problem}, beside the peer and the floor."
        yield Figure(f"ladder-{stem}", caption, ladder(standings))
    yield ladder_table(standings)
    yield replace(tables.configs_table(standings), name=f"configurations-{stem}")
    for record in (row.record for row in standings.rows if row.record.status is not Status.OK):
        yield Paragraph(Code(record.variant), f": {record.status}. {record.message[:LONGEST_MESSAGE]}")
    if not winner:
        yield missing("Times need a GPU and a kernel that is right.", command_for("sweep", problem))
    elif not standings.peer_beside(winner):
        yield missing(
            "No peer was timed beside the winner; that needs PyTorch.", command_for("bench", problem)
        )


def _new_ideas(standings: Standings, introduced: set[str]) -> Iterator[Paragraph]:
    """Each variant is introduced once, where it first appears."""
    for variant in (row.variant for row in standings.rows if row.variant):
        if variant.idea and (key := f"{variant.op} {variant.name}") not in introduced:
            introduced.add(key)
            yield Paragraph(Code(variant.name), f": {variant.idea}")


def _result(standings: Standings) -> Iterator[str]:
    row, winner, naive = tables.layer_row(standings), standings.winner, standings.row("naive")
    if winner:
        rivals = {row["peer"]: row["peer_us"], "naive": naive and naive is not winner and naive.time_us}
        claims = [f"{times(us / row['time_us'])} the speed of {name}" for name, us in rivals.items() if us]
        claims += [f"{row['floor_share']:.0%} of the floor"] if row["floor_share"] else []
        name = row["variant"] + (" (stale)" if winner.stale else "")
        fastest = f"The fastest variant is {name}, at {duration(row['time_us'])}"
        yield f"{fastest}: {listed(claims)}." if claims else f"{fastest}."
    else:
        yield "No variant has been timed."
    if ties := [other.record.variant for other in standings.rows if standings.ties_with_winner(other)]:
        yield f"It ties with {listed(ties)}."
    if untimed := [other.record.variant for other in standings.rows if other.record.gpu == EMULATOR]:
        yield f"Only the emulator has judged {listed(untimed)}."


def _name(standings: Standings, evidence: Evidence) -> str:
    row = tables.layer_row(standings)
    layout = "".join(f", {word}," for word in unusual(row, "layout"))
    return f"{row['title']}{layout}{evidence.setting(row)}".rstrip(",")
