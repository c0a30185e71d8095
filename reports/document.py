"""What a report says, apart from how it looks. Every string is plain text; each format escapes it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from reports.table import Table
from tuner.installation import program

MOST_FINDINGS = 5  # on the first page


class Code(str):
    """Words that are set as code."""


class Strong(str):
    """Words that are set in bold."""


class Paragraph:
    def __init__(self, *spans: str) -> None:
        self.spans = [span for span in spans if span]


class Notice(Paragraph):
    """A paragraph that stands out: a warning, or what to run to fill a gap."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Paragraph]


@dataclass(frozen=True)
class Listing:
    lines: Sequence[str]
    is_diff: bool = False
    heat: Sequence[float] = ()  # from 0 to 1, for each line

    def kind_of(self, line: str) -> str:
        kinds = {"+": "added", "-": "removed", "@": "skipped"} if self.is_diff else {}
        return kinds.get(line[:1], "same")


@dataclass(frozen=True)
class Figure:
    name: str  # of its files
    caption: str
    images: Mapping[str, bytes]  # by suffix, the best first: svg, pdf and png, or the one of a user's picture

    @property
    def file(self) -> str:
        """The file name of its best image."""
        return f"{self.name}.{next(iter(self.images))}"


Block = Paragraph | Heading | Bullets | Listing | Figure | Table


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: Sequence[Section]
    attachments: Sequence[Table] = ()  # written as files, but too long to read
    author: str = ""
    has_contents: bool = True
    diffs: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the lines of each, by file name

    @property
    def figures(self) -> list[Figure]:
        return [block for block in self._blocks() if isinstance(block, Figure)]

    @property
    def tables(self) -> list[Table]:
        return [*self.attachments, *(block for block in self._blocks() if isinstance(block, Table))]

    def caption(self, block: Figure | Table) -> str:
        """Returns it with its number, as in "Figure 3. ..."."""
        names = [other.name for other in self._blocks() if isinstance(other, type(block))]
        text = block.caption if isinstance(block, Figure) else f"{block.title}. {block.legend}".strip()
        return f"{type(block).__name__} {names.index(block.name) + 1}. {text.removeprefix('.')}".strip()

    def _blocks(self) -> Iterator[Block]:
        return (block for section in self.sections for block in section.blocks)


def missing(what: str, *commands: str, more: bool = False) -> Notice:
    """Stands where a section has no data, and names the commands that make it."""
    spans = [span for each in commands if each for span in (", then ", Code(f"{program()} {each}"))]
    return Notice(f"{what} Run ", *spans[1:], ", and so on." if more else ".") if spans else Notice(what)
