"""The steps that optimize one graph for one shape: fuse, tune, compile, replay, check and record."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch.fx import Node

from kernellab.export.libraries import dtype_name
from kernellab.pytorch.agreement import check_outputs
from kernellab.pytorch.choosing.tuning import Tuning
from kernellab.pytorch.graph.between import Forward
from kernellab.pytorch.graph.capture import Captured
from kernellab.pytorch.graph.flat import Outputs
from kernellab.pytorch.graph.fusion import fuse
from kernellab.pytorch.graph.partition import partition
from kernellab.pytorch.kernels import on_pytorch_stream
from kernellab.pytorch.replay import Plan, Replay
from kernellab.pytorch.settings import Options, Unsupported, first_line, precision_of
from tuner import Judge, Record, Store
from tuner.devices.cuda.card import obstacle
from tuner.judge import EMULATOR
from tuner.sweep.recorder import Recorder
from tuner.timing import graphs
from variants.cards import HOPPER, Architecture
from variants.model.precision import DTYPES, PRECISIONS, Precision

CALLS, ROUNDS = 3, 5

_building = threading.RLock()


def place_of(tensors: Sequence[Any], options: Options) -> Any:
    """Returns the one device that the tensors are on. Raises Unsupported if our kernels cannot run there."""
    place, *others = sorted({x.device for x in tensors}, key=str)
    if others:
        raise Unsupported(f"its weights and inputs are on both {place} and {others[0]}")
    if place.type != (wanted := "cpu" if options.device == EMULATOR else "cuda"):
        raise Unsupported(f"it is on {place}. Move it and its inputs with .to({wanted!r})")
    if place.type == "cuda" and (reason := obstacle(place.index)):
        raise Unsupported(f"our kernels cannot run here. {reason.removesuffix('.')}")
    if torch.is_autocast_enabled(place.type):
        raise Unsupported("autocast is on. Convert the model and its inputs with .half() instead")
    if any(x.layout != torch.strided or type(x) not in (torch.Tensor, torch.nn.Parameter) for x in tensors):
        raise Unsupported("it has a sparse tensor, or one of a class of its own")
    return place


@contextmanager
def building(place: Any) -> Iterator[None]:
    """One thread at a time, on that device. The buffers that are made can be written in any mode."""
    device = torch.cuda.device(place) if place.type == "cuda" else nullcontext()
    with _building, device, torch.inference_mode(False), torch.no_grad():
        yield


def build(
    captured: Captured, original: Any, tensors: Sequence[Any], names: Mapping[int, str], options: Options,
    frozen: bool = False,
) -> tuple[Replay, Record]:  # fmt: skip
    """Raises Unsupported if the graph is better left to PyTorch. `names` are its weights', by address."""
    inputs = [position for position, node in enumerate(captured.placeholders) if node in captured.live]
    example, weights = tensors[inputs[0]], _weights(captured, tensors)
    with Judge(options.device or "cuda", [example.device.index or 0]) as judge:
        recorder = Recorder(judge, Store(options.results))
        dtype, precision = _number_types([*weights.values(), example], judge.arch)
        # Tensor cores want channels last. Our kernels for plain arithmetic, Winograd among them, want NCHW.
        layout = "nhwc" if precision.allows_tensor_cores else "nchw"
        name_of = partial(_name_of, {node: names.get(x.data_ptr(), "") for node, x in weights.items()})
        tuning = Tuning(fuse(captured, layout, judge.arch, name_of), recorder)
        parts = partition(captured, tuning.run(options.seconds, options.storage))
        kernels = tuning.kernels()
    parts.forward = Forward(parts.forward, example.device)
    plan = Plan(parts, inputs, layout, Outputs(original, tensors, may_alias=not frozen))
    replays = _replays(plan, tensors, judge)
    with judge.card.reserved() if judge.card else nullcontext(), on_pytorch_stream(example.device):
        replay = _fastest(replays)
        error = check_outputs(original, replay, tensors, inputs, precision.tolerance)
        calls = [partial(original, *tensors), partial(replay, tensors)]
        before_us, after_us = wall_us(calls) if judge.card else (None, None)
    details = {"dtype": dtype, "layout": layout, "overlaps": replay.plan.overlaps, "eager_us": before_us}
    record = recorder.add(
        "model",
        workload=options.name,
        batch=len(example) if example.dim() else 1,
        precision=precision.name,
        variant="optimize",
        time_us=after_us,
        rel_error=error,
        details=details | {"layers": list(map(asdict, tuning.rows())), "kernels": kernels},
    )
    if after_us and before_us and after_us > before_us:
        raise Unsupported(f"it takes {before_us:,.0f} µs there, and {after_us:,.0f} µs on our kernels")
    return replay, record


def wall_us(functions: Sequence[Callable[[], object]], calls: int = CALLS) -> list[float]:
    """Times calls back to back, with Python's share."""
    replays = [graphs.call_directly(lambda _, call=call: call(), calls) for call in functions]  # type: ignore[misc]
    with on_pytorch_stream(torch.device("cuda")):
        return [timing.time_us for timing in graphs.side_by_side(None, replays, graphs.Mode.HOST, ROUNDS)]


def _replays(plan: Plan, tensors: Sequence[Any], judge: Judge) -> list[Replay]:
    can_overlap = judge.card and judge.arch.number >= HOPPER.number
    plans = [plan, replace(plan, overlaps=True)] if can_overlap else [plan]
    try:
        return [Replay(each, tensors) for each in plans]
    except RuntimeError as error:
        raise Unsupported(f"it cannot be replayed as a CUDA graph ({first_line(error)})") from None


def _fastest(replays: Sequence[Replay]) -> Replay:
    """Overlapping launches do not always gain: blocks that start early may be spread less evenly."""
    if len(replays) == 1:
        return replays[0]
    timed = [graphs.Replay(replay.graph.launch) for replay in replays if replay.graph]
    apart, overlapping = graphs.side_by_side(None, timed, graphs.Mode.WARM, ROUNDS)
    return replays[overlapping.time_us < apart.time_us]


def _weights(captured: Captured, tensors: Sequence[Any]) -> dict[Node, Any]:
    given = {
        node: x for node, x in zip(captured.placeholders, tensors, strict=True) if node not in captured.live
    }
    return given | {
        n: attrgetter(n.target)(captured.module) for n in captured.graph.find_nodes(op="get_attr")
    }


def _name_of(names: Mapping[Node, str], node: Node) -> str:
    """Returns the name of the first weight that the node is made of."""
    while node not in names and node.all_input_nodes:
        node = node.all_input_nodes[0]
    return names.get(node, "")


def _number_types(tensors: Collection[Any], arch: Architecture) -> tuple[str, Precision]:
    """Returns the dtype and the precision of the largest tensor that holds floats."""
    floats = [x for x in tensors if dtype_name(x.dtype) in DTYPES]
    dtype = max(floats, key=torch.numel).dtype if floats else torch.float32
    return dtype_name(dtype), PRECISIONS[
        precision_of("conv", dtype, arch) or DTYPES[dtype_name(dtype)].precision
    ]
