"""The timer. It takes samples in three modes: with a cold L2, with a warm one, and by the host's clock."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from tuner.runtime.driver import call, current_stream
from tuner.runtime.graph import Graph, collector_paused
from tuner.verdict import Timing

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

GRAPH_US = 1000  # a graph this long makes the cost of starting it vanish
MAX_RUNS = 64  # in one graph
L2_MULTIPLE = 3  # data comes round again only after this many times the size of L2
ROUNDS = 9
HOST_BUDGET_US = 300_000


class Mode(Enum):
    COLD = auto()  # device time, after L2 has been emptied
    WARM = auto()  # device time, straight after the same work
    HOST = auto()  # from an idle card until it is idle again, with Python's share


@dataclass
class Replay:
    """Work that runs something `runs` times, and the time of one run in each sample so far."""

    launch: Callable[[], object]
    runs: int = 1
    samples_us: list[float] = field(default_factory=list)
    from_idle: bool = False  # so that Python cannot queue it while the card works on the replay before it

    def timing(self, prepare_us: float | None = None) -> Timing:
        return Timing.of(self.samples_us, prepare_us)


def rotation(gpu: "Gpu", bytes_of_run: int, rough_us: float) -> tuple[int, int]:
    """Returns how many runs a graph should hold, and over how many copies of the data."""
    runs = max(1, min(MAX_RUNS, round(GRAPH_US / rough_us)))
    return runs, min(runs, -(-L2_MULTIPLE * gpu.card.l2_bytes // bytes_of_run))


def call_directly(run: Callable[[int], object], runs: int) -> Replay:
    """Repeats `run` with no graph. `run(i)` queues the i-th run on the current stream."""

    def launch() -> None:
        for index in range(runs):
            run(index)

    return Replay(launch, runs)


def capture(run: Callable[[int], object], runs: int) -> Replay:
    """Repeats `run` in a graph, so it must not wait for the card."""
    return Replay(Graph(call_directly(run, runs).launch, may_allocate=True).launch, runs)


def sample(gpu: "Gpu | None", replays: Sequence[Replay], mode: Mode = Mode.COLD) -> None:
    """Takes one sample of each, in order. Only the cold mode needs `gpu`."""
    with collector_paused():  # a collection would stall what is launched from Python, and show as its time
        if mode is Mode.HOST:
            times_us = [_from_idle_to_idle(replay) for replay in replays]
        else:  # all are queued at once, so the card never waits for the host
            before = gpu.empty_cache if gpu and mode is Mode.COLD else None
            pairs = [_between_events(before or replay.launch, replay) for replay in replays]
            call("cuStreamSynchronize", current_stream())
            times_us = [_elapsed_us(*pair) for pair in pairs]
    for replay, time_us in zip(replays, times_us, strict=True):
        replay.samples_us.append(time_us / replay.runs)


def side_by_side(
    gpu: "Gpu | None", replays: Sequence[Replay], mode: Mode = Mode.COLD, rounds: int = ROUNDS
) -> list[Timing]:
    """Warms each up, and then lets them take turns, so that drift in clocks and heat touches all alike."""
    for replay in replays:
        replay.launch()
    sample(gpu, list(replays) * rounds, mode)
    return [replay.timing() for replay in replays]


def time_once(gpu: "Gpu", work: Callable[[], object]) -> float:
    sample(gpu, [once := Replay(work)])
    return once.samples_us[0]


def host_us(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e6


def by_host_clock(work: Callable[[], object], runs: int = 1) -> Timing:
    """Times work that waits for its own results, or needs no card. Slow work gets fewer samples."""
    samples_us: list[float] = []
    while len(samples_us) <= ROUNDS and sum(samples_us) < HOST_BUDGET_US:
        samples_us.append(host_us(work))
    return Timing.of([total_us / runs for total_us in samples_us[1:] or samples_us])


def empty_launch_us(gpu: "Gpu") -> float:
    """Returns what a kernel that does nothing costs in a graph."""
    replay = capture(lambda _: gpu.utility("nothing", 0), 4 * MAX_RUNS)
    sample(gpu, [replay] * 5)
    return min(replay.samples_us)


def _from_idle_to_idle(replay: Replay) -> float:
    call("cuStreamSynchronize", current_stream())
    return host_us(lambda: (replay.launch(), call("cuStreamSynchronize", current_stream())))


def _between_events(before: Callable[[], object], replay: Replay) -> tuple[Any, Any]:
    start, stop = call("cuEventCreate", 0), call("cuEventCreate", 0)
    if replay.from_idle:
        call("cuStreamSynchronize", current_stream())
    before()
    call("cuEventRecord", start, current_stream())
    replay.launch()
    call("cuEventRecord", stop, current_stream())
    return start, stop


def _elapsed_us(start: Any, stop: Any) -> float:
    milliseconds: float = call("cuEventElapsedTime", start, stop)
    for event in (start, stop):
        call("cuEventDestroy", event)
    return 1000 * milliseconds
