"""A course's `new-forward.cu` as a variant. It has no header, and brings its own host code."""

import codecs
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from variants.definitions import Definitions
from variants.errors import UserError
from variants.expression import Expression
from variants.header.text import HEADER, Body, Line, is_file, read_bytes
from variants.header.variant import Variant
from variants.model.operations import find_operation
from variants.model.problem import Problem
from variants.space import Config, Value

MayRead = Callable[[Path], bool] | None

INTERFACE = Path(__file__).parent / "include" / "course" / "gpu-new-forward.h"
METHOD = "conv_forward_gpu"
SIGNS = re.compile(rf'GPUInterface\s*::\s*{METHOD}|#\s*include\s*"[^"]*{re.escape(INTERFACE.name)}"')
PRECISIONS = ("fp32", "tf32x3", "tf32", "fp16", "bf16")  # from the strictest. Its own is known once compiled


@dataclass(frozen=True, eq=False)
class CourseFile(Variant):
    """A configuration gives some of its `#define`s other values. The empty one is the file as it is."""

    may_read: MayRead = None  # set for a stranger's file, which is also built and run confined
    folders: Sequence[Path] = ()

    has_own_host_code = True

    def offers(self, config: Config) -> bool:
        return config.keys() <= set(self._definitions.names)

    def in_order(self, config: Config) -> Config:
        return config

    def _undeclared(self, problem: Problem) -> str | None:
        reason = super()._undeclared(problem)
        return reason and reason.replace("its `supports`", "the course's interface")

    def parse_config(self, text: str, default: Config) -> Config:
        params = self.with_params([part for part in text.split(",") if part.strip()], "config").params
        return Config({name: values[0] for name, values in params.items()})

    def with_params(self, texts: Sequence[str], given_as: str = "param") -> "CourseFile":
        """From texts like `TILE_WIDTH=8,16,32`."""
        return replace(self, params=self._definitions.parse(texts, given_as), _spaces={})

    def lines(self, config: Mapping[str, Value]) -> list[Line]:
        changes = self.changed_lines(config)
        return [changes.get(line, line) for line in self._lines]

    def changed_lines(self, config: Mapping[str, Value]) -> dict[Line, Line]:
        return self._definitions.changed_lines(config) if config else {}

    @cached_property
    def _lines(self) -> list[Line]:
        """`matmul.h` brings the `matmul.cu` beside it, as the course's build does."""
        lines = self.body.lines({})
        included = dict.fromkeys(Path(line.file) for line in lines if line.file != str(self.path))
        for path in (header.with_suffix(".cu") for header in included):
            if path not in included and is_file(path) and not SIGNS.search(read_source(path, self.may_read)):
                lines += _body(path, self.may_read, self.folders).lines({})
        return lines

    @cached_property
    def _definitions(self) -> Definitions:
        return Definitions(self.name, self._lines)


def defines_course_methods(path: Path) -> bool:
    return bool(SIGNS.search(read_source(path)))


def is_course_file(path: Path) -> bool:
    """A comment that only starts with our name is no header."""
    header = HEADER.search(read_source(path))
    return defines_course_methods(path) and not (header and re.search(r"\[\[launch|\bhost\s*=", header[1]))


def read_course_file(
    path: Path, name: str = "", may_read: MayRead = None, folders: Sequence[Path] = ()
) -> CourseFile:
    """`folders` are searched for the files that it includes."""
    return CourseFile(
        name=name or _name(path),
        path=path,
        is_built_in=False,
        operation=find_operation("conv"),
        idea="A course file",
        is_direct=True,
        saving=None,
        parent=None,
        precisions=PRECISIONS,
        dtypes=["float32"],
        layouts=["nchw"],
        supports=frozenset(),
        params={},
        define=(),
        derived={},
        when=[Expression("PAD == 0  # the course's interface has no padding", str(path))],
        workspaces={},
        prepare=(),
        launches=(),
        coarsening=None,
        loads={},
        body=_body(path, may_read, folders),
        may_read=may_read,
        folders=folders,
    )


def _name(path: Path) -> str:
    """With its folders, since most such files have the same name."""
    start = Path.cwd() if path.is_relative_to(Path.cwd()) else path.parent.parent
    return str(path.relative_to(start).with_suffix(""))


def _body(path: Path, may_read: MayRead, folders: Sequence[Path]) -> Body:
    return Body(
        path,
        read_source(path, may_read),
        [INTERFACE.parent, *folders],
        partial(read_source, may_read=may_read),
    )


def read_source(path: Path, may_read: MayRead = None) -> str:
    """Comments come in many encodings, and a compiler takes them all."""
    if may_read and path != INTERFACE and not may_read(path):
        raise UserError(
            f"{path.name} is not a source file in the submission's own folder, so it is not read."
        )
    raw = read_bytes(path)
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return re.sub(r"\r\n?", "\n", raw.decode(encoding, "replace"))
