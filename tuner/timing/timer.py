"""Timing on the GPU: one configuration in a sweep, or finalists and peers side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tuner.compile import Binary
from tuner.devices.base import Buffer, Deviation
from tuner.devices.cuda.device import Gpu
from tuner.devices.program import Buffers, Program
from tuner.timing import energy, graphs
from tuner.timing.graphs import Replay
from tuner.timing.peer import PEER_ERRORS, Peer, dropped
from tuner.validate.draw import Draw
from tuner.validate.validator import Validator
from tuner.verdict import Rejected, Status, Verdict

FIRST_SAMPLES, MORE_SAMPLES = 3, 6
CLEAR_LOSS = 1.15  # times the best so far
SLOW_US = 5000  # a kernel this slow repeats so well that few samples do
ROUNDS = 21
MOST_PEER_ERROR = 0.05  # far beyond rounding in any dtype
ROUNDS_US = 60_000  # a slow finalist drops out after this much


@dataclass(frozen=True)
class Entry:
    """A program that has passed its first check, ready to be timed."""

    program: Program
    bound: list[Buffers]
    replay: Replay
    rough_us: float


class Timer:
    """A validator on a GPU, with the copies of its tensors that timing rotates over."""

    def __init__(self, gpu: Gpu, validator: Validator) -> None:
        self._gpu, self._validator = gpu, validator
        self._copies: list[dict[str, Buffer]] = [validator.tensors]

    def measure(self, binary: Binary, best_us: float | None, with_energy: bool = False) -> Verdict:
        entry = self._prepare(binary)
        replay, is_slow = entry.replay, entry.rough_us > SLOW_US
        if not is_slow:
            replay.launch()  # warm-up; for a slow kernel the first check was one
        graphs.sample(self._gpu, [replay] * (1 if is_slow else FIRST_SAMPLES))
        if may_win := best_us is None or min(replay.samples_us) < CLEAR_LOSS * best_us:
            graphs.sample(self._gpu, [replay] * (2 if is_slow else MORE_SAMPLES))
        details = self._energy(replay) if with_energy else {}
        # A built-in kernel gets every kind of input in the final.
        error = self._check_again(entry, varied=may_win and not binary.source.is_built_in)
        return Verdict(Status.OK, rel_error=error, timing=replay.timing(), details=details)

    def contest(self, binaries: Sequence[Binary], peers: Sequence[Peer], metered: int) -> list[Verdict]:
        """Samples all in turn, round after round, so that drift in clocks and heat touches all alike.

        The `metered` fastest kernels get their energy measured, and with them the fastest peer.
        """
        entries = [self._prepare(binary) for binary in binaries]
        peer_entries = [self._prepare_peer(peer) for peer in peers]
        replays = [entry.replay for entry in entries] + [replay for replay, _ in peer_entries if replay]
        graphs.sample(self._gpu, replays)
        quota = [max(3, ROUNDS_US // (replay.samples_us.pop() * replay.runs)) for replay in replays]
        turns = [
            replay for round_ in range(ROUNDS) for replay, n in zip(replays, quota, strict=True) if round_ < n
        ]
        graphs.sample(self._gpu, turns)
        ours, theirs = (
            sorted(each, key=lambda replay: replay.timing().time_us)
            for each in (replays[: len(entries)], replays[len(entries) :])
        )
        fastest = [*ours[:metered], *theirs[: min(1, metered)]]
        details = {id(replay): self._energy(replay) for replay in fastest}
        return [replace(self._final_verdict(e), details=details.get(id(e.replay), {})) for e in entries] + [
            replace(verdict, timing=replay.timing() if replay else None, details=details.get(id(replay), {}))
            for replay, verdict in peer_entries
        ]

    def _energy(self, replay: Replay) -> dict[str, float]:
        return {"joules": found} if (found := energy.joules(self._gpu, replay)) else {}

    def _prepare(self, binary: Binary) -> Entry:
        validator, program = self._validator, Program(self._gpu, binary)
        validator.reset()
        first = program.bind(validator.tensors)
        rough_us = graphs.time_once(self._gpu, lambda: program.run(first))
        validator.verify(first, validator.first, program)
        if rough_us < SLOW_US or program.source.is_function:  # the first launch also loads or compiles
            rough_us = graphs.time_once(self._gpu, lambda: program.run(first))
        runs, copies = self._rotation(rough_us)
        bound: list[Buffers] = [first, *map(program.bind, copies[1:])]
        if program.source.host:  # a graph cannot hold host code
            replay = Replay(partial(program.run_in_turn, bound, runs), runs)
        else:
            replay = graphs.capture(lambda i: program.run(bound[i % len(bound)]), runs)
        return Entry(program, bound, replay, rough_us)

    def _prepare_peer(self, peer: Peer) -> tuple[Replay | None, Verdict]:
        try:
            replay, verdict = self._capture_peer(peer)
        except PEER_ERRORS as error:
            return None, dropped(error)
        if not (verdict.rel_error or 0) <= MOST_PEER_ERROR:
            return None, dropped(f"Its result is off by {verdict.rel_error:.1e} ({verdict.message}).")
        return replay, verdict

    def _capture_peer(self, peer: Peer) -> tuple[Replay, Verdict]:
        self._validator.reset()
        peer_run = peer.prepare(self._gpu, self._validator.problem)
        launch, outputs = peer_run.capture([self._validator.tensors], 1)
        self._validator.reset()
        launch()
        error = max(_error(got, self._validator.first, name) for name, got in outputs().items())
        runs, copies = self._rotation(graphs.time_once(self._gpu, launch))
        launch, _ = peer_run.capture(copies, runs)
        launch()
        return Replay(launch, runs), Verdict(Status.OK, peer_run.description, error)

    def _rotation(self, rough_us: float) -> tuple[int, list[dict[str, Buffer]]]:
        runs, copies = graphs.rotation(self._gpu, self._validator.problem.bytes_moved, rough_us)
        while len(self._copies) < copies:
            self._copies.append(self._validator.fresh_tensors())
        return runs, self._copies[:copies]

    def _check_again(self, entry: Entry, varied: bool = False) -> float:
        """What the timed runs left behind, and then new inputs."""
        problem = self._validator.problem
        entry.program.module.collect()
        if problem.operation.unchecked or any(tensor.is_updated for tensor in problem.tensors.values()):
            # Each run has changed its input.
            return self._validator.rerun(entry.program, entry.bound[0], varied)
        try:
            error = self._validator.verify(entry.bound[-1], self._validator.first, entry.program)
        except Rejected as rejected:
            raise Rejected(
                rejected.status, f"Right at first, but not after timing. {rejected.message}"
            ) from None
        return max(error, self._validator.rerun(entry.program, entry.bound[0], varied))

    def _final_verdict(self, entry: Entry) -> Verdict:
        program = entry.program
        prepare_us = None
        self._validator.reset()  # the finalists share their tensors
        if program.source.prepares_weights:
            preparing = graphs.capture(lambda _: program.prepare(entry.bound[0]), 1)
            graphs.sample(self._gpu, [preparing] * FIRST_SAMPLES)
            prepare_us = preparing.timing().time_us
        entry.replay.launch()
        return Verdict(Status.OK, rel_error=self._check_again(entry), timing=entry.replay.timing(prepare_us))


def _error(got: Buffer, draw: Draw, name: str) -> float:
    if np.dtype(got.dtype).kind in "iu":
        return Deviation.between(got.read(), draw.expected[name].read(), 1, 1).error
    return got.deviation(draw.expected[name], 1, draw.typical[name]).error
