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
    return (
        cache_folder() / "compiled" / (hashlib.sha256(repr(ingredients).encode()).hexdigest()[:32] + suffix)
    )


@contextmanager
def building(target: Path) -> Iterator[Path]:
    """Yields a path to build at. The target then appears whole or not at all, whoever else builds it."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            yield (draft := Path(folder) / target.name)
            draft.replace(target)
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache {cache_folder()}: {error.strerror}. Make room, or set KERNELLAB_CACHE."
        ) from None
