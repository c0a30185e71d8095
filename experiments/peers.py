"""Vendors' libraries, reached through PyTorch. The `peer.py` in an operation's folder says how to call one.

A peer reads and writes the same dtype as our kernels, and may choose among all its algorithms. `tf32x3` is
as accurate as fp32, so it faces fp32. Where our kernels round float32 tensors to 16 bits, the peer may do
the same within its time, or use TF32.
"""

import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from operator import itemgetter
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tuner.devices.program import Buffers
from tuner.runtime.driver import STREAM, setting
from tuner.timing import graphs
from tuner.timing.peer import Peer
from variants import Problem, UserError
from variants.errors import blaming_own_code
from variants.model.peer import Form, Tensors

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

SIXTEEN_BITS = {"fp16": "float16", "bf16": "bfloat16"}
SHORT_FLOPS, SHORT_US, MORE_SEARCHES = 2e9, 100, 3

T = TypeVar("T")


@dataclass(frozen=True)
class TorchPeer:
    name: str
    index: int = 0  # among the operation's forms
    arithmetic: str = ""  # "tf32", "fp16" or "bf16" on tensor cores
    module: str = "torch"

    def form(self, problem: Problem) -> Form:
        form = _forms(problem)[self.index]
        operands = SIXTEEN_BITS.get(self.arithmetic, problem.dtype)
        return form if operands == problem.dtype else _converting(form, problem, operands)

    def prepare(self, gpu: "Gpu", problem: Problem) -> "_TorchRun":
        return _TorchRun(torch_on(gpu), problem, self.form(problem), self.arithmetic == "tf32")


@dataclass(frozen=True)
class CupyPeer:
    name: str = "CuPy"
    module: str = "cupy"

    def prepare(self, gpu: "Gpu", problem: Problem) -> "_CupyRun":
        return _CupyRun(gpu, problem)


def has_torch() -> bool:
    return find_spec("torch") is not None


def peers_for(problem: Problem) -> list[Peer]:
    precision = problem.precision.name
    arithmetics = [precision if precision in ("tf32", *SIXTEEN_BITS) else ""]
    if precision in SIXTEEN_BITS and problem.dtype == "float32":
        arithmetics.append("tf32")
    others: list[Peer] = [CupyPeer()] if problem.operation.cupy_peer else []
    return others + [
        TorchPeer(f"{form.library} {arithmetic.upper()}".strip(), index, arithmetic)
        for arithmetic in arithmetics
        for index, form in enumerate(_forms(problem) if has_torch() else [])
    ]


def _forms(problem: Problem) -> list[Form]:
    if peer := problem.operation.peer:
        return [Form("PyTorch", "the operation's own peer", partial(_call_own, problem, peer))]
    if problem.operation.is_built_in and problem.shape.get("GAP"):
        return []  # PyTorch cannot write a part of a tensor
    path = problem.operation.folder / "peer.py"
    return list(runpy.run_path(str(path))["forms"](problem)) if path.is_file() else []


def _call_own(problem: Problem, peer: Callable[..., Any], tensors: Tensors) -> Any:
    libraries = {name: sys.modules.get(name) for name in ("torch", "cupy")}  # its file need not import them
    try:
        with blaming_own_code("The peer fails", peer.__code__.co_filename):
            return problem.operation.call(peer, problem.shape, libraries | tensors)
    except UserError as error:
        raise RuntimeError(error) from None  # which drops the peer, and keeps the kernels' times


def _converting(form: Form, problem: Problem, operands: str) -> Form:
    """Converts as `torch.autocast` does: weights once, and inputs and the output in every run."""

    def converted(tensors: Tensors, role: str) -> Tensors:
        import torch

        return tensors | {
            t.name: tensors[t.name].to(getattr(torch, operands)) for t in problem.with_role(role)
        }

    return replace(
        form,
        description=f"{form.description}, converted to {operands} and back",
        arrange=lambda tensors: form.arrange(converted(tensors, "weight")),
        run=lambda tensors: form.run(converted(tensors, "input")).float(),
    )


def torch_on(gpu: "Gpu") -> Any:
    """Returns PyTorch, set to the tuner's stream, with TF32 off and every algorithm allowed."""
    import torch

    torch.cuda.init()  # says why, if this PyTorch cannot use the card
    torch.cuda.empty_cache()
    torch.cuda.set_stream(torch.cuda.ExternalStream(gpu.stream.ptr, device=gpu.card.index))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.benchmark_limit = 0
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return torch


def torch_graph(torch: Any, work: Callable[[], object]) -> Any:
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    graph.capture_begin()
    try:
        work()
    finally:
        graph.capture_end()
    return graph


def replayer(graph: Any, tensors: object) -> Callable[[], None]:
    """A graph holds only addresses, so the function that replays it keeps its tensors alive."""

    def replay(alive: object = tensors) -> None:
        graph.replay()

    return replay


@contextmanager
def using_tf32(torch: Any, is_on: bool) -> Iterator[None]:
    """The setting belongs to the whole process, so it is put back afterwards. A graph keeps its kernels."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.allow_tf32, matmul.allow_tf32
    cudnn.allow_tf32 = matmul.allow_tf32 = is_on
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = before


def as_tensor(buffer: Any, shape: Sequence[int]) -> Any:
    """Returns a PyTorch tensor over a buffer's memory, by way of bytes, since NumPy lacks bfloat16."""
    import torch

    if hasattr(buffer, "array"):  # on the emulator
        raw = torch.from_numpy(buffer.array.view(np.uint8))
    else:
        interface = {
            "shape": (buffer.nbytes,),
            "typestr": "|u1",
            "data": (buffer.address, False),
            "version": 2,
        }
        raw = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface))
    return raw.view(getattr(torch, np.dtype(buffer.dtype).name)).view(shape)


def _in_new_thread(work: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


class _TorchRun:
    def __init__(self, torch: Any, problem: Problem, form: Form, allows_tf32: bool) -> None:
        self._torch, self._problem, self._form, self._allows_tf32 = torch, problem, form, allows_tf32
        self.description = (
            f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}, {problem.dtype} tensors, "
            f"TF32 {'on' if allows_tf32 else 'off'}, {form.description}"
        )

    def capture(
        self, copies: Sequence[Buffers], runs: int
    ) -> tuple[Callable[[], None], Callable[[], Buffers]]:
        form = self._form
        given = [tensor.name for tensor in self._problem.with_role("input", "weight")]
        sets = [form.arrange({name: self._view(buffers, name) for name in given}) for buffers in copies]
        torch, stream = self._torch, self._torch.cuda.current_stream()

        def searched() -> tuple[float, Any, dict[int, Any]]:
            results = {}

            def work() -> None:
                for index in range(runs):
                    results[index % len(sets)] = form.run(sets[index % len(sets)])

            with torch.cuda.stream(stream), using_tf32(torch, self._allows_tf32):
                form.run(sets[0])  # the library chooses its algorithm now
                graph = torch_graph(torch, work)
                with setting(STREAM, stream.cuda_stream):
                    graphs.sample(None, [replay := graphs.Replay(graph.replay)], graphs.Mode.WARM)
                return replay.samples_us[0], graph, results

        # cuDNN times each algorithm once, launch and all, which is noisy on a short layer. PyTorch keeps
        # the choice for each thread, so a new thread searches anew.
        searches = [searched()]
        is_short = self._problem.flops < SHORT_FLOPS or searches[0][0] < SHORT_US * runs
        if runs > 1 and form.library == "cuDNN" and is_short:
            searches += [_in_new_thread(searched) for _ in range(MORE_SEARCHES)]
        _, graph, results = min(searches, key=itemgetter(0))

        def outputs() -> Buffers:
            named = self._problem.operation.named_outputs(form.finish(results[0], sets[0]))
            for name, values in named.items():
                self._view(copies[0], name).copy_(values)
            return {name: copies[0][name] for name in named}

        return replayer(graph, (sets, results)), outputs

    def _view(self, buffers: Buffers, name: str) -> Any:
        return as_tensor(buffers[name], self._problem.tensors[name].shape)


class _CupyRun:
    def __init__(self, gpu: "Gpu", problem: Problem) -> None:
        import cupy

        self._gpu, self._problem, self.description = gpu, problem, f"CuPy {cupy.__version__}"

    def capture(self, copies: Sequence[Any], runs: int) -> tuple[Callable[[], None], Callable[[], Buffers]]:
        import cupy

        problem, results = self._problem, {}
        sets = [{n: buffers[n].as_array(t.shape) for n, t in problem.tensors.items()} for buffers in copies]
        pool = cupy.cuda.MemoryPool()  # a graph holds addresses, so nothing else may reuse its temporaries

        def run(index: int) -> None:
            assert problem.operation.cupy_peer
            with cupy.cuda.using_allocator(pool.malloc):
                results[index % len(sets)] = _call_own(
                    problem, problem.operation.cupy_peer, sets[index % len(sets)]
                )

        for index in range(2 * len(sets)):  # compiles, and fills the pool, which a capture cannot do
            run(index)
        replay = graphs.capture(run, runs)

        def outputs() -> Buffers:
            named = problem.operation.named_outputs(results[0])
            for name, values in named.items():
                sets[0][name][...] = values
            return {name: copies[0][name] for name in named}

        return replayer(SimpleNamespace(replay=replay.launch), (pool, results)), outputs
