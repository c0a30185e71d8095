"""Timing networks and their parts."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import TYPE_CHECKING

from experiments.networks.executors import Executor, KernelExecutor
from tuner.timing import graphs
from tuner.timing.graphs import Replay

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

PART_RUNS = 32


def cold_replay(
    gpu: "Gpu", make: Callable[[], Executor], as_graph: bool, bytes_of_run: int
) -> tuple[Replay, list[Executor]]:
    """Inference from the network's input on, in turn over as many executors as keep L2 cold."""
    executors = [make()]
    executors[0].step()
    runs, copies = graphs.rotation(
        gpu, bytes_of_run, graphs.time_once(gpu, lambda: executors[0].step(first_call=1))
    )
    executors += [make() for _ in range(copies - 1)]
    for executor in executors:
        executor.call(0)

    def run(index: int) -> None:
        executors[index % copies].step(first_call=1)

    return (graphs.capture if as_graph else graphs.call_directly)(run, runs), executors


def op_times(gpu: "Gpu", executors: Sequence[Executor]) -> list[float]:
    """Each call's time alone, in a graph. In training one executor repeats it, with a warm L2."""
    runs = PART_RUNS if executors[0].schedule.trains and executors[0].steps > 1 else len(executors)

    def replay(index: int) -> Replay:
        return graphs.capture(lambda run: executors[run % len(executors)].call(index), runs)

    replays = [replay(index) for index in range(len(executors[0].schedule.calls))]
    return [found.time_us for found in graphs.side_by_side(gpu, replays, rounds=5)]


def queueing_us(executor: Executor, first_call: int) -> float:
    """Returns the host's time for one step's launches. The card starts idle, so its queue cannot fill."""
    times_us: list[float] = []
    step = Replay(lambda: times_us.append(graphs.host_us(lambda: executor.step(0, first_call))))
    graphs.side_by_side(None, [step], graphs.Mode.HOST)
    return round(median(times_us), 1)


def layer_time(gpu: "Gpu", executor: KernelExecutor, index: int) -> float:
    """What the courses call Layer Time: allocate, upload from pageable memory, run, download and free."""
    call, program = executor.schedule.calls[index], executor.programs[index]
    problem = call.problem
    host = {name: executor.read(buffer) for name, buffer in call.buffers.items()}

    def round_trip() -> None:
        tensors = {name: gpu.allocate_bare(values.size, values.dtype.type) for name, values in host.items()}
        for tensor in problem.with_role("input", "weight"):
            tensors[tensor.name].write(host[tensor.name])
        program.run(program.bind(tensors))
        for tensor in problem.with_role("output"):
            tensors[tensor.name].as_array().get(out=host[tensor.name])

    return graphs.by_host_clock(round_trip).time_us
