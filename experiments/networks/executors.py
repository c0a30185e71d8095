"""What runs a schedule: NumPy through the operations' own references, or kernels on a device."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from experiments.networks.schedule import STREAMS, Schedule
from tuner.devices.base import Buffer, Device
from tuner.devices.program import Program
from variants.model.operation import Array


class Executor(ABC):
    """A schedule's buffers, with room in the streams for `steps` steps. Those not given start as zeros."""

    def __init__(self, schedule: Schedule, given: Mapping[str, Array], steps: int) -> None:
        self.schedule, self.steps = schedule, steps
        self.sizes: dict[str, int] = {}  # for one step
        dtypes: dict[str, type[np.generic]] = {}
        for call in schedule.calls:
            for name, tensor in call.problem.tensors.items():
                self.sizes[call.buffers[name]] = tensor.size
                dtypes[call.buffers[name]] = call.problem.dtype_of(tensor)
        for name, size in self.sizes.items():
            self._make(name, size * (steps if name in STREAMS else 1), dtypes[name])
            if name in given:
                self.write(name, given[name])

    @abstractmethod
    def _make(self, name: str, size: int, dtype: type[np.generic]) -> None: ...

    @abstractmethod
    def write(self, name: str, values: Array) -> None:
        """Fills the buffer from its start."""

    @abstractmethod
    def read(self, name: str) -> Array: ...

    @abstractmethod
    def call(self, index: int, step: int = 0) -> None: ...

    def step(self, step: int = 0, first_call: int = 0) -> None:
        for index in range(first_call, len(self.schedule.calls)):
            self.call(index, step)


class NumpyExecutor(Executor):
    def __init__(self, schedule: Schedule, given: Mapping[str, Array], steps: int = 1) -> None:
        self._arrays: dict[str, Array] = {}
        self.spent_us = [0.0] * len(schedule.calls)
        super().__init__(schedule, given, steps)

    def _make(self, name: str, size: int, dtype: type[np.generic]) -> None:
        self._arrays[name] = np.zeros(size, dtype)

    def write(self, name: str, values: Array) -> None:
        self._arrays[name][: values.size] = values.ravel()

    def read(self, name: str) -> Array:
        return self._arrays[name].copy()

    def call(self, index: int, step: int = 0) -> None:
        began = time.perf_counter()
        call = self.schedule.calls[index]
        problem, views = call.problem, {}
        for name, tensor in problem.tensors.items():
            array, size = self._arrays[call.buffers[name]], self.sizes[call.buffers[name]]
            start = step * size if call.buffers[name] in STREAMS else 0
            views[name] = array[start : start + size].reshape(tensor.shape)
            if tensor.role != "output" and len(tensor.shape) > 1:  # not the bias, which is only added
                views[name] = problem.precision.as_operands(views[name])
        with np.errstate(all="ignore"):  # a training that diverges is reported by its error
            for name, values in problem.operation.reference(problem.shape, views).items():
                views[name][...] = values
        self.spent_us[index] += (time.perf_counter() - began) * 1e6


@dataclass(frozen=True)
class Span:
    """A part of a buffer: as much of one as a launch or a copy looks at."""

    address: int
    nbytes: int
    itemsize: int


def span(buffer: Buffer, start: int, size: int) -> Buffer:
    return cast(
        Buffer, Span(buffer.address + start * buffer.itemsize, size * buffer.itemsize, buffer.itemsize)
    )


class KernelExecutor(Executor):
    """`programs` has one for each call. Executors with the same weights may share them."""

    def __init__(
        self,
        device: Device,
        schedule: Schedule,
        programs: Sequence[Program],
        given: Mapping[str, Array],
        steps: int,
    ) -> None:
        self.device, self.programs = device, programs
        self.buffers: dict[str, Buffer] = {}
        super().__init__(schedule, given, steps)
        self._bound = []  # by call and step
        for call, program in zip(schedule.calls, programs, strict=True):
            whole = program.bind({tensor: self.buffers[name] for tensor, name in call.buffers.items()})
            streams = {tensor: name for tensor, name in call.buffers.items() if name in STREAMS}
            self._bound.append([whole | self._slices(streams, step) for step in range(steps)])
        self._prepares = [schedule.trains and p.source.prepares_weights for p in programs]

    def _slices(self, streams: Mapping[str, str], step: int) -> dict[str, Buffer]:
        return {t: span(self.buffers[n], step * self.sizes[n], self.sizes[n]) for t, n in streams.items()}

    def _make(self, name: str, size: int, dtype: type[np.generic]) -> None:
        self.buffers[name] = self.device.allocate(size, dtype)
        self.buffers[name].clear()

    def write(self, name: str, values: Array) -> None:
        buffer = self.buffers[name]
        buffer.write(
            np.pad(values.ravel(), (0, buffer.size - values.size)) if values.size < buffer.size else values
        )

    def read(self, name: str) -> Array:
        return self.buffers[name].read()

    def call(self, index: int, step: int = 0) -> None:
        program, buffers = self.programs[index], self._bound[index][step]
        if self._prepares[index]:  # the last step has changed the weights
            program.prepare(buffers)
        program.run(buffers)
