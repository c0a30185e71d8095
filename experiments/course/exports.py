"""A class as a learning system exports it: who the students are, and which files each has handed in."""

import errno
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import IO

from variants import UserError
from variants.header.text import MAX_FILE_BYTES

Opener = Callable[[], IO[bytes]]
Tree = dict[str, "Tree | Opener"]  # a folder or an archive, by the names in it

CANVAS = re.compile(r"(?P<name>.+?)_(?:LATE_)?(?P<id>\d+)_(?:\d+_)?(?P<file>.+)")
GRADESCOPE_OR_MOODLE = re.compile(r"submission_\d+|.+_assignsubmission_\w*")
HEADERS = ".h", ".hpp", ".cuh", ".inc", ".inl"
PAPERWORK = ".yml", ".yaml", ".csv", ".xlsx", ".json", ".jsonl", ".md", ".txt", ".py", ".sh", ".toml", ""
MOST_BYTES, MOST_FILES, MOST_DEPTH = 2**28, 20_000, 3  # that one student's archives may unpack to
MOST_FOLDERS = 50  # in one path
DAMAGED = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError


@dataclass
class Student:
    name: str  # the path of their folder or first file, below the class's folder
    place: PurePosixPath  # of the folder that holds `files`
    files: Tree = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)  # names that Canvas has changed, with the new ones

    def copy_to(self, root: Path) -> list[str]:
        """Copies the files to their place below `root`, with archives as folders. Returns what went wrong."""
        copier = _Copier(root)
        copier.copy(self.files, root / self.place)
        for alias, name in self.aliases.items():
            if not (link := root / self.place / alias).exists():
                link.symlink_to(name)
        return copier.faults


def find_students(export: Path, out: Path) -> list[Student]:
    """Returns the students in a folder or a zip. The folder `out` is passed over."""
    if export.is_dir():
        tree = _read_folder(export, out.resolve(), None)
    elif not export.is_file():
        raise UserError(f"There is no folder {export}.")
    elif (archive := _as_tree(_opener(export), export.name)) is None:
        raise UserError(f"{export} is neither a folder nor a zip that can be read.")
    else:
        tree = archive
    return sorted(_students(tree, PurePosixPath()), key=lambda student: student.name)


def _students(tree: Tree, place: PurePosixPath) -> Iterator[Student]:
    from_canvas: dict[tuple[str, str], Student] = {}
    renamed = _renamed_by_canvas(tree)
    loose = {name: entry for name, entry in tree.items() if callable(entry) and name not in renamed}
    # Files that lie loose in one folder share its headers, and the .cu file of each.
    stems = {PurePosixPath(name).stem for name in loose if _suffix(name) in HEADERS}
    shared: Tree = {
        name: entry
        for name, entry in loose.items()
        if _suffix(name) in HEADERS or (_suffix(name) == ".cu" and PurePosixPath(name).stem in stems)
    }
    handed_in = [name for name in tree if name not in loose or _suffix(name) not in (*HEADERS, *PAPERWORK)]
    for name in handed_in:
        entry, inner = tree[name], None
        if parts := renamed.get(name):
            student = from_canvas.setdefault((parts["name"], parts["id"]), Student(str(place / name), place))
            student.files[name] = entry
            # Canvas adds -1, -2 and so on to a file that is handed in again.
            student.aliases |= dict.fromkeys(
                [parts["file"], re.sub(r"-\d+(?=\.\w+$)", "", parts["file"])], name
            )
        elif (
            not GRADESCOPE_OR_MOODLE.fullmatch(name)
            and len(place.parts) < 2 * MOST_DEPTH
            and (inner := _as_tree(entry, name))
            and _is_a_class(inner, is_alone=len(handed_in) == 1)
        ):
            yield from _students(inner, place / name)
        elif name not in shared or len(handed_in) == 1:
            yield Student(str(place / name), place, {name: entry, **(shared if name in loose else {})})
    yield from from_canvas.values()


def _renamed_by_canvas(tree: Tree) -> dict[str, re.Match[str]]:
    """Returns the files that Canvas has numbered. A shared prefix, as in lab_3_NAME.cu, is not Canvas's."""
    found = {name: parts for name in tree if callable(tree[name]) and (parts := CANVAS.fullmatch(name))}
    prefixes = {name: name[: parts.start("file")] for name, parts in found.items()}
    uses = Counter(prefix for name, prefix in prefixes.items() if _suffix(name) in (".cu", ".zip"))
    return {name: parts for name, parts in found.items() if uses[prefixes[name]] < 2}


def _is_a_class(tree: Tree, is_alone: bool) -> bool:
    """Returns whether it is an export or, where nothing lies beside it, only wraps the students' folders."""
    canvas_names = {
        found["name"] for name in tree if callable(tree[name]) and (found := CANVAS.fullmatch(name))
    }
    has_plain_code = any(_suffix(name) in (".cu", *HEADERS) and not CANVAS.fullmatch(name) for name in tree)
    if has_plain_code:
        return False
    if any(map(GRADESCOPE_OR_MOODLE.fullmatch, tree)):
        return True
    if not is_alone:
        return len(canvas_names) > 2 and all(map(callable, tree.values()))
    inner = [entry for name, entry in tree.items() if not callable(entry) or _suffix(name) == ".zip"]
    if len(inner) == 1 and (only := _as_tree(inner[0], "only.zip")):
        return bool(canvas_names) or _is_a_class(only, is_alone)
    return bool(canvas_names) or sum(callable(entry) or _has_code(entry) for entry in inner) > 1


def _has_code(tree: Tree) -> bool:
    return any(_suffix(n) in (".cu", ".zip") if callable(e) else _has_code(e) for n, e in tree.items())


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _is_hidden(name: str) -> bool:
    """Returns whether to skip a name. That includes `..`, and what a Mac adds to an archive."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "")


def _read_folder(folder: Path, out: Path, home: Path | None) -> Tree:
    """Links at the top are the instructor's. Below it, only those to a file in `home` are followed."""
    tree: Tree = {}
    for path in sorted(folder.iterdir()):
        if _is_hidden(path.name) or not path.exists() or (target := path.resolve()) == out:
            continue
        if path.is_file() and (not home or target.is_relative_to(home)):
            tree[path.name] = _opener(target)
        elif path.is_dir() and not (home and path.is_symlink()):
            tree[path.name] = _read_folder(path, out, target if _may_be_a_home(path, home) else home)
    return tree


def _opener(path: Path) -> Opener:
    return lambda: path.open("rb")


def _may_be_a_home(folder: Path, home: Path | None) -> bool:
    return not home or bool(GRADESCOPE_OR_MOODLE.fullmatch(folder.name))


def _as_tree(entry: Tree | Opener, name: str) -> Tree | None:
    """Returns None for a file that is no zip, or a damaged one."""
    if not callable(entry):
        return entry
    try:
        return _read_zip(entry()) if _suffix(name) == ".zip" else None
    except DAMAGED:
        return None


def _read_zip(file: IO[bytes]) -> Tree:
    archive, root = zipfile.ZipFile(file), Tree()
    for member in archive.infolist():
        parts = [part for part in re.split(r"[/\\]", member.filename) if part not in ("", ".")]
        # The folder of a hidden file is kept, since it may be all that there is of a student.
        shown = list(takewhile(lambda part: not _is_hidden(part), parts[:MOST_FOLDERS]))
        tree: Tree | Opener = root
        for depth, name in enumerate(shown, start=1):
            is_file = depth == len(parts) and not member.is_dir()
            if not callable(tree):
                tree = tree.setdefault(name, partial(archive.open, member) if is_file else {})
    return root


class _Copier:
    """Counts what archives really unpack to, whatever sizes they claim."""

    def __init__(self, root: Path) -> None:
        self._root, self._bytes, self._files = root, 0, 0
        self.faults: list[str] = []

    def copy(self, tree: Tree, folder: Path, depth: int = 0) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, entry in tree.items():
            self._files += 1
            self._require_room()
            try:
                self._copy_entry(entry, folder / name, depth)
            except DAMAGED as error:
                if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                    raise
                self.faults.append(f"{(folder / name).relative_to(self._root)} cannot be read: {error}.")

    def _copy_entry(self, entry: Tree | Opener, path: Path, depth: int) -> None:
        if not callable(entry):
            self.copy(entry, path, depth)
            return
        is_archive = _suffix(path.name) == ".zip" and depth < MOST_DEPTH
        with entry() as file:
            # No source file may be longer, so one more byte tells enough.
            content = file.read((MOST_BYTES if is_archive else MAX_FILE_BYTES) + 1)
        self._bytes += len(content)
        self._require_room()
        if is_archive:
            self.copy(_read_zip(BytesIO(content)), path, depth + 1)
        else:
            path.write_bytes(content)

    def _require_room(self) -> None:
        if self._bytes > MOST_BYTES or self._files > MOST_FILES:
            limits = f"{MOST_BYTES >> 20} MiB or {MOST_FILES:,} files"
            raise UserError(f"It unpacks to more than {limits}. Hand in only the source files.")
