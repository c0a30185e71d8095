"""Compiles, validates and times sources in worker processes, so that a kernel may crash or hang."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from tempfile import TemporaryDirectory
from types import TracebackType
from typing import Any, TypeVar

from tuner import jobs
from tuner.compile import Binary, build, cache, host, nvrtc
from tuner.compile.course import precision_of
from tuner.devices.cuda.card import Card, cards, obstacle
from tuner.installation import NEEDS_LINUX
from tuner.timing.peer import Peer, dropped
from tuner.validate.inputs import UNPROMISED
from tuner.verdict import Rejected, Status, Verdict
from tuner.workers import Worker, WorkerDied, WorkerPool
from variants import Problem, Source, UserError
from variants.cards import HOPPER, Architecture
from variants.errors import option

T = TypeVar("T")

EMULATOR = "emulator"
OBJECTIVES = "time", "energy"
COMPILE_SECONDS = 30.0
RUN_SECONDS = 10.0  # and more for a large problem, at these low rates:
GPU_FLOPS, EMULATOR_FLOPS = 5e9, 1e7
EMULATOR_LIMIT_FLOPS = 2 * 10**10
SET_UP_SECONDS = 600.0
FUNCTION_WEIGHT = 36  # a Python function imports and compiles within its first call
PREPARED_PER_WEIGHT = 30_000
MOST_SLOWDOWN = 1.2
SAME_BINARY = "The same binary as an earlier configuration."


class Judge:
    """Use it in a `with` block, which stops its workers at the end."""

    def __init__(
        self,
        device: str | None = None,
        gpus: Sequence[int] = (0,),
        arch: Architecture | None = None,
        timeout: float | None = None,
        objective: str = "time",
    ) -> None:
        """`device` is "cuda" or "emulator"; by default the GPU, where there is one."""
        self.cards = _chosen_cards(device, gpus)
        self.card = self.cards[0] if self.cards else None
        if self.card and arch and arch.number != self.card.arch.number:
            raise UserError(
                f"The {self.card.name} is {self.card.arch}. For {arch}, add {option('device', 'emulator')}."
            )
        if objective not in OBJECTIVES:
            raise UserError(f"{option('objective')} is {' or '.join(OBJECTIVES)}, not {objective!r}.")
        self.for_energy = objective == "energy"
        if self.for_energy and not self.card:
            raise UserError("Energy is measured, and never predicted, so tuning for it needs a GPU.")
        self.arch = self.card.arch if self.card else arch or HOPPER
        self.name = self.card.name if self.card else EMULATOR
        self.compiler = "NVRTC {}.{}".format(*found) if (found := nvrtc.version()) else host.version()
        self.timeout = timeout
        cores = len(os.sched_getaffinity(0))
        self._compilers = WorkerPool([Worker() for _ in range(max(1, min(32, cores - len(self.cards))))])
        # A worker that is killed leaves its temporary files, and a course file may have written many.
        self._scratch = TemporaryDirectory(prefix="kernellab-", ignore_cleanup_errors=True)
        self.scratch = self._scratch.name
        scratch = {"TMPDIR": self.scratch}
        self._card_of: dict[Worker, Card | None] = {Worker(scratch): card for card in self.cards}
        self._card_of = self._card_of or {Worker(scratch): None for _ in range(min(cores, 16))}
        self._runners = WorkerPool(list(self._card_of))
        self.depth = len(self._compilers.workers) + 2 * len(self.cards)  # enough sources to keep all busy
        self._threads = ThreadPoolExecutor(self.depth)
        self._measured: dict[tuple[Problem, str], Verdict] = {}

    def __enter__(self) -> "Judge":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._compilers.close()
        self._runners.close()
        self._threads.shutdown(cancel_futures=True)
        self._scratch.cleanup()
        cache.tidy()

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        """Runs one of the methods below in the background."""
        return self._threads.submit(function, *args)

    def admit(self, problem: Problem) -> None:
        """Refuses a problem that is too large for the device."""
        if self.card and jobs.memory_needed(problem) > self.card.memory_bytes:
            raise jobs.too_large(self.card, problem)
        if not self.card and (problem.cost > EMULATOR_LIMIT_FLOPS or jobs.memory_needed(problem) > 2**32):
            raise UserError(
                f"{problem} is too large for the emulator. Use a smaller {option('batch')}, or a GPU."
            )

    def compile(self, source: Source, line_numbers: bool = False) -> Binary:
        seconds = self.timeout or COMPILE_SECONDS * _load()
        with self._compilers.borrow() as worker:
            try:
                worker.call(SET_UP_SECONDS, jobs.set_up_compiler, not self.card)
                return worker.call(seconds, build, source, not self.card, line_numbers)
            except TimeoutError:
                message = (
                    f"Compiling did not end within {seconds:g} s. Unroll less, or raise {option('timeout')}."
                )
                raise Rejected(Status.TIMEOUT, message) from None
            except WorkerDied as death:
                raise Rejected(Status.COMPILE_ERROR, f"The compiler died ({death}). Unroll less.") from None

    def check(self, source: Source, varied: bool = False) -> Verdict:
        """Compiles and validates; if `varied`, over more calls and on every promised kind of input."""
        weight = FUNCTION_WEIGHT if source.is_function else 1
        if not self.card:  # transformed weights may be far more work than the layer itself
            weight += sum(source.workspaces[name] for name in source.prepared) // PREPARED_PER_WEIGHT
        return self._verdict(
            source, lambda binary: self._run(source.problem, weight, jobs.check, binary, varied)
        )

    def probe(self, source: Source) -> Iterator[str]:
        """Describes each failure on inputs that the operation never promised."""
        binary, problem = self.compile(source), source.problem
        for index, kind in enumerate(UNPROMISED):
            if not any(map(kind.changes, problem.with_role("input"))):
                continue
            is_fair = False  # until the reference has survived it
            try:
                if is_fair := self._run(problem, 1, jobs.has_draw, problem, index):
                    self._run(problem, 1, jobs.probe, binary, index)
            except Rejected as failure:
                if is_fair:
                    yield f"It fails on {kind.description}, which it need not handle. {failure.message}"

    def precision_of(self, source: Source) -> str:
        """A course file's class. It is run to see what it launches, unless all its kernels are fp32."""
        binary = self.compile(source)
        if (loosest := precision_of(source, binary.cubin.ptx)) == precision_of(source, ""):
            return loosest
        return self._run(source.problem, 1, jobs.launched_precision, binary)

    def measure(self, source: Source, best_us: Callable[[], float | None] = lambda: None) -> Verdict:
        """Compiles, validates and, on a GPU, times. A clear loser to `best_us` stops early."""
        if not self.card:
            return self.check(source, varied=not source.is_built_in)

        def measure_once(binary: Binary) -> Verdict:
            key = source.problem, binary.identity
            with self._runner(source.problem, FUNCTION_WEIGHT if source.is_function else 3) as call:
                if key in self._measured:
                    return replace(self._measured[key], message=SAME_BINARY)
                self._measured[key] = call(
                    jobs.measure, binary, None if self.for_energy else best_us(), self.for_energy
                )
                return self._measured[key]

        return self._verdict(source, measure_once)

    def contest(
        self, sources: Sequence[Source], peers: Sequence[Peer] = (), metered: int = 0
    ) -> list[Verdict]:
        """Times sources of one problem side by side, and measures the energy of the `metered` fastest.

        The peers' verdicts come last.
        """
        verdicts = [
            future.result() for future in [self.submit(self.check, source, True) for source in sources]
        ]
        right = [index for index, verdict in enumerate(verdicts) if verdict.status is Status.OK]
        binaries = [self.compile(sources[index]) for index in right]
        problem = sources[0].problem
        try:
            with self._runner(problem, 12 + 3 * len(right) + 9 * len(peers), peers) as call:
                timed: list[Verdict] = call(jobs.contest, problem, binaries, peers, metered)
        except Rejected as rejected:
            return self._contest_without_failing(sources, peers, metered, rejected)
        for index, verdict in zip(right, timed, strict=False):
            verdicts[index] = replace(verdict, resources=verdicts[index].resources or verdict.resources)
        return verdicts + timed[len(right) :]

    def on_gpu(self, function: Callable[..., T], *args: Any, seconds: float = SET_UP_SECONDS) -> T:
        """Calls `function(gpu, *args)` in a worker that has the card to itself."""
        if not self.card:
            raise UserError(obstacle() or f"This needs a GPU. Leave out {option('device', 'emulator')}.")
        with self._runners.borrow() as worker:
            card = self._card_of[worker] or self.card
            _call(worker, SET_UP_SECONDS, jobs.load_libraries, card, (), function)
            with card.reserved():
                result: T = _call(worker, seconds, jobs.on_gpu, card, function, *args)
                return result

    def release_card(self) -> None:
        """Call this before another process opens the card, which may allow only one context."""
        for worker, card in self._card_of.items():
            if card and card.is_exclusive:
                worker.stop()

    def under_tool(self, seconds: float, function: Callable[..., T], *args: Any) -> T:
        """Calls `function(card, *args)` in a new worker, so that a tool that it starts cannot outlive us."""
        assert self.card, "NVIDIA's tools need a GPU"
        with closing(Worker()) as worker, self.card.reserved():
            self.release_card()
            return worker.call(seconds, function, self.card, *args)

    def _contest_without_failing(
        self, sources: Sequence[Source], peers: Sequence[Peer], metered: int, rejected: Rejected
    ) -> list[Verdict]:
        """A fault in a final does not say whose it is, so each kernel is timed alone until one fails."""
        for index, source in enumerate(sources):
            alone = self._verdict(source, lambda b: self._run(b.source.problem, 3, jobs.measure, b, None))
            if alone.status is not Status.OK:
                others = [*sources[:index], *sources[index + 1 :]]
                verdicts = self.contest(others, peers, metered) if others else []
                return [*verdicts[:index], alone, *verdicts[index:]]
        if peers:
            failure = dropped(f"The final ran only without it ({rejected.status}).")
            return self.contest(sources, (), metered) + [failure] * len(peers)
        raise UserError(f"The final failed, though no kernel fails alone. Run it again. {rejected.message}")

    def _verdict(self, source: Source, judge: Callable[[Binary], Verdict]) -> Verdict:
        binary = None
        try:
            binary = self.compile(source)
            verdict = judge(binary)
        except Rejected as rejected:
            verdict = Verdict(rejected.status, rejected.message)
        return replace(verdict, resources=verdict.resources or (binary.resources if binary else None))

    def _run(self, problem: Problem, weight: int, job: Callable[..., T], *args: Any) -> T:
        with self._runner(problem, weight) as call:
            result: T = call(job, *args)
            return result

    @contextmanager
    def _runner(
        self, problem: Problem, weight: int, peers: Sequence[Peer] = ()
    ) -> Iterator[Callable[..., Any]]:
        """A worker with the problem set up, and its card reserved. `weight` scales the time allowed."""
        self.admit(problem)
        rate = GPU_FLOPS if self.card else EMULATOR_FLOPS
        seconds = (self.timeout or (RUN_SECONDS + problem.cost / rate) * _load()) * max(1, weight / 3)
        with self._runners.borrow() as worker:
            card = self._card_of[worker]
            if card:  # slow, and no reason to keep others off the card
                _call(worker, SET_UP_SECONDS, jobs.load_libraries, card, peers)
            with card.reserved() if card else nullcontext():
                _call(worker, SET_UP_SECONDS, jobs.set_up, card, problem)
                yield lambda job, *args: _call(worker, seconds, job, card, *args)
                # A vendor's library can leave every later launch of its process some 0.4 µs slower.
                if peers and _call(worker, SET_UP_SECONDS, jobs.launch_slowdown, card) > MOST_SLOWDOWN:
                    worker.stop()


def _load() -> float:
    """How many times as long work takes because the machine is busy, which is no fault of a kernel."""
    return max(1, os.getloadavg()[0] / (os.cpu_count() or 1))


def _call(worker: Worker, seconds: float, job: Callable[..., T], card: Card | None, *args: Any) -> T:
    try:
        return worker.call(seconds, job, card, *args)
    except TimeoutError:
        advice = f"Look for a loop that never ends, or raise {option('timeout')}."
        raise Rejected(Status.TIMEOUT, f"The kernel did not end within {seconds:.3g} s. {advice}") from None
    except WorkerDied as death:
        raise Rejected(Status.CRASH, f"The kernel crashed its process ({death}).") from None
    except Rejected as rejected:
        if rejected.status is Status.CRASH and card:
            worker.stop()  # after an illegal address the CUDA context is unusable
        raise


def _chosen_cards(device: str | None, gpus: Sequence[int]) -> list[Card]:
    if device not in (None, "cuda", EMULATOR):
        raise UserError(f"Unknown device {device!r}. Choose from cuda, emulator.")
    if sys.platform != "linux":
        raise UserError(f"{NEEDS_LINUX} `report` and `estimate` work here.")
    if device == "cuda" and (reason := obstacle()):
        raise UserError(f"{reason} Without a GPU, use {option('device', 'emulator')}.")
    if device == EMULATOR or not cards():
        if not host.compiler():
            raise UserError(f"The emulator needs a C++ compiler. {host.MISSING}")
        return []
    usable = {card.index: card for card in cards()}
    if missing := [index for index in gpus if index not in usable]:
        raise UserError(
            f"{obstacle(missing[0])}\nCUDA_VISIBLE_DEVICES={min(usable)} selects a GPU that works."
        )
    chosen = [usable[index] for index in dict.fromkeys(gpus)]
    if len(models := {card.name for card in chosen}) > 1:
        raise UserError(f"Times from {' and '.join(sorted(models))} cannot be mixed. Sweep each by itself.")
    return chosen
