"""Times and validates a layer's kernels. On a card this runs in a worker, apart from the user's process."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from experiments.peers import as_tensor, using_tf32
from kernellab.pytorch.graph.layers import MEMORY_FORMATS, Layer
from kernellab.pytorch.graphs import captured
from kernellab.pytorch.settings import allows_tf32
from tuner.compile import Binary
from tuner.devices.base import Buffer, Device
from tuner.devices.program import Program
from tuner.runtime.driver import setting
from tuner.runtime.launch import OVERLAP
from tuner.timing import graphs
from tuner.validate.validator import Validator
from variants import Problem

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

RUNS, ROUNDS = 10, 3


def set_up(gpu: "Gpu") -> None:
    """Loads PyTorch and cuDNN, while the first kernels compile."""
    with _pytorch(gpu):
        torch.conv2d(*torch.ones(2, 1, 1, 1, 1, device=gpu.card.index))


def time_kernels(gpu: "Gpu", layer: Layer, binaries: Sequence[Binary]) -> list[float]:
    """As in a model, the input has just been in L2, and each launch may overlap the one before it."""
    tensors, programs = _random_tensors(gpu, layer.problem), [Program(gpu, binary) for binary in binaries]

    def time_us(program: Program) -> float:
        buffers = program.bind(tensors)
        with setting(OVERLAP, True):
            return _warm_us(graphs.capture(lambda _: program.run(buffers), RUNS))

    return list(map(time_us, programs))


def time_pytorch(gpu: "Gpu", layer: Layer) -> float:
    """Times what Inductor makes of the layer: the library's call, and one pass each before and after it."""
    problem, buffers = layer.problem, _random_tensors(gpu, layer.problem)
    is_tf32 = problem.precision.name == "tf32"
    needs_switch = problem.dtype == "float32" and is_tf32 != allows_tf32(problem.operation.name)
    with _pytorch(gpu), using_tf32(torch, is_tf32) if needs_switch else nullcontext():
        inputs, weights = _arguments(layer, buffers)
        x = inputs["x"][:, : problem.shape["C"]] if problem.shape.get("X_GAP") else inputs["x"]
        has_pass = bool(layer.activation.steps)
        if weights and weights[0].dim() == 4:  # cuDNN is not given the bias
            has_pass |= weights[1] is not None
            weights = [weights[0].contiguous(memory_format=MEMORY_FORMATS[problem.layout]), None]
        elif weights:
            weights[0] = weights[0].t().contiguous().t()  # as nn.Linear has it

        def run(_: int) -> None:
            y = layer.function(x.relu() if inputs.keys() - {"x", "residual"} else x, *weights)
            if "residual" in inputs:
                y.add_(inputs["residual"])
            elif has_pass:
                y.relu_()

        graph = captured(graphs.call_directly(run, RUNS).launch, x.device)
        return _warm_us(graphs.Replay(graph.launch, RUNS))


def validate(device: Device, layer: Layer, binary: Binary) -> None:
    """Raises Rejected unless the kernel gives what PyTorch does in float64."""
    validator = Validator(cast(Device, _WithPyTorchReference(device, layer)), layer.problem)
    with setting(OVERLAP, True):
        validator.validate(Program(device, binary), again=hasattr(device, "card"))


class _WithPyTorchReference:
    """A device whose reference is the layer itself, which is quicker and has any generated activation."""

    def __init__(self, device: Any, layer: Layer) -> None:
        self._device, self._layer = device, layer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def uses_numpy(self, problem: Problem) -> bool:
        return False

    def reference(
        self, problem: Problem, given: Mapping[str, Buffer], scalars: object = None
    ) -> dict[str, Buffer]:
        layer, y = self._layer, problem.tensors["y"]
        expected = self._device.allocate(y.size, np.float64)
        with _pytorch(self._device):
            wide = tree_map_only(torch.Tensor, torch.Tensor.double, _arguments(layer, given))
            result = layer.by_pytorch(*wide)
            layer.in_pytorch_order("y", as_tensor(expected, y.shape))[:, : result.shape[1]] = result
        return {"y": expected}


def _arguments(layer: Layer, buffers: Mapping[str, Buffer]) -> tuple[dict[str, Any], list[Any]]:
    """Returns the inputs and the weights as PyTorch takes them, with None for an absent bias."""
    problem = layer.problem
    tensors = {name: as_tensor(buffer, problem.tensors[name].shape) for name, buffer in buffers.items()}
    inputs = {x.name: layer.in_pytorch_order(x.name, tensors[x.name]) for x in problem.with_role("input")}
    return inputs, [tensors[weight.name] if weight.scale else None for weight in problem.with_role("weight")]


def _random_tensors(gpu: "Gpu", problem: Problem) -> dict[str, Buffer]:
    buffers: dict[str, Buffer] = {}
    for seed, (name, tensor) in enumerate(problem.tensors.items()):
        buffers[name] = gpu.allocate(tensor.size, problem.dtype_of(tensor))
        buffers[name].randomize(seed, tensor.scale)
    return buffers


def _warm_us(replay: graphs.Replay) -> float:
    graphs.sample(None, [replay] * ROUNDS, graphs.Mode.WARM)
    return min(replay.samples_us)


@contextmanager
def _pytorch(device: Any) -> Iterator[None]:
    """Puts PyTorch on the device's stream, and changes none of its settings."""
    if not hasattr(device, "card"):
        yield
        return
    try:
        with torch.cuda.stream(torch.cuda.ExternalStream(device.stream.ptr, device.card.index)):
            yield
        torch.cuda.empty_cache()  # the next job's memory comes from CuPy
    except torch.OutOfMemoryError:
        raise MemoryError from None
