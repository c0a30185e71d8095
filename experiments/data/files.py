"""A file's bytes, gzipped or not. Whatever goes wrong becomes a message that names the file."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from variants import UserError
from variants.files import as_input

GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 2**20
MAX_DATA_BYTES = 2**30  # a file of a data set, which is streamed
MAX_LOADED_BYTES = 2**28  # a file that is held in memory whole


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise UserError(f"{path} is cut short. Copy or download it again.") from None
    except (gzip.BadGzipFile, zlib.error):
        raise UserError(f"{path} is a damaged gzip file. Copy or download it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def open_bytes(path: Path) -> BufferedIOBase:
    """Opens a file by its content, since browsers unpack a download and leave `.gz` in its name."""
    return gzip.open(path) if _is_gzipped(path) else path.open("rb")


def first_bytes(path: Path, count: int) -> bytes:
    with reading(path), open_bytes(path) as file:
        return file.read(count)


def unpacked_size(path: Path, limit: int) -> int:
    """Returns the size in bytes. For a file larger than `limit`, it may return any number above that."""
    with reading(path):
        if not _is_gzipped(path):
            return path.stat().st_size
        # The size in gzip's trailer is only another claim. Counting also verifies the checksum.
        size = 0
        with gzip.open(path) as file:
            while size <= limit and (chunk := file.read(CHUNK_BYTES)):
                size += len(chunk)
        return size


def load_bytes(path: Path) -> bytes:
    size = unpacked_size(path, MAX_LOADED_BYTES)
    check_limit(path, size, MAX_LOADED_BYTES)
    return first_bytes(path, size)


def check_limit(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(f"{path} holds more than {limit // 2**20:,} MiB, the limit. Is it the right file?")


def _is_gzipped(path: Path) -> bool:
    with as_input(path).open("rb") as file:
        return file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
