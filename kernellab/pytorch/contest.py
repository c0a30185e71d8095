"""Kernels timed beside PyTorch on one of a model's layers, and held to its result in float64."""

import math
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import torch

from experiments.winners import Choice
from kernellab.pytorch.kernels import Kernel
from kernellab.pytorch.layers import Layer
from kernellab.pytorch.timing import graph_us
from tuner.compile import Binary
from tuner.verdict import Rejected
from variants import Config, Variant

WORST_ELEMENT = 30  # times the tolerance, of the largest output
COULD_WIN = 1.3  # times the best


@dataclass(frozen=True)
class Entry:
    choice: Choice | None  # None for PyTorch
    binary: Binary | None
    time_us: float | None  # None on the emulator


class Contest:
    """For all the layers that have one problem. As in a model, the input has just been in L2."""

    def __init__(self, layers: list[Layer], device: torch.device, pytorch_us: float | None) -> None:
        """PyTorch is timed unless its time is given."""
        self.layers, self.problem = layers, layers[0].problem
        self._like = like = torch.empty(0, dtype=getattr(torch, self.problem.dtype), device=device)
        self.tried: set[tuple[Variant, Config]] = set()
        self._times_us: list[tuple[float, Choice]] = []
        self.faults: list[str] = []
        if like.is_cuda and not pytorch_us:
            pytorch_us = graph_us(partial(layers[0].by_pytorch, *self._inputs()))
        self.pytorch_us = pytorch_us
        self.best = Entry(None, None, self.pytorch_us)
        self.best_of_ours: Entry | None = None

    @property
    def total_us(self) -> float:
        return len(self.layers) * (self.best.time_us or 0)

    def leaders(self) -> list[Choice]:
        """The best of each variant that could still win, the fastest first."""
        ranked, best = sorted(self._times_us, key=itemgetter(0)), dict[Variant, Choice]()
        for time_us, choice in ranked:
            if time_us <= COULD_WIN * ranked[0][0]:
                best.setdefault(choice.variant, choice)
        return list(best.values())

    def enter(self, rivals: list[tuple[Choice, Binary]]) -> None:
        layer, inputs = self.layers[0], self._inputs()
        y, expected = layer.empty("y", self._like), None
        arguments = layer.arguments(y, *inputs)
        for choice, binary in rivals:
            try:
                kernel = Kernel(binary, layer.weights, self._like)
                time_us = graph_us(lambda: kernel(arguments)) if y.is_cuda else None  # noqa: B023
                if self.best_of_ours and (time_us or 0) >= (self.best_of_ours.time_us or 0):
                    self._times_us.append((time_us or 0, choice))
                    continue
                if expected is None:
                    expected = layer.by_pytorch(*(each if each is None else each.double() for each in inputs))
                y.fill_(math.nan)
                kernel(arguments)
            except (Rejected, torch.OutOfMemoryError) as error:
                self.faults.append(
                    f"{choice.variant.name} with {choice.config} fails on {self.problem}: {error}"
                )
                continue
            if self._is_right(y, expected):
                self.best_of_ours = Entry(choice, binary, time_us)
                self._times_us.append((time_us or 0, choice))
            else:
                self.faults.append(f"{choice.variant.name} with {choice.config} is wrong on {self.problem}")
        if self.best_of_ours and (self.best_of_ours.time_us or 0) <= (self.pytorch_us or 0):
            self.best = self.best_of_ours

    def install(self) -> None:
        for layer in self.layers:
            layer.kernel = Kernel(self.best.binary, layer.weights, self._like) if self.best.binary else None

    def _is_right(self, y: torch.Tensor, expected: torch.Tensor) -> bool:
        error, tolerance = y - expected, self.problem.tolerance
        is_close = error.norm() <= tolerance * expected.norm()
        return bool(is_close & (error.abs().max() <= WORST_ELEMENT * tolerance * expected.abs().max()))

    def _inputs(self) -> list[torch.Tensor]:
        """x and the residual. They leave the user's random numbers as they were."""
        generator = torch.Generator(self._like.device).manual_seed(0)
        return [
            self.layers[0].empty(name, self._like).normal_(generator=generator)
            if name in self.problem.tensors
            else None
            for name in ("x", "residual")
        ]
