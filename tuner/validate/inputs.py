"""The kinds of test data: those that a kernel must be right on, and those that it is only tried on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tuner.devices.base import Buffer
from variants.errors import blaming_own_code
from variants.model.precision import float_limits
from variants.model.tensor import Array, SizedTensor

# Makes the values of a tensor that has no `values=`, from its ordinary ones.
Distortion = Callable[[Array, np.random.Generator], Array]
# Draws numbers from `low` up to `high`.
Sampler = Callable[[float, float, np.random.Generator, int], Array]

SHIFT = 256  # a power of two, so that a long sum of such numbers is rounded without bias
BAND = 1 / 16  # of a declared range, at one of its ends
DECADES = 6  # that are covered where a declared range reaches 0


def _whole_range(low: float, high: float, generator: np.random.Generator, size: int) -> Array:
    return generator.uniform(low, high, size)


def _top(low: float, high: float, generator: np.random.Generator, size: int) -> Array:
    return generator.uniform(high - BAND * (high - low), high, size)


def _bottom(low: float, high: float, generator: np.random.Generator, size: int) -> Array:
    return generator.uniform(low, low + BAND * (high - low), size)


def _every_magnitude(low: float, high: float, generator: np.random.Generator, size: int) -> Array:
    """Uniform numbers would seldom come near the small end of a wide range."""
    if low == high:
        return np.full(size, float(low))
    ends = np.where(generator.uniform(low, high, size) < 0, low, high)
    smallest = min(abs(low), abs(high)) if low * high > 0 else np.abs(ends) * 10.0**-DECADES
    values: Array = ends * (smallest / np.abs(ends)) ** generator.random(size)
    return values


@dataclass(frozen=True)
class InputKind:
    """How the tensors of one role are filled. Those of the other role get ordinary values."""

    description: str  # completes "It is wrong on ..."
    scale: float = 1
    shift: float = 0
    in_range: Sampler | None = None  # for tensors with `values=(low, high)`
    role: str = "input"
    floats: Distortion | None = None
    integers: Distortion | None = None

    @property
    def is_ordinary(self) -> bool:
        return self == ORDINARY

    @property
    def is_promised(self) -> bool:
        return not self.floats and not self.integers

    def changes(self, tensor: SizedTensor) -> bool:
        """Whether the tensor gets other values than its ordinary ones."""
        if ("weight" if tensor.role == "weight" else "input") != self.role:
            return False
        if not self.is_promised:
            return not tensor.has_values and bool(self.integers if tensor.is_integer else self.floats)
        return bool(self.in_range) if tensor.bounds else not tensor.draw and not self.is_ordinary


def _with_some(value: float) -> Distortion:
    def distort(values: Array, generator: np.random.Generator) -> Array:
        is_replaced = generator.random(values.size) < 1 / 16
        is_replaced[0] = True  # a running maximum meets this one first
        return np.where(is_replaced, value, values)

    return distort


def _near_the_limit(values: Array, _: np.random.Generator) -> Array:
    return np.asarray(np.iinfo(values.dtype).max - values)


ORDINARY = InputKind("new inputs and weights")
SMALL = InputKind("small inputs", scale=1 / 16, in_range=_every_magnitude)
PROMISED = (
    SMALL,
    InputKind("inputs of up to 14", scale=8),
    InputKind("inputs of up to 300", scale=173),
    InputKind("inputs that are all large and positive", shift=SHIFT, in_range=_top),
    InputKind("inputs that are all large and negative", shift=-SHIFT, in_range=_bottom),
    InputKind("large weights", scale=173, in_range=_every_magnitude, role="weight"),
)
UNPROMISED = (
    InputKind("inputs with -infinity", floats=_with_some(-np.inf)),
    InputKind("inputs with +infinity", floats=_with_some(np.inf)),
    InputKind("inputs with ties", floats=lambda values, _: np.round(2 * values.astype(np.float64)) / 2),
    InputKind("negative integers", integers=lambda values, _: values - 50 * (values.dtype.kind == "i")),
    InputKind("huge integers", integers=_near_the_limit),
)


def fill_with_test_data(
    buffer: Buffer, tensor: SizedTensor, generator: np.random.Generator, kind: InputKind = ORDINARY
) -> None:
    kind = kind if kind.changes(tensor) else ORDINARY
    if tensor.bounds:
        buffer.write(_within_bounds(tensor, buffer.dtype, generator, kind.in_range))
    elif tensor.draw:
        with blaming_own_code(
            f"Drawing {tensor.name} fails", getattr(tensor.draw, "func", tensor.draw).__code__.co_filename
        ):
            values = np.broadcast_to(tensor.draw(generator, tensor.shape), tensor.shape)
        buffer.write(values)
    else:
        # A 16-bit type has too few numbers close to the shift.
        spread = SHIFT / 4 if kind.shift and buffer.itemsize == 2 else kind.scale
        buffer.randomize(int(generator.integers(2**63)), tensor.scale * spread, tensor.scale * kind.shift)
    if distort := kind.integers if tensor.is_integer else kind.floats:
        buffer.write(distort(buffer.read(), generator))


def _within_bounds(
    tensor: SizedTensor, dtype: type[np.generic], generator: np.random.Generator, sample: Sampler | None
) -> Array:
    """Both ends of the range occur, once each, since more would make ties."""
    assert tensor.bounds
    low, high = tensor.bounds
    if tensor.is_integer:
        first, last = np.array([low, high - 1], dtype)
    else:
        first, last = _floats_within(low, high, dtype)
    if tensor.is_integer and not sample:
        values = generator.integers(first, last, tensor.size, np.dtype(dtype), endpoint=True)
    else:
        drawn = (sample or _whole_range)(low, high, generator, tensor.size)
        with np.errstate(invalid="ignore"):
            values = np.clip((np.floor(drawn) if tensor.is_integer else drawn).astype(dtype), first, last)
    # A tiny tensor would consist of nothing else.
    places = generator.choice(max(tensor.size, 8), 2, replace=False)
    for place, end in zip(places, (first, last), strict=True) if sample not in (_top, _bottom) else ():
        values[place : place + 1] = end
    return values


def _floats_within(low: float, high: float, dtype: type[np.generic]) -> Array:
    """The first and the last number of the type that is at least `low`, and below `high`."""
    largest = float(float_limits(dtype).max)
    ends = np.clip([low, high], -largest, largest).astype(dtype)
    is_outside = [float(ends[0]) < low, float(ends[1]) >= high > low]
    return np.where(is_outside, np.nextafter(ends, ends[::-1]), ends)
