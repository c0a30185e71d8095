"""The kernels that have been timed on one of a model's layers, beside PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from experiments.winners import Choice
from kernellab.pytorch.choosing import jobs
from kernellab.pytorch.graph.layers import Layer
from tuner.compile import Binary
from tuner.verdict import Rejected
from variants import Config, Variant

COULD_WIN = 1.3  # times the best

Runner = Callable[..., Any]  # calls a job with the device and these further arguments


@dataclass(frozen=True)
class Entry:
    choice: Choice
    binary: Binary
    time_us: float  # 0 on the emulator


class Contest:
    """For all of a model's layers that are equal. `pytorch_us` is None where nothing is timed."""

    def __init__(self, layer: Layer, count: int, run: Runner, pytorch_us: float | None) -> None:
        self.layer, self.count, self._run, self.pytorch_us = layer, count, run, pytorch_us
        self.tried: set[tuple[Variant, Config]] = set()
        self.entries: list[Entry] = []  # the fastest first
        self.faults: list[str] = []

    @property
    def winner(self) -> Entry | None:
        """None where PyTorch is faster."""
        return next((entry for entry in self.entries[:1] if entry.time_us <= (self.pytorch_us or 0)), None)

    @property
    def time_us(self) -> float | None:
        return (self.winner and self.winner.time_us) or self.pytorch_us

    @property
    def total_us(self) -> float:
        return self.count * (self.time_us or 0)

    def leaders(self) -> list[Choice]:
        """Returns the best of each variant that could still win, the fastest first."""
        best: dict[Variant, Choice] = {}
        for entry in self.entries:
            if entry.time_us <= COULD_WIN * self.entries[0].time_us:
                best.setdefault(entry.choice.variant, entry.choice)
        return list(best.values())

    def enter(self, rivals: Sequence[tuple[Choice, Binary]]) -> None:
        binaries = [binary for _, binary in rivals]
        try:
            is_timed = self.pytorch_us is not None
            times_us = self._run(jobs.time_kernels, self.layer, binaries) if is_timed else [0] * len(rivals)
        except Rejected as rejected:  # which does not say whose fault it is
            if len(rivals) == 1:
                return self._note_fault(rivals[0][0], rejected)
            for rival in rivals:
                self.enter([rival])
        else:
            self.entries += [Entry(*rival, time_us) for rival, time_us in zip(rivals, times_us, strict=True)]
            self.entries.sort(key=attrgetter("time_us"))
        return None

    def validate(self) -> None:
        """Drops kernels until the winner is a right one, or PyTorch."""
        while winner := self.winner:
            try:
                self._run(jobs.validate, self.layer, winner.binary)
                return
            except Rejected as rejected:
                self._note_fault(self.entries.pop(0).choice, rejected)

    def _note_fault(self, choice: Choice, rejected: Rejected) -> None:
        cause = rejected.message.partition("\n")[0].removesuffix(".")
        self.faults.append(
            f"{choice.variant.name} with {choice.config} fails on {self.layer.problem} ({cause})"
        )
