"""Finding a class's submissions, and keeping each from reading what is not its own."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from tuner.compile.cache import cache_folder
from tuner.course import build, confine
from variants import UserError
from variants.course import METHOD, CourseFile, is_course_file, read_course_file
from variants.errors import option
from variants.header.text import is_file

SOURCE_SUFFIXES = ".h", ".hpp", ".cuh", ".cu", ".inc", ".inl"


def find_submissions(folder: Path, pattern: str = "") -> list[Path]:
    """By default every .cu file that defines the course's methods, or has the name of one that does."""
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}.")
    if Path(pattern).is_absolute() or re.search(r"\.\./|[^/]\*\*|\*\*[^/]", pattern):
        raise UserError(f"{option('pattern')} is matched below the folder, like '*/custom/new-forward.cu'.")
    matches = sorted(filter(is_file, folder.rglob(pattern or "*.[cC][uU]")))
    # Archives from a Mac have a ._ file for each real one.
    found = [p for p in matches if not any(part.startswith(".") for part in p.relative_to(folder).parts)]
    if not pattern:
        names = {path.name for path in found if _defines_methods(path)} | {"new-forward.cu"}
        found = [path for path in found if path.name in names]
    if not found:
        what = f"matches {pattern}" if pattern else f"defines GPUInterface::{METHOD}"
        raise UserError(f"No file below {folder} {what}.")
    return found


def without_submission(folder: Path, submissions: Collection[Path], out: Path) -> list[str]:
    """The students' folders in which nothing was found."""
    used = {path.relative_to(folder).parts[0] for path in submissions}
    inner = (path for path in sorted(folder.iterdir()) if path.is_dir() and path != out.resolve())
    return [path.name for path in inner if path.name not in used and not path.name.startswith((".", "__"))]


def read_submission(path: Path, name: str, every: Collection[Path], confined: bool) -> CourseFile:
    return read_course_file(path, name, partial(_is_own, path, every) if confined else None)


def require_confinement(private: Collection[Path], emulated: bool) -> None:
    if reason := confine.obstacle():
        raise UserError(
            f"Submissions cannot be confined: {reason}. They could then read and change all that you can. "
            f"In a machine that you will throw away, go on with {option('unconfined', True)}."
        )
    for place in (path.resolve() for path in (*private, Path.home(), cache_folder())):
        for readable in (*confine.system_folders(), *build.tool_folders(emulated)):
            if place.is_relative_to(readable.resolve()):
                raise UserError(
                    f"Submissions may read {readable}, and {place} lies in it. Move it elsewhere."
                )


def _defines_methods(path: Path) -> bool:
    with suppress(UserError):
        return is_course_file(path)
    return True  # it cannot be read, which its row will say


def _is_own(submission: Path, every: Collection[Path], file: Path) -> bool:
    """Source files beside it, or in a folder below it that holds no submission. A link is its target."""
    if (file := file.resolve()) == submission:
        return True
    if file in every or file.suffix not in SOURCE_SUFFIXES or not file.is_relative_to(submission.parent):
        return False
    step = submission.parent / file.relative_to(submission.parent).parts[0]
    return not any(other.is_relative_to(step) for other in every)
