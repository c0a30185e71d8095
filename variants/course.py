"""A course's `new-forward.cu` as a variant. It has no header, and brings its own host code."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from variants.cards import Architecture
from variants.expression import Expression
from variants.header.text import HEADER, Line, is_file
from variants.headerless import Headerless, MayRead, body_of, read_source
from variants.model.operations import find_operation
from variants.model.problem import Problem
from variants.source import Launch, Source
from variants.space import Config

INTERFACE = Path(__file__).parent / "include" / "course" / "gpu-new-forward.h"
METHOD = "conv_forward_gpu"
SIGNS = re.compile(rf'GPUInterface\s*::\s*{METHOD}|#\s*include\s*"[^"]*{re.escape(INTERFACE.name)}"')
PRECISIONS = ("fp32", "tf32x3", "tf32", "fp16", "bf16")  # from the strictest. Its own is known once compiled


@dataclass(frozen=True, eq=False)
class CourseFile(Headerless):
    def source(self, problem: Problem, config: Config, arch: Architecture) -> Source:
        lines, call = self.lines(config), course_call(problem)
        return Source(problem, arch, lines, {}, (), (call,), course=True, confined=self.is_confined)

    def _undeclared(self, problem: Problem) -> str | None:
        reason = super()._undeclared(problem)
        return reason and reason.replace("its `supports`", "the course's interface")

    @cached_property
    def _lines(self) -> list[Line]:
        """`matmul.h` brings the `matmul.cu` beside it, as the course's build does."""
        lines = self.body.lines({})
        included = dict.fromkeys(Path(line.file) for line in lines if line.file != str(self.path))
        for path in (header.with_suffix(".cu") for header in included):
            if path not in included and is_file(path) and not SIGNS.search(read_source(path, self.may_read)):
                lines += body_of(path, self.may_read, self.body.folders).lines({})
        return lines


def course_call(problem: Problem) -> Launch:
    sizes = (problem.shape[name] for name in ("B", "M", "C", "H", "W", "K", "STRIDE"))
    return Launch(METHOD, ("y", "x", "w", *sizes), (), ())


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
        operation=find_operation("conv"),
        body=body_of(path, may_read, [INTERFACE.parent, *folders]),
        idea="A course file",
        precisions=PRECISIONS,
        when=[Expression("PAD == 0  # the course's interface has no padding", str(path))],
        may_read=may_read,
    )


def _name(path: Path) -> str:
    """The name has its folders, since most such files have the same name."""
    start = Path.cwd() if path.is_relative_to(Path.cwd()) else path.parent.parent
    return str(path.relative_to(start).with_suffix(""))
