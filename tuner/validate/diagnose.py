"""Says what is wrong with an output, in the terms that help to find the bug."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tuner.devices.base import UNDEFINED, Buffer, Deviation, has_bits, wrong_elements
from tuner.validate.draw import Draw
from tuner.validate.tolerance import Tolerance
from variants import Problem
from variants.model.operation import Array
from variants.model.tensor import POISON

STUDIED_ELEMENTS = 2**22  # of a larger output, only the part around the first wrong element is downloaded
STUDIED_FLOPS = 10**9
ROUNDING = 0.02  # an error below this, spread evenly, is lost precision rather than a wrong formula


@dataclass(frozen=True)
class Evidence:
    problem: Problem
    name: str
    got: Buffer
    draw: Draw
    deviation: Deviation
    tolerance: Tolerance
    floors: float | Array  # what the errors of small elements are relative to

    @property
    def expected(self) -> Buffer:
        return self.draw.expected[self.name]

    def explain(self) -> str:
        tensor, precision, deviation = self.problem.tensors[self.name], self.problem.precision, self.deviation
        imprecise = (
            f"The relative error is {deviation.error:.1e}, and {precision.name} allows "
            f"{self.tolerance.norm:.1e}: this looks like reduced precision.".replace(".0e", "e")
        )
        if not deviation.wrong:
            return imprecise
        first = deviation.first_wrong
        index = [int(i) for i in np.unravel_index(first, tensor.shape)]
        got, expected = (buffer.read(first, first + 1).item() for buffer in (self.got, self.expected))
        sentences = [
            f"{deviation.wrong:,} of {tensor.size:,} elements of {self.name} are wrong.",
            f"The first is {index}: got {_spelled(got)}, expected {_spelled(expected)}.",
        ]
        if tensor.is_integer and not _holds(self.got.dtype, expected):
            sentences.append(f"{self.name} is {np.dtype(self.got.dtype)}, which cannot hold that.")
        elif (
            not tensor.is_integer
            and deviation.error < ROUNDING
            and deviation.wrong > max(tensor.size / 20, 8)
        ):
            sentences.append(imprecise)
        elif tensor.size // tensor.shape[0] <= 16 * STUDIED_ELEMENTS:
            sentences += self._patterns(index[0])
        return " ".join(sentences)

    def _patterns(self, first_image: int) -> Iterator[str]:
        tensor = self.problem.tensors[self.name]
        images, per_image = tensor.shape[0], tensor.size // tensor.shape[0]
        count = max(2, STUDIED_ELEMENTS // per_image)
        start = max(0, min(first_image - 1, images - count))
        stop = min(images, start + count)
        got, expected = (
            buffer.read(start * per_image, stop * per_image).reshape(-1, *tensor.shape[1:])
            for buffer in (self.got, self.expected)
        )
        floors = np.broadcast_to(self.floors, tensor.size)[start * per_image : stop * per_image]
        wrong = wrong_elements(got, expected, self.tolerance.element, floors.reshape(got.shape))
        if self.deviation.wrong > 1:
            first_axis = next(iter(tensor.axes))
            subject = "They" if stop - start == images else f"Among {first_axis}s {start} to {stop - 1}, they"
            if places := list(_clusters(wrong, list(tensor.axes.items()), start)):
                yield f"{subject} are all in {', and in '.join(places)}."
        if symptom := _symptom(got[wrong]):
            yield symptom
        elif got.shape[-1:] == got.shape[-2:-1] and self._matches(got, expected.swapaxes(-1, -2)):
            yield "The output has its rows and columns swapped."
        elif start == 0 and self.problem.operation.mistakes:
            yield from self._misreadings(got[:2])

    def _misreadings(self, got: Array) -> Iterator[str]:
        small = self.problem.at_batch(min(2, self.problem.batch))
        if small.flops > STUDIED_FLOPS:
            return
        arrays = {
            name: buffer.read(0, tensor.size).astype(np.float64).reshape(tensor.shape)
            for name, tensor in small.tensors.items()
            if (buffer := self.draw.given.get(name))
        }
        right = small.reference(arrays)[self.name]
        if right.shape != got.shape or self._matches(got, right):
            return
        for mistake, changed in small.misreadings(arrays).items():
            if self._matches(got, small.reference({**arrays, **changed})[self.name]):
                yield f"The output is what would come of {mistake}."
                return

    def _matches(self, got: Array, expected: Array) -> bool:
        return not wrong_elements(got, expected, self.tolerance.element, self.draw.typical[self.name]).any()


def _spelled(value: float) -> str:
    return (
        str(int(value))
        if isinstance(value, int) or (value.is_integer() and abs(value) < 2**64)
        else f"{value:.7g}"
    )


def _holds(dtype: type[np.generic], value: float) -> bool:
    limits = np.iinfo(np.dtype(dtype).name)
    return limits.min <= value <= limits.max and value % 1 == 0


def _symptom(values: Array) -> str | None:
    if has_bits(values, POISON).all():
        return "They were never written."
    if has_bits(values, UNDEFINED).all():
        return (
            "They are made from memory that was never set. Look for a += onto something not cleared, or a "
            "read of something not yet written."
        )
    if np.isnan(values).all():
        return (
            "They are NaN. Look for an overflow or, as outputs, workspaces and the memory around arrays "
            "start as NaN, for a += onto something not cleared, or a read of something not yet written."
        )
    if values.dtype.kind not in "iu" and not (np.abs(values[~np.isnan(values)].astype(float)) < 1e30).any():
        return "They are huge. Look for a variable that is used before it is set."
    return "They are all zero." if (values == 0).all() else None


def _clusters(wrong: Array, axes: list[tuple[str, int]], first_image: int) -> Iterator[str]:
    for axis, (noun, length) in enumerate(axes):
        hit = np.flatnonzero(wrong.any(axis=tuple(other for other in range(wrong.ndim) if other != axis)))
        if len(hit) == wrong.shape[axis]:
            continue
        low, high = (int(end) + (first_image if axis == 0 else 0) for end in (hit[0], hit[-1]))
        steps = set(np.diff(hit).tolist())
        if low == high:
            yield f"the last {noun} ({low})" if low == length - 1 else f"{noun} {low}"
        elif steps == {1} and low == 1 and hit[-1] == wrong.shape[axis] - 1:
            yield f"{noun}s after the first"
        elif steps == {1} and high == length - 1:
            yield f"the last {len(hit)} {noun}s ({low} to {high})"
        elif steps == {1}:
            yield f"{noun}s {low} to {high}"
        elif len(steps) == 1 and len(hit) > 2:
            yield f"{noun}s {low} to {high} in steps of {steps.pop()}"
        elif len(hit) <= length / 2:
            yield f"{len(hit)} of the {length} {noun}s, from {low} to {high}"
