"""The pixels under each position of a filter, and the sum over them, in NumPy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from variants.model.tensor import Array

WINDOW_ELEMENTS = 2**18


class Slide(NamedTuple):
    """How a filter moves along the rows, or along the columns."""

    taps: int
    stride: int
    pad: int
    dilation: int = 1

    def over(self, x: Array, axis: int) -> Array:
        """Positions take the place of `axis`, and the taps become a last axis."""
        taps, stride, pad, dilation = self
        length = x.shape[axis]
        positions = (length + 2 * pad - dilation * (taps - 1) - 1) // stride + 1
        if pad:
            if positions * taps < length + 2 * pad:  # most of the padded image is never looked at
                at = np.add.outer(np.arange(positions) * stride, np.arange(taps) * dilation).ravel() - pad
                stride, dilation = taps, 1
            else:
                at = np.arange(-pad, length + pad)
            x = x.take(at, axis, mode="clip")
            x.swapaxes(axis, 0)[(at < 0) | (at >= length)] = 0
        every = np.lib.stride_tricks.sliding_window_view(x, dilation * (taps - 1) + 1, axis)
        return every.swapaxes(axis, 0)[::stride, ..., ::dilation].swapaxes(axis, 0)

    def under(self, tap: int, positions: int, length: int) -> tuple[slice, slice]:
        """Returns the positions at which a tap is inside an image of this length, and its pixels there."""
        offset = tap * self.dilation - self.pad
        first = max(0, -(offset // self.stride))
        count = max(0, min(positions, (length - 1 - offset) // self.stride + 1) - first)
        start = first * self.stride + offset
        return slice(first, first + count), slice(start, start + count * self.stride, self.stride)


def windows(x: Array, rows: Slide, columns: Slide) -> Iterator[tuple[slice, Array]]:
    """Yields the windows as [b, c, h, w, p, q], a few images at a time, since they get copied."""
    every = columns.over(rows.over(x, 2), 3)
    step = max(1, WINDOW_ELEMENTS // every[0].size)
    for first in range(0, len(x), step):
        yield slice(first, first + step), every[first : first + step]


def correlate(x: Array, w: Array, bias: Array, rows: Slide, columns: Slide) -> Array:
    """Convolves by one GEMM for each group, of its filters and its im2col matrix."""
    filters = w.reshape(x.shape[1] // w.shape[1], -1, w[0].size)
    pieces = []
    for _, part in windows(x, rows, columns):
        matrix = part.transpose(1, 4, 5, 0, 2, 3).reshape(len(filters), w[0].size, -1)
        pieces.append((filters @ matrix).reshape(len(w), len(part), *part.shape[2:4]).swapaxes(0, 1))
    y = np.concatenate(pieces)
    y += bias[:, None, None]
    return y


def scatter(x: Array, w: Array, groups: int, size: tuple[int, int], rows: Slide, columns: Slide) -> Array:
    """Adds each pixel's filter to a window of an image of this size, which transposes `correlate`."""
    x = np.ascontiguousarray(x.transpose(1, 2, 3, 0))  # so that each addition runs over long stretches
    _, height, width, images = x.shape
    y = np.zeros((groups * w.shape[1], *size, images), x.dtype)
    for p, q in np.ndindex(rows.taps, columns.taps):
        down, to_rows = rows.under(p, height, size[0])
        across, to_columns = columns.under(q, width, size[1])
        filters, target = w[:, :, p, q].reshape(groups, -1, w.shape[1]), y[:, to_rows, to_columns]
        pixels = x[:, down, across].reshape(groups, len(x) // groups, target[0].size)
        target += (filters.swapaxes(1, 2) @ pixels).reshape(target.shape)
    return y.transpose(3, 0, 1, 2)
