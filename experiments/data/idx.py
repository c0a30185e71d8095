"""IDX, the format of MNIST and Fashion-MNIST: a magic number, the size of each dimension, then bytes."""

import struct
from collections.abc import Sequence
from math import prod
from pathlib import Path

from experiments.data.data_set import DataSet, Part, Records
from experiments.data.files import MAX_DATA_BYTES, check_limit, first_bytes, unpacked_size
from variants import UserError

UNSIGNED_BYTES = 0x08
COURSE_MAGIC = bytes(4)  # the 86×86 files, whose sizes are little-endian


def open_idx(images_path: Path, labels_path: Path, sides: Sequence[int]) -> DataSet:
    images, (height, width) = _open(images_path, "images", dimensions=3)
    labels, _ = _open(labels_path, "labels", dimensions=1)
    if height != width or height not in sides:
        expected = " or ".join(f"{side}×{side}" for side in sides)
        raise UserError(
            f"{images_path} has images of {height}×{width}, not {expected}. Is it of another data set?"
        )
    if images.count != labels.count:
        raise UserError(
            f"{images_path} has {images.count:,} images, but {labels_path} has {labels.count:,} labels. "
            "Use two files that belong together."
        )
    return DataSet((Part(images, labels),), (1, height, width))


def _open(path: Path, what: str, dimensions: int) -> tuple[Records, list[int]]:
    """Returns the file's records, and the shape of one."""
    header_bytes = 4 + 4 * dimensions
    header = first_bytes(path, header_bytes)
    if len(header) < header_bytes:
        raise UserError(f"{path} is cut short within its header. Copy or download it again.")
    byte_order = {bytes([0, 0, UNSIGNED_BYTES, dimensions]): ">", COURSE_MAGIC: "<"}.get(header[:4])
    if not byte_order:
        raise UserError(
            f"{path} is not an IDX file of {what}: it starts with {header[:4].hex(' ')}. Download it again."
        )
    count, *shape = struct.unpack(f"{byte_order}{dimensions}I", header[4:])
    width = prod(shape)
    if count * width == 0:
        raise UserError(f"{path} has no {what}, says its header. Copy or download it again.")

    claimed = header_bytes + count * width
    size = unpacked_size(path, min(claimed, MAX_DATA_BYTES))
    check_limit(path, size, MAX_DATA_BYTES)
    if size != claimed:
        held = "more" if size > claimed else f"only {(size - header_bytes) // width:,}"
        raise UserError(
            f"{path} claims {count:,} {what} in its header, but holds {held}. Copy or download it again."
        )
    return Records(path, header_bytes, count, width), shape
