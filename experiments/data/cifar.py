"""CIFAR-10's binary batches: no header, and records of a label and the red, green and blue planes."""

from collections.abc import Iterable
from math import prod
from pathlib import Path

from experiments.data.data_set import DataSet, Part, Records
from experiments.data.files import MAX_DATA_BYTES, check_limit, first_bytes, unpacked_size
from variants import UserError
from variants.errors import option

IMAGE_SHAPE = (3, 32, 32)
RECORD_BYTES = 1 + prod(IMAGE_SHAPE)
PICKLE_MAGIC = b"\x80"


def open_cifar(paths: Iterable[Path]) -> DataSet:
    return DataSet(tuple(Part(_open(path)) for path in paths), IMAGE_SHAPE)


def pickle_refusal(path: Path) -> UserError:
    return UserError(
        f"{path} is CIFAR-10's Python version: pickles, which can run code, and are never read. "
        f"Use the binary version, cifar-10-binary.tar.gz, or leave out {option('data')} to download it."
    )


def _open(path: Path) -> Records:
    if first_bytes(path, 1) == PICKLE_MAGIC:
        raise pickle_refusal(path)
    size = unpacked_size(path, MAX_DATA_BYTES)
    check_limit(path, size, MAX_DATA_BYTES)
    count, rest = divmod(size, RECORD_BYTES)
    if rest or not count:
        raise UserError(
            f"{path} is cut short, or is not CIFAR-10: it has {size:,} bytes, and each image takes "
            f"{RECORD_BYTES:,}. Copy or download it again."
        )
    return Records(path, 0, count, RECORD_BYTES)
