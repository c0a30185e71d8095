"""A variant's device code: Jinja expanded, includes written in, and each line traced to its file."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from variants.errors import UserError
from variants.files import as_input
from variants.header import jinja
from variants.space import Value

MAX_FILE_BYTES = 2**20
MAX_LINES = 100_000  # with includes and Jinja expanded
MAX_DEPTH = 200  # of includes, as in C compilers
MAX_TEMPLATES = 32
PACKAGE = Path(__file__).resolve().parents[1]
HEADER = re.compile(r"/\*+\s*kernellab\b(.*?)\*/", re.DOTALL | re.IGNORECASE)
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<([^>]+)>)')
PRAGMA_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")
SUFFIX = re.compile(r"\.cu(\.j2)?$", re.IGNORECASE)
MARK = re.compile("\0([^\0]*):([0-9]+)\0")


class Line(NamedTuple):
    text: str
    file: str
    number: int


def read_text(path: Path) -> str:
    try:
        return re.sub(r"\r\n?", "\n", read_bytes(path).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than 1 MiB, the limit for a variant's files.")
        return as_input(path).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises at a name that is too long


def find_file(name: str, folders: Iterable[Path]) -> Path | None:
    """A name that works on Windows or a Mac works here too: with backslashes, or in another case.

    A variant is also found without the number that orders its folder.
    """
    paths = [folder / name.replace("\\", "/") for folder in folders]
    numbered = (
        path.with_name(f"{n}_{path.name}") for path in paths if SUFFIX.search(name) for n in range(1, 10)
    )
    return next(filter(is_file, chain(paths, numbered, map(_in_any_case, paths))), None)


def _in_any_case(path: Path) -> Path:
    if os.path.lexists(path) or path.parent == path:
        return path
    parent = _in_any_case(path.parent)
    with suppress(OSError, ValueError):
        return next((other for other in parent.iterdir() if other.name.lower() == path.name.lower()), path)
    return path


def without_header(text: str) -> str:
    """Replaces the header with blank lines, which keeps the line numbers."""
    return HEADER.sub(lambda header: "\n" * header[0].count("\n"), text, count=1)


class Body:
    """The code of one variant. Each file is read once, so an edit cannot change a sweep halfway."""

    def __init__(
        self, path: Path, text: str, shared_folders: list[Path], read: Callable[[Path], str] = read_text,
        searched: Sequence[Path] = (),
    ) -> None:  # fmt: skip
        """The folders in `searched` are those of -I, which also serve names in angle brackets."""
        self._path, self._text, self.read = path, text, read
        self.folders, self._searched = [*searched, *shared_folders], searched
        self._find: Callable[[str, Path], tuple[Path, str] | None] = cache(self._find_afresh)
        self._templates = {str(path): text}
        self._places: dict[tuple[str, str], str] = {}

    def lines(self, scope: Mapping[str, Value]) -> list[Line]:
        own = self._expand_jinja(scope) if self._path.suffix == ".j2" else _numbered(self._text, self._path)
        lines = list(islice(self._with_includes(own, {self._path}), MAX_LINES + 1))
        if len(lines) > MAX_LINES:
            raise UserError(f"{self._path} expands to too much code. Leave long loops to #pragma unroll.")
        # At most one blank line in a row, so that the header's length leaves no trace.
        return [line for last, line in pairwise([Line("", "", 0), *lines]) if line.text or last.text]

    def _with_includes(self, lines: list[Line], finished: set[Path], depth: int = 0) -> Iterator[Line]:
        """`finished` holds the files that are being included, and those that ask to be included once."""
        if depth > MAX_DEPTH:
            raise UserError(f"{self._path} has includes nested too deeply: the limit is {MAX_DEPTH}.")
        for line in lines:
            include = INCLUDE.match(line.text)
            name = include and (include[1] or (find_file(include[2], self._searched) and include[2]))
            found = self._find(name, Path(line.file).parent) if name else None
            if not found:
                yield line
            elif found[0] not in finished:
                path, text = found
                every_line = _numbered(text, path)
                code = [inner for inner in every_line if not PRAGMA_ONCE.match(inner.text)]
                finished.add(path)
                yield from self._with_includes(code, finished, depth + 1)
                if len(code) == len(every_line):
                    finished.remove(path)

    def _find_afresh(self, name: str, beside: Path) -> tuple[Path, str] | None:
        path = find_file(name, [beside, *self.folders])
        return (path.resolve(), without_header(self.read(path))) if path else None

    def _run_template(self, scope: Mapping[str, Value]) -> str:
        is_ours = self._path.resolve().is_relative_to(PACKAGE)
        expand = jinja.expand if is_ours else jinja.expand_within_limits
        for _ in range(MAX_TEMPLATES):
            try:
                return expand(tuple(self._templates.items()), tuple(self._places.items()), scope)
            except jinja.NeedsFile as need:
                name, parent = need.args
                if found := self._find(name, Path(parent).parent):
                    self._templates[str(found[0])] = found[1]
                self._places[name, parent] = str(found[0]) if found else name
        raise UserError(f"{self._path}: Jinja may include at most {MAX_TEMPLATES} files.")

    def _expand_jinja(self, scope: Mapping[str, Value]) -> list[Line]:
        lines, file, number = [], str(self._path), 0
        for text in self._run_template(scope).split("\n", MAX_LINES):
            mark = MARK.search(text)
            file, number = (mark[1], int(mark[2])) if mark else (file, number + 1)
            lines.append(Line(MARK.sub("", text).rstrip(), file, number))
        return lines


def _numbered(text: str, path: Path) -> list[Line]:
    file = str(path)
    return [Line(line.rstrip(), file, number) for number, line in enumerate(text.split("\n"), start=1)]
