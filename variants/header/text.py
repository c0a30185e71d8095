"""A variant's device code: Jinja expanded, includes written in, and each line traced to its file."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from io import StringIO
from itertools import islice, pairwise
from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple

from jinja2 import FunctionLoader, Template, TemplateNotFound, TemplateSyntaxError
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

from variants.errors import UserError
from variants.expression import Sandbox
from variants.files import as_input
from variants.space import Value

MAX_FILE_BYTES = 2**20
MAX_LINES = 100_000  # with includes and Jinja expanded
MAX_EXPANDED = 2**25  # characters, the marks included
MAX_TURNS = 10**6  # of all a template's loops
HEADER = re.compile(r"/\*+\s*kernellab\b(.*?)\*/", re.DOTALL | re.IGNORECASE)
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')
PRAGMA_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")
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
    return next(filter(is_file, (folder / name for folder in folders)), None)


def without_header(text: str) -> str:
    """Blank lines take its place, which keeps the line numbers."""
    return HEADER.sub(lambda header: "\n" * header[0].count("\n"), text, count=1)


class _MarkLines(Extension):
    """Writes its origin into each line of a template, so that it survives loops and conditions."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type != "data":
                yield token
                continue
            parts = enumerate(token.value.split("\n"), start=token.lineno)
            marked = "\n".join(part and f"\0{stream.filename}:{number}\0{part}" for number, part in parts)
            yield Token(token.lineno, token.type, marked)


class Body:
    """The code of one variant. Each file is read once, so an edit cannot change a sweep halfway."""

    def __init__(
        self, path: Path, text: str, shared_folders: list[Path], read: Callable[[Path], str] = read_text
    ) -> None:
        self._path, self._text, self.read = path, text, read
        self._shared_folders = shared_folders
        self._find: Callable[[str, Path], tuple[Path, str] | None] = cache(self._find_afresh)

    def read_by(self, read: Callable[[Path], str]) -> "Body":
        """The same files, with the texts that `read` gives for them."""
        return Body(self._path, without_header(read(self._path)), self._shared_folders, read)

    def lines(self, scope: Mapping[str, Value]) -> list[Line]:
        own = self._expand_jinja(scope) if self._path.suffix == ".j2" else _numbered(self._text, self._path)
        lines = list(islice(self._with_includes(own, {self._path}), MAX_LINES + 1))
        if len(lines) > MAX_LINES:
            raise self._too_long()
        # At most one blank line in a row, so that the header's length leaves no trace.
        return [line for last, line in pairwise([Line("", "", 0), *lines]) if line.text or last.text]

    def _too_long(self) -> UserError:
        return UserError(f"{self._path} expands to too much code. Leave long loops to #pragma unroll.")

    def _with_includes(self, lines: list[Line], finished: set[Path]) -> Iterator[Line]:
        """`finished` holds the files that are being included, and those that ask to be included once."""
        for line in lines:
            include = INCLUDE.match(line.text)
            found = include and self._find(include[1], Path(line.file).parent)
            if not found:
                yield line
            elif found[0] not in finished:
                path, text = found
                every_line = _numbered(text, path)
                code = [inner for inner in every_line if not PRAGMA_ONCE.match(inner.text)]
                finished.add(path)
                yield from self._with_includes(code, finished)
                if len(code) == len(every_line):
                    finished.remove(path)

    def _find_afresh(self, name: str, beside: Path) -> tuple[Path, str] | None:
        path = find_file(name, [beside, *self._shared_folders])
        return (path.resolve(), without_header(self.read(path))) if path else None

    @cached_property
    def _template(self) -> Template:
        def load(name: str) -> tuple[str, str, None] | None:
            if name == str(self._path):
                return self._text, name, None
            found = self._find(name, self._path.parent)
            return found and (found[1], str(found[0]), None)

        def beside(template: str, parent: str) -> str:
            found = self._find(template, Path(parent).parent)
            return str(found[0]) if found else template

        options = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
        sandbox = Sandbox(loader=FunctionLoader(load), extensions=[_MarkLines], **options)
        sandbox.join_path = beside  # type: ignore[method-assign]
        return sandbox.get_template(str(self._path))

    def _run_template(self, scope: Mapping[str, Value]) -> str:
        expanded, turns = StringIO(), 0

        def counted_range(*bounds: int) -> range:
            """Nested loops that print nothing would otherwise never meet a limit."""
            nonlocal turns
            turns += len(values := range(*bounds))
            if turns > MAX_TURNS:
                raise self._too_long()
            return values

        try:
            for piece in self._template.generate({"range": counted_range, **scope}):
                expanded.write(piece)
                if expanded.tell() > MAX_EXPANDED:
                    raise self._too_long()
        except UserError:
            raise
        except TemplateSyntaxError as error:
            raise UserError(f"{error.filename}:{error.lineno}: Jinja: {error.message}") from None
        except Exception as error:  # a template can raise anything
            frames = [frame for frame in extract_tb(error.__traceback__) if frame.filename == str(self._path)]
            place = f"{self._path}:{frames[-1].lineno}" if frames else self._path
            cause = f"cannot find {error}" if isinstance(error, TemplateNotFound) else error
            raise UserError(f"{place}: Jinja: {cause}.") from None
        return expanded.getvalue()

    def _expand_jinja(self, scope: Mapping[str, Value]) -> list[Line]:
        lines, file, number = [], str(self._path), 0
        for text in self._run_template(scope).split("\n"):
            mark = MARK.search(text)
            file, number = (mark[1], int(mark[2])) if mark else (file, number + 1)
            lines.append(Line(MARK.sub("", text).rstrip(), file, number))
        return lines


def _numbered(text: str, path: Path) -> list[Line]:
    file = str(path)
    return [Line(line.rstrip(), file, number) for number, line in enumerate(text.split("\n"), start=1)]
