"""CUDA graphs, captured in a way that leaves other threads, and PyTorch's random numbers, alone."""

import gc
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tuner.runtime.driver import CudaError, api, call, current_stream

CONDITIONS_SINCE = 12040  # the driver's version


class Graph:
    """What `work` queues on the current stream. A failed capture raises, and leaves the stream usable."""

    memory: object = None  # whatever else must live as long as the graph

    def __init__(self, work: Callable[[], Any], may_allocate: bool = False) -> None:
        stream, modes = current_stream(), api().CUstreamCaptureMode
        mode = (
            modes.CU_STREAM_CAPTURE_MODE_RELAXED
            if may_allocate
            else modes.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        )
        with collector_paused():  # which might destroy a graph or a module, and so spoil the capture
            call("cuStreamBeginCapture", stream, mode)
            try:
                self.result = work()  # kept, since a graph holds only addresses
            except BaseException:
                with suppress(CudaError):
                    call("cuGraphDestroy", call("cuStreamEndCapture", stream))
                raise
            self.handle = call("cuStreamEndCapture", stream)
        weakref.finalize(self, api().cuGraphDestroy, self.handle).atexit = False
        self._executable = call("cuGraphInstantiate", self.handle, 0)
        weakref.finalize(self, api().cuGraphExecDestroy, self._executable).atexit = False

    def launch(self, stream: int | None = None) -> None:
        call("cuGraphLaunch", self._executable, current_stream() if stream is None else stream)


def has_conditions() -> bool:
    return bool(call("cuDriverGetVersion") >= CONDITIONS_SINCE)


def capture_if(condition: Callable[[int], None], body: Graph) -> None:
    """Adds to the capture under way a copy of `body`, which runs only if a kernel asks for it.

    `condition` queues that kernel, and is given the handle to call `cudaGraphSetConditional` with.
    """
    stream, context = current_stream(), call("cuCtxGetCurrent")

    def captured_so_far() -> tuple[Any, list[Any]]:
        _, _, graph, last_nodes, *_ = call("cuStreamGetCaptureInfo", stream, in_cuda_12="_v3")
        return graph, last_nodes

    handle = call("cuGraphConditionalHandleCreate", captured_so_far()[0], context, 0, 0)
    condition(int(handle))
    options = api().CUgraphNodeParams()
    options.type = api().CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    options.conditional.type = api().CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_IF
    options.conditional.handle, options.conditional.size, options.conditional.ctx = handle, 1, context
    graph, last_nodes = captured_so_far()
    node = call("cuGraphAddNode", graph, last_nodes, None, len(last_nodes), options, in_cuda_12="_v2")
    call("cuGraphAddChildGraphNode", options.conditional.phGraph_out[0], None, 0, body.handle)
    replace = int(api().CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES)
    call("cuStreamUpdateCaptureDependencies", stream, [node], None, 1, replace, in_cuda_12="_v2")


@contextmanager
def collector_paused() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
