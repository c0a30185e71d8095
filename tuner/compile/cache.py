"""Compiled files on disk, named by the hash of all that went into them."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from variants import UserError


def cache_folder() -> Path:
    return Path(os.environ.get("KERNELLAB_CACHE") or user_cache_path("kernellab")).absolute()


def cached_path(suffix: str, *ingredients: object) -> Path:
    digest = hashlib.sha256(repr(ingredients).encode()).hexdigest()
    return cache_folder() / "compiled" / (digest[:32] + suffix)


def is_intact(target: Path) -> bool:
    """Whether the file is as `building` left it. A crash or a full disk can truncate one."""
    try:
        return _checksum_path(target).read_bytes() == _checksum(target)
    except OSError:
        return False


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A full disk is the user's to mend, and must not go on record as a kernel's fault."""
    try:
        (compiled := cache_folder() / "compiled").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=compiled) as folder:
            yield Path(folder)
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
