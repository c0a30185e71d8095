"""Writing a command's outputs: never over one of its inputs, and whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from variants.errors import UserError

_inputs: list[set[Path]] = []  # of each command that is running


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Spans one command. A later one may replace what this one has read."""
    _inputs.append(set())
    try:
        yield
    finally:
        _inputs.pop()


def as_input(path: Path) -> Path:
    """Every reader of a user's file calls this, so that the running command cannot overwrite the file."""
    for paths in _inputs:
        paths.add(path.absolute())
    return path


def check_output(path: Path) -> None:
    """Makes the folder, and refuses what `write_output` would. For use before long work."""
    with _writing(path):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file to write.")
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
        elif any(read.exists() and path.samefile(read) for read in set[Path]().union(*_inputs)):
            raise UserError(f"{path} is read by this command, so it is not overwritten. Write elsewhere.")
        # Replacing a file would get round its permissions.
        with path.open("ab") if path.is_file() else TemporaryFile(dir=path.parent):
            pass


def write_output(path: Path, content: bytes) -> None:
    """Writes a whole file. After a failure, an older file is as it was."""
    with _writing(path):
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout, which must not be replaced
            path.write_bytes(content)
            return
        check_output(path)
        target = path.resolve()  # a link stays a link
        with TemporaryDirectory(dir=target.parent, prefix=".") as folder:
            with (draft := Path(folder) / "draft").open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Make room, or write elsewhere.") from None
