"""cuDNN and cuBLAS, reached through PyTorch.

A peer does the convolution or product alone. Bias and ReLU, which PyTorch would run as further
kernels, are left out of its time, though they are part of ours. TF32 is on for the class
`tf32` alone: `tf32x3` is as accurate as fp32, so it faces fp32. In `fp16` the peer is given
float16 tensors, converted outside its time, so it moves half the bytes that our kernels do.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tuner.devices.program import Buffers
from tuner.timing.peer import Peer
from variants import Problem, UserError

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

INSTALL_ADVICE = "To time cuDNN and cuBLAS too, install PyTorch: the extra kernellab[peers]."
LABELS = {"tf32": " TF32", "fp16": " FP16"}


@dataclass(frozen=True)
class TorchPeer:
    name: str
    transposed_weights: bool = False
    module: str = "torch"

    def prepare(self, gpu: "Gpu", problem: Problem) -> "_TorchRun":
        return _TorchRun(gpu, problem, self.transposed_weights)


PEERS: dict[str, list[TorchPeer]] = {
    "conv": [TorchPeer("cuDNN")],
    "gemm": [TorchPeer("cuBLAS"), TorchPeer("cuBLAS", transposed_weights=True)],
}


def has_torch() -> bool:
    return find_spec("torch") is not None


def peers_for(problem: Problem) -> list[Peer]:
    peers = PEERS.get(problem.operation.name, []) if has_torch() else []
    return [replace(peer, name=peer.name + LABELS.get(problem.precision.name, "")) for peer in peers]


def torch_on(gpu: "Gpu") -> Any:
    """PyTorch on the tuner's stream, free to pick its fastest algorithm, with TF32 off."""
    import torch

    if not torch.cuda.is_available():
        raise UserError("This PyTorch was built without CUDA, so it cannot be a peer. Remove or replace it.")
    torch.cuda.set_stream(torch.cuda.ExternalStream(gpu.stream.ptr, device=gpu.card.index))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return torch


def torch_graph(torch: Any, work: Callable[[], object]) -> Any:
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    graph.capture_begin()
    work()
    graph.capture_end()
    return graph


def replayer(graph: Any, tensors: object) -> Callable[[], None]:
    """A graph holds only addresses, so the function that replays it keeps its tensors alive."""

    def replay(alive: object = tensors) -> None:
        graph.replay()

    return replay


def _allows_tf32(problem: Problem) -> bool:
    return problem.precision.name == "tf32"


@contextmanager
def _tf32(torch: Any, is_on: bool) -> Iterator[None]:
    """The setting belongs to the whole process, so it is off again afterwards. A graph keeps its kernels."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = is_on
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


class _TorchRun:
    def __init__(self, gpu: "Gpu", problem: Problem, transposed_weights: bool) -> None:
        self._gpu, self._problem, self._transposed = gpu, problem, transposed_weights
        self._torch = torch = torch_on(gpu)
        self._is_conv = problem.operation.name == "conv"
        layout = "weights [N, K]" if transposed_weights else "weights [K, N]"
        setting = f"cuDNN {torch.backends.cudnn.version()}" if self._is_conv else layout
        self._is_half = problem.precision.name == "fp16"
        numbers = "float16 tensors" if self._is_half else f"TF32 {'on' if _allows_tf32(problem) else 'off'}"
        self.description = f"PyTorch {torch.__version__}, {setting}, {numbers}"

    def capture(
        self, copies: Sequence[Buffers], runs: int
    ) -> tuple[Callable[[], None], Callable[[], Buffers]]:
        sets = [self._as_tensors(buffers) for buffers in copies]
        self._run(sets[0])  # the library chooses its algorithm now

        def work() -> None:
            for index in range(runs):
                tensors = sets[index % len(sets)]
                tensors["result"] = self._run(tensors)

        graph = torch_graph(self._torch, work)

        def outputs() -> Buffers:
            y, bias = sets[0]["y"], sets[0]["bias"]
            y.copy_(sets[0]["result"] + (bias[:, None, None] if self._is_conv else bias))
            if self._problem.shape["RELU"]:
                y.relu_()
            return {"y": copies[0]["y"]}

        return replayer(graph, sets), outputs

    def _as_tensors(self, buffers: Any) -> dict[str, Any]:
        tensors = {
            name: self._torch.as_tensor(buffers[name].as_array(tensor.shape), device="cuda")
            for name, tensor in self._problem.tensors.items()
        }
        if self._is_half:
            tensors |= {name: tensors[name].half() for name in ("x", "w")}
        if self._transposed:
            tensors["w"] = tensors["w"].t().contiguous().t()
        return tensors

    def _run(self, tensors: dict[str, Any]) -> Any:
        x, w, shape = tensors["x"], tensors["w"], self._problem.shape
        with _tf32(self._torch, _allows_tf32(self._problem)):
            if not self._is_conv:
                return self._torch.mm(x, w)
            return self._torch.nn.functional.conv2d(x, w, None, shape["STRIDE"], shape["PAD"])
