"""Device time: events around the replay of a graph, over data that is not in L2."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cupy

from tuner.devices.cuda.device import Gpu
from tuner.verdict import Timing

GRAPH_US = 1000  # a graph this long makes the cost of starting it vanish
MAX_RUNS = 64  # in one graph
L2_MULTIPLE = 3  # data comes round again only after this many times the size of L2


@dataclass
class Replay:
    """A graph that runs something `runs` times, and the time of one run in each replay so far."""

    launch: Callable[[], None]
    runs: int
    samples_us: list[float] = field(default_factory=list)

    def timing(self, prepare_us: float | None = None) -> Timing:
        return Timing.of(self.samples_us, prepare_us)


def rotation(gpu: Gpu, bytes_of_run: int, rough_us: float) -> tuple[int, int]:
    """How many runs a graph should hold, and over how many copies of the data."""
    runs = max(1, min(MAX_RUNS, round(GRAPH_US / rough_us)))
    return runs, min(runs, -(-L2_MULTIPLE * gpu.card.l2_bytes // bytes_of_run))


def capture(gpu: Gpu, run: Callable[[int], None], runs: int) -> Replay:
    """`run(i)` enqueues the i-th run on the current stream."""
    gpu.stream.begin_capture()
    try:
        for index in range(runs):
            run(index)
    finally:
        graph = gpu.stream.end_capture()
    return Replay(lambda: graph.launch(gpu.stream), runs)


def call_directly(gpu: Gpu, run: Callable[[int], None], runs: int) -> Replay:
    """In place of `capture`, for host code: it may allocate or wait, which a graph cannot hold."""

    def launch() -> None:
        for index in range(runs):
            run(index)

    return Replay(launch, runs)


def sample(gpu: Gpu, replays: Sequence[Replay]) -> None:
    """Takes one sample of each, in order. All are enqueued at once, so the card never waits for the host."""
    gc.disable()  # a collection would stall what is launched from Python, and show as its time
    try:
        pairs = [_between_events(gpu, replay.launch) for replay in replays]
    finally:
        gc.enable()
    gpu.synchronize()
    for replay, pair in zip(replays, pairs, strict=True):
        replay.samples_us.append(1000 * cupy.cuda.get_elapsed_time(*pair) / replay.runs)


def time_once(gpu: Gpu, work: Callable[[], None]) -> float:
    sample(gpu, [once := Replay(work, 1)])
    return once.samples_us[0]


def empty_launch_us(gpu: Gpu) -> float:
    """What a kernel that does nothing costs in a graph."""
    replay = capture(gpu, lambda _: gpu.utility("nothing", 0), 4 * MAX_RUNS)
    sample(gpu, [replay] * 5)
    return min(replay.samples_us)


def _between_events(gpu: Gpu, work: Callable[[], None]) -> tuple[Any, Any]:
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    gpu.empty_cache()
    start.record()
    work()
    stop.record()
    return start, stop
