"""The time of a PyTorch call, in the two ways that a model is run."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, NamedTuple

from experiments.peers import replay_us, torch_graph

ROUNDS = 7
ROUND_US = 2000
MAX_CALLS = 20  # in a round
GRAPH_CALLS = 10
MARGIN = 0.95  # a smaller gain could be noise
HOST_SWING = 2  # Python's share of a call can grow so many times when the machine is busy


class CallTime(NamedTuple):
    graph_us: float  # replayed in a CUDA graph: the device's time alone
    eager_us: float  # called back to back: the longer of the device's time and Python's
    host_us: float = 0  # Python's alone


def is_faster(ours: CallTime, theirs: CallTime) -> bool:
    """In both ways, since nothing says how the model will be run. Their device time is the steady figure."""
    wins_both = ours.graph_us < MARGIN * theirs.graph_us and ours.eager_us < MARGIN * theirs.eager_us
    return wins_both and HOST_SWING * ours.host_us < theirs.graph_us


def graph_us(work: Callable[[], object]) -> float:
    """Of calls back to back in a CUDA graph, on the current stream."""
    import torch

    def repeated() -> None:
        for _ in range(GRAPH_CALLS):
            work()

    work()  # cuDNN chooses its algorithm now
    return replay_us(torch, torch_graph(torch, repeated), samples=3) / GRAPH_CALLS


def wall_us(functions: Sequence[Callable[[], object]], calls: int = 5) -> list[float]:
    """Of calls back to back, with Python's share. Medians over rounds in which the functions take turns."""

    def sample(function: Callable[[], object]) -> float:
        return 1e6 * _seconds(lambda: [function() for _ in range(calls)]) / calls

    rounds = [list(map(sample, functions)) for _ in range(ROUNDS)]
    return [median(samples) for samples in zip(*rounds, strict=True)]


def _seconds(work: Callable[[], object]) -> float:
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def time_calls(functions: Sequence[Callable[[Any], Any]], x: Any) -> list[CallTime]:
    """Medians over rounds in which the functions take turns, under PyTorch's present settings."""
    import torch

    def sampler(function: Callable[[Any], Any]) -> Callable[[], CallTime]:
        function(x)  # cuDNN chooses its algorithm now
        calls = max(1, min(MAX_CALLS, round(ROUND_US / 1e6 / _seconds(lambda: function(x)))))

        def work() -> None:
            for _ in range(calls):
                function(x)

        graph = torch_graph(torch, work)

        def sample() -> CallTime:
            device_us = replay_us(torch, graph) / calls
            eager_us = 1e6 * min(_seconds(work) for _ in range(2)) / calls  # the first warms the CPU's caches
            before = time.perf_counter()
            work()
            host_us = 1e6 * (time.perf_counter() - before) / calls
            return CallTime(device_us, eager_us, host_us)

        return sample

    torch.cuda.synchronize(x.device)
    with torch.no_grad(), torch.cuda.stream(torch.cuda.Stream(x.device)):
        samplers = list(map(sampler, functions))
        rounds = [[sample() for sample in samplers] for _ in range(ROUNDS)]
    return [CallTime(*map(median, zip(*samples, strict=True))) for samples in zip(*rounds, strict=True)]
