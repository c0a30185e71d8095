"""Labelled images in files of fixed-size records, read a batch at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from experiments.data.files import open_bytes, reading
from variants import UserError
from variants.errors import option
from variants.model.operation import Array

CLASS_COUNT = 10

Opener = Callable[[Path], BufferedIOBase]


@dataclass(frozen=True)
class Records:
    """A header, then `count` records of `width` bytes. The file's size has been checked against this."""

    path: Path
    header_bytes: int
    count: int
    width: int

    def read(self, opened: Opener, rows: range) -> Array:
        records = np.empty((len(rows), self.width), np.uint8)
        with reading(self.path):
            file = opened(self.path)
            file.seek(self.header_bytes + rows.start * self.width)
            if file.readinto(records.data) < records.size:
                raise EOFError
        return records


@dataclass(frozen=True)
class Part:
    """One file of images. Without a file of labels, each record starts with its own."""

    images: Records
    labels: Records | None = None

    def read(self, opened: Opener, rows: range) -> tuple[Array, Array]:
        records = self.images.read(opened, rows)
        if self.labels:
            pixels, labels = records, self.labels.read(opened, rows)[:, 0]
        else:
            pixels, labels = records[:, 1:], records[:, 0]
        if (wrong := np.flatnonzero(labels >= CLASS_COUNT)).size:
            raise UserError(
                f"{(self.labels or self.images).path} gives image {rows[wrong[0]]:,} the label "
                f"{labels[wrong[0]]}, but labels run from 0 to {CLASS_COUNT - 1}. Is it of another data set?"
            )
        return pixels, labels


@dataclass(frozen=True)
class DataSet:
    """The images are numbered from 0, through all the parts."""

    parts: tuple[Part, ...]
    image_shape: tuple[int, int, int]

    @property
    def count(self) -> int:
        return sum(part.images.count for part in self.parts)

    @property
    def description(self) -> str:
        first, *others = (part.images.path for part in self.parts)
        return ", ".join([str(first), *(path.name for path in others)])

    def select(self, offset: int, count: int | None) -> range:
        """Returns the numbers of `count` images from `offset` on, or of all that are left."""
        if offset < 0:
            raise UserError(f"{option('offset')} is {offset}. Give 0 or more.")
        if count is not None and count < 1:
            raise UserError(f"{option('count')} is {count}. Give 1 or more.")
        holds = f"There are {self.count:,} images in {self.description}"
        if offset >= self.count:
            raise UserError(
                f"{holds}, so {option('offset', offset)} is past the end. Give at most {self.count - 1}."
            )
        left = self.count - offset
        if count is not None and count > left:
            start = f" from {option('offset', offset)}" if offset else ""
            raise UserError(
                f"{holds}, so {option('count', count)}{start} runs past the end. Give at most {left}."
            )
        return range(offset, offset + (count or left))

    def batches(self, images: range, size: int) -> Iterator[tuple[Array, Array]]:
        """Yields uint8 pixels [n, C, H, W] and labels [n]. Only the last batch can have n < `size`."""
        with ExitStack() as stack:
            # Files stay open between batches, as a gzipped one can only be read from its start.
            opened = cache(lambda path: stack.enter_context(open_bytes(path)))
            for start in range(0, len(images), size):
                pieces = [
                    part.read(opened, rows) for part, rows in self._locate(images[start : start + size])
                ]
                pixels, labels = (np.concatenate(column) for column in zip(*pieces, strict=True))
                yield pixels.reshape(-1, *self.image_shape), labels

    def _locate(self, images: range) -> Iterator[tuple[Part, range]]:
        """Yields the parts that hold these images, each with their numbers within it."""
        first = 0
        for part in self.parts:
            if rows := range(max(images.start - first, 0), min(images.stop - first, part.images.count)):
                yield part, rows
            first += part.images.count
