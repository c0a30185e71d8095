"""From a results folder to the files of a report."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from reports import folder
from reports.document import Document
from reports.evidence import gather
from reports.formats import latex, markdown, templates
from reports.notes import read_notes
from reports.sections import compose
from variants.files import protecting_inputs


@dataclass(frozen=True)
class Written:
    files: list[Path]  # report.html first
    is_recorded: bool  # whether the times are those that ship with kernellab


@protecting_inputs()
def write(out: Path, results: Path, layer: str, net: str, notes: Path | None) -> Written:
    evidence = gather(results, layer, net)
    folder.prepare(out)
    document = compose(evidence, read_notes(notes, out))
    return Written(folder.replace_files(out, dict(_files(document))), evidence.is_recorded)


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
