"""Compiled files on disk, named by the hash of all that went into them."""

import hashlib
import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from variants import UserError

MOST_BYTES = 2 * 2**30
IN_USE_S = 600  # a file that was asked for so lately stays, since a command may be about to open it


def cache_folder() -> Path:
    return Path(os.environ.get("KERNELLAB_CACHE") or user_cache_path("kernellab")).absolute()


def cached_path(suffix: str, *ingredients: object) -> Path:
    digest = hashlib.sha256(repr(ingredients).encode()).hexdigest()
    return cache_folder() / "compiled" / (digest[:32] + suffix)


def is_intact(target: Path) -> bool:
    """Whether the file is as `building` left it. A crash or a full disk can truncate one."""
    try:
        is_sound = _checksum_path(target).read_bytes() == _checksum(target)
    except OSError:
        return False
    with suppress(OSError):  # a cache may be read-only
        _checksum_path(target).touch()
    return is_sound


def tidy() -> None:
    """Removes the scratch folders of killed runs, and what has been unused for longest, down to the bound."""
    by_hash: dict[str, list[tuple[Path, os.stat_result]]] = defaultdict(list)
    with suppress(OSError):
        for path in (compiled := cache_folder() / "compiled").iterdir():
            with suppress(OSError):  # it is in use, or has just gone
                if not path.is_dir():
                    stat = path.stat()
                    by_hash[path.name.partition(".")[0]].append((path, stat))
                    continue
                with _locked(compiled, exclusively=True), _locked(path, exclusively=True):
                    shutil.rmtree(path)
    last_use = {key: max(stat.st_mtime for _, stat in files) for key, files in by_hash.items()}
    total = sum(stat.st_size for files in by_hash.values() for _, stat in files)
    for key in sorted(last_use, key=last_use.__getitem__):
        if total <= MOST_BYTES or last_use[key] > time.time() - IN_USE_S:
            break
        for path, stat in by_hash[key]:
            with suppress(OSError):
                path.unlink()
            total -= stat.st_size


@contextmanager
def _locked(folder: Path, exclusively: bool = False) -> Iterator[None]:
    """A shared lock waits, and an exclusive one fails if the folder is in use. It ends with its process."""
    import fcntl  # which Windows lacks

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusively else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A full disk is the user's to mend, and must not go on record as a kernel's fault."""
    try:
        (compiled := cache_folder() / "compiled").mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            with _locked(compiled):  # so that `tidy` cannot see the folder before it is locked
                folder = Path(
                    stack.enter_context(tempfile.TemporaryDirectory(dir=compiled, ignore_cleanup_errors=True))
                )
                stack.enter_context(_locked(folder))
            yield folder
    except OSError as error:
        cause = f"Cannot use the cache {cache_folder()}: {error.strerror or error}."
        raise UserError(f"{cause} Make room, or set KERNELLAB_CACHE to another folder.") from None


@contextmanager
def building(target: Path) -> Iterator[Path]:
    """Yields a path to build at. The target then appears whole or not at all, whoever else builds it."""
    with scratch_folder() as folder:
        yield (draft := folder / target.name)
        (checksum := folder / "checksum").write_bytes(_checksum(draft))
        draft.replace(target)
        checksum.replace(_checksum_path(target))


def _checksum_path(path: Path) -> Path:
    return cache_folder() / "compiled" / f"{path.name}.sha256"


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
