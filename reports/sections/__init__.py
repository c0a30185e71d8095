"""The report's sections. Each module writes its own, and its findings for the first page."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from reports import headline
from reports.document import (
    MOST_FINDINGS,
    Block,
    Bullets,
    Document,
    Figure,
    Heading,
    Notice,
    Paragraph,
    Section,
    missing,
)
from reports.evidence import Evidence, network_of
from reports.notes import with_notes
from reports.own import story
from reports.own.study import Study
from reports.sections import appendix, layer, method, models, networks, overview, sources, training, transfers
from reports.summaries import headline_table
from reports.wording import command_for, counted, listed

PARTS = (layer, overview, transfers, networks, models, training)
MOST_COMMANDS = 2


def compose(evidence: Evidence, study: Study | None, notes: Sequence[Block]) -> Document:
    """Returns the whole report. `study` covers the user's own kernels, which come first."""
    body = [section for part in PARTS for section in part.sections(evidence)]
    if evidence.is_brief:
        body = [brief for section in body if (brief := _without_notices(section)).blocks]
    main = [block for section in body for block in section.blocks if isinstance(block, Figure)][:1]
    first, further = _ranked_findings(evidence, list(story.findings(study)) if study else [])
    sections = [
        Section("Findings", [*main, *_findings(evidence, first)]),
        *(story.kernel_sections(study) if study else ()),
        *(replace(section, blocks=[b for b in section.blocks if b not in main]) for section in body),
    ]
    if further:
        sections.append(Section("Further findings", [Bullets(further)]))
    sections.append(method.section(evidence))
    if not evidence.is_brief:
        sections += sources.sections(evidence)
    sections += appendix.sections(evidence)
    subjects = [name for name in (evidence.layer and evidence.layer.workload, evidence.net) if name]
    origin = "Recorded" if evidence.is_recorded else "Measured"
    return Document(
        title="kernellab report" + (f": {listed(subjects)}" if subjects else ""),
        subtitle=f"{origin} on the {listed(evidence.cards)}"
        if evidence.cards
        else "Nothing has been timed yet",
        sections=with_notes(sections, notes, story.aliases(study) if study else {}),
        attachments=[
            headline_table(evidence),
            *layer.other_ladders(evidence),
            *networks.parts_tables(evidence),
        ],
        diffs=story.diffs(study) if study else {},
    )


def _without_notices(section: Section) -> Section:
    """Leaves out what only names a command that has not been run, and the headings of such parts."""
    blocks = [block for block in section.blocks if not isinstance(block, Notice)]
    following = [*blocks[1:], Heading("")]
    pairs = zip(blocks, following, strict=False)
    kept = [
        block for block, after in pairs if not (isinstance(block, Heading) and isinstance(after, Heading))
    ]
    return replace(section, blocks=kept)


def _ranked_findings(evidence: Evidence, own: Sequence[Paragraph]) -> tuple[list[Paragraph], list[Paragraph]]:
    """Returns the findings for the first page, where the parts take turns, and the rest."""
    every = [(-1, finding) for finding in own]
    every += [numbered for part in PARTS for numbered in enumerate(part.findings(evidence))]
    chosen = sorted(every, key=itemgetter(0))[:MOST_FINDINGS]
    return [pair[1] for pair in every if pair in chosen], [pair[1] for pair in every if pair not in chosen]


def _findings(evidence: Evidence, findings: Sequence[Paragraph]) -> Iterator[Block]:
    if evidence.is_recorded and evidence.cards:
        trained = any(map(evidence.is_own, evidence.trainings))
        yield Notice(
            "These are the recorded times that ship with kernellab; no kernel was timed on this machine. ",
            "Your training on the CPU stands beside them. " if trained else "",
            "Your own times take their place once you have swept a layer on a GPU.",
        )
    if findings:
        yield Bullets(findings)
        if evidence.is_brief and not any(map(evidence.is_own, evidence.records)):
            yield headline.table(headline.of_all_finals())
    else:
        yield missing("There are no times to draw findings from.", "sweep --layer conv1")
    if commands := list(_commands_for_stale(evidence)):
        count = len(commands)
        what = (
            f"{counted(count, 'result')} {'is' if count == 1 else 'are'} stale: the kernel has changed or "
            "gone since it was judged. A stale time is marked, and wins only where there is no other."
        )
        distinct = list(dict.fromkeys(commands))
        yield missing(what, *distinct[:MOST_COMMANDS], more=len(distinct) > MOST_COMMANDS)


def _commands_for_stale(evidence: Evidence) -> Iterator[str]:
    """Yields for each stale result the command that measures it again."""
    for standings in evidence.standings:
        for variant in (row.variant for row in standings.rows if row.stale):
            path = variant.shown_path if variant and not variant.is_built_in else ""
            named = path and f"--variant {shlex.quote(path)}"
            yield command_for("sweep", standings.problem, named)
    for profile in evidence.profiles:
        yield from (
            f"profile --net {network_of(profile.workload)}" for stage in profile.stages if stage.stale
        )
