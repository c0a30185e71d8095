"""A student's submissions. Each student's files are copied apart, so that none can include another's."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tuner import confine
from tuner.compile.cache import cache_folder
from tuner.compile.course import tool_folders
from variants import Operation, UserError
from variants.course import METHOD, defines_course_methods, read_course_file
from variants.errors import option
from variants.headerless import Headerless, read_source
from variants.solution import entry_of, read_solution

SHOWN_FILES = 5


def check_pattern(pattern: str) -> None:
    if Path(pattern).is_absolute() or re.search(r"\.\./|[^/]\*\*|\*\*[^/]", pattern):
        raise UserError(f"{option('pattern')} is matched below the folder, like '*/custom/new-forward.cu'.")


def find_submissions(root: Path, pattern: str = "") -> list[Path]:
    """Finds the files that match or else define the course's methods or `solve`, or are new-forward.cu."""
    matches = (path for path in root.rglob(pattern or "*.[cC][uU]") if path.is_file())
    found = (path for path in matches if pattern or path.name == "new-forward.cu" or _defines_methods(path))
    return sorted({path.resolve() for path in found})


def why_none(root: Path, pattern: str) -> str:
    names = [path.name for path in sorted(root.rglob("*")) if path.is_file() and not path.is_symlink()]
    if not names:
        return "Nothing was handed in."
    wanted = f"matches {pattern}" if pattern else f"defines GPUInterface::{METHOD} or solve"
    listed = [*names[:SHOWN_FILES], "..."] if len(names) > SHOWN_FILES else names
    return f"No file {wanted}. It has {', '.join(listed)}."


def read_submission(path: Path, root: Path, confined: bool, operation: Operation) -> Headerless:
    """An included file is looked for in all of the student's folders, the nearest first."""

    def distance(folder: Path) -> tuple[int, Path]:
        return len({*folder.parents, folder} ^ set(path.parents)), folder

    def is_own(file: Path) -> bool:
        return file.resolve().is_relative_to(root)

    folders = sorted(root.glob("**/"), key=distance)
    name, may_read = str(path.relative_to(root)), is_own if confined else None
    if entry_of(read_source(path, may_read)):
        return read_solution(path, name, operation, may_read, folders)
    return read_course_file(path, name, may_read, folders)


def require_confinement(private: Collection[Path], emulated: bool) -> None:
    if reason := confine.obstacle():
        raise UserError(
            f"Submissions cannot be confined: {reason}. They could then read and change all that you can. "
            f"In a machine that you will throw away, go on with {option('unconfined', True)}."
        )
    for place in (path.resolve() for path in (*private, Path.home(), cache_folder())):
        for readable in (*confine.system_folders(), *tool_folders(emulated)):
            if place.is_relative_to(readable.resolve()):
                raise UserError(
                    f"Submissions may read {readable}, and {place} lies in it. Move it elsewhere."
                )


def _defines_methods(path: Path) -> bool:
    with suppress(UserError):
        return defines_course_methods(path) or bool(entry_of(read_source(path)))
    return True  # it cannot be read, which its row will say
