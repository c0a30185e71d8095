"""From a results folder to the files of a report."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from reports import folder
from reports.document import Block, Document
from reports.evidence import gather
from reports.formats import latex, markdown, templates
from reports.notes import read_notes
from reports.own import story
from reports.own.study import study_of
from reports.sections import compose
from variants import UserError, Variant
from variants.errors import option
from variants.files import protecting_inputs


@dataclass(frozen=True)
class Written:
    files: list[Path]  # report.html first
    is_recorded: bool  # whether the times are those that ship with kernellab
    warnings: Sequence[str] = ()  # about what could not be shown
    commands: Sequence[str] = ()  # that would fill the gaps in a report on the user's kernels


@protecting_inputs()
def write_report(
    out: Path, results: Path, layer: str = "", net: str = "", notes: Path | None = None,
    variants: Sequence[Variant] = (), baseline: Variant | None = None, title: str = "", author: str = "",
    everything: bool = False,
) -> Written:  # fmt: skip
    """Writes the report on `results` into `out`. `layer` and `net` narrow it; `notes` is your own text.

    With `variants` it is about those alone, each beside `baseline`. `everything` adds all that is recorded.
    """
    out, results, notes = Path(out), Path(results), Path(notes) if notes else None
    if baseline and not variants:
        raise UserError(
            f"{option('baseline')} is what your kernels are compared with. "
            f"Name those with {option('variant')}."
        )
    if variants:
        study = study_of(results, variants, baseline, layer, net)
        written = publish(out, partial(story.compose, study), notes, title, author)
        return replace(written, commands=study.gaps())
    evidence = gather(results, layer, net, everything)
    mine = study_of(results, evidence.own_kernels, None, layer, net) if evidence.own_kernels else None
    written = publish(out, partial(compose, evidence, mine), notes, title, author)
    return replace(written, is_recorded=evidence.is_recorded and bool(evidence.cards))


def publish(
    out: Path, outline: Callable[[Sequence[Block]], Document], notes: Path | None, title: str, author: str
) -> Written:
    """Writes every file of the document that `outline` makes, given the user's notes."""
    folder.prepare(out)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        document = outline(read_notes(notes, out))
    document = replace(document, title=title or document.title, author=author)
    said = _warnings(document, [str(each.message) for each in caught if each.category is UserWarning])
    files, set_aside = folder.replace_files(out, dict(_files(document)))
    return Written(files, False, [*said, *(f"Your edited file is now {path}." for path in set_aside)])


def _warnings(document: Document, raised: Sequence[str]) -> Iterator[str]:
    if samples := templates.without_font(document):
        yield (
            f"No font on this machine has all of {', '.join(samples)}, so report.pdf shows boxes for those. "
            "Install one that does, such as Noto, or print report.html."
        )
    unshown = (
        "The figures' font lacks a letter of a name, and shows a box for it. Use Latin, Greek or Cyrillic."
    )
    yield from dict.fromkeys(unshown if "missing from" in message else message for message in raised)


def _files(document: Document) -> Iterator[tuple[str, bytes]]:
    yield "report.html", templates.html(document).encode()
    yield "report.pdf", templates.pdf(document)
    yield "report.md", markdown.render(document).encode()
    for figure in document.figures:
        for suffix, image in figure.images.items():
            yield f"figures/{figure.name}.{suffix}", image
    for table in document.tables:
        yield f"tables/{table.name}.csv", table.to_csv().encode()
        yield f"tables/{table.name}.tex", latex.render(table).encode()
    for name, lines in document.diffs.items():
        yield f"diffs/{name}", "".join(f"{line}\n" for line in lines).encode()
