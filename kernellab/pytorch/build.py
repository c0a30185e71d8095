"""The steps of `optimize`: capture, fuse, tune, replay, check and record."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from kernellab.export.libraries import dtype_name
from kernellab.pytorch import overlap
from kernellab.pytorch.agreement import check_outputs
from kernellab.pytorch.capture import Captured, Unsupported, first_line
from kernellab.pytorch.fusion import fuse
from kernellab.pytorch.optimized import Optimized, flattened
from kernellab.pytorch.replay import Replay
from kernellab.pytorch.settings import precision_of
from kernellab.pytorch.timing import wall_us
from kernellab.pytorch.tuning import Tuning, reserved
from tuner import Judge, Store
from tuner.devices.cuda.card import obstacle
from tuner.judge import EMULATOR
from tuner.sweep.recorder import Recorder
from variants import UserError
from variants.model.precision import DTYPES, PRECISIONS, Precision


@dataclass(frozen=True)
class Request:
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    name: str
    seconds: float | None
    store: Store
    storage: str | None
    device: str


def build(fast: Optimized, request: Request) -> None:
    """Raises Unsupported if the model is better left to PyTorch."""
    place = _place_of(fast.original, tree_leaves((request.args, request.keywords)), request.device)
    with Judge(request.device, [place.index or 0]) as judge, _aside(place):
        _build(fast, request, Recorder(judge, request.store))


def _place_of(model: Any, inputs: Sequence[Any], device: str) -> Any:
    if not (tensors := [x for x in inputs if isinstance(x, torch.Tensor)]):
        raise UserError("The example inputs hold no tensor. Pass those that the model is called with.")
    place, *others = sorted({t.device for t in (*tensors, *model.parameters())}, key=str)
    if others:
        raise Unsupported(f"its weights and inputs are on both {place} and {others[0]}")
    if place.type != (wanted := "cpu" if device == EMULATOR else "cuda"):
        raise Unsupported(f"it is on {place}. Move it and its inputs with .to({wanted!r})")
    if place.type == "cuda" and (reason := obstacle(place.index)):
        raise Unsupported(f"our kernels cannot run here. {reason.removesuffix('.')}")
    if torch.is_autocast_enabled(place.type):
        raise Unsupported("autocast is on. Convert the model and its inputs with .half() instead")
    return place


@contextmanager
def _aside(place: Any) -> Iterator[None]:
    """On a stream of its own, as capturing needs. Its buffers can be written in any mode."""
    stream = torch.cuda.Stream(place) if place.type == "cuda" else None
    if stream:
        torch.cuda.synchronize(place)
    with torch.inference_mode(False), torch.no_grad(), torch.cuda.stream(stream), overlap.switched(True):
        yield
        if stream:
            torch.cuda.synchronize(place)
            torch.cuda.empty_cache()  # of the many graphs that were only timed


def _build(fast: Optimized, request: Request, recorder: Recorder) -> None:
    model, args, keywords = fast.original, request.args, request.keywords
    inputs, form = flattened(args, keywords)
    example = next(x for x in inputs if isinstance(x, torch.Tensor))
    dtype, precision = _number_types([*model.parameters(), example])
    # Tensor cores want channels last. Our kernels for plain arithmetic, Winograd among them, want NCHW.
    layout = "nhwc" if precision.allows_tensor_cores else "nchw"
    captured = Captured(model, args, keywords)
    with reserved(recorder.judge):
        layers = fuse(captured, layout)
    module = captured.module()
    (tuning := Tuning(layers, example.device, recorder)).run(request.seconds, request.storage)

    with reserved(recorder.judge):
        expected = tree_leaves(model(*args, **keywords))
        for contest in tuning.contests.values():
            contest.install()
        replay = _fastest(partial(Replay, module, layers, inputs, expected, layout), inputs, recorder.judge)
        fast.adopt(replay, form, captured.result_spec)
        error = check_outputs(model, fast, args, keywords, precision.tolerance)
        calls = [partial(each, *args, **keywords) for each in (model, fast.forward)]
        before_us, after_us = wall_us(calls) if example.is_cuda else (None, None)
    details = {"dtype": dtype, "layout": layout, "overlaps": replay.overlaps, "eager_us": before_us}
    fast.record = recorder.add(
        "model",
        workload=request.name,
        batch=len(example) if example.dim() else 1,
        precision=precision.name,
        variant="optimize",
        time_us=after_us,
        rel_error=error,
        details=details | {"layers": list(map(asdict, tuning.rows())), "kernels": tuning.kernels()},
    )
    if after_us and before_us and after_us > before_us:
        raise Unsupported(f"it takes {before_us:,.0f} µs there, and {after_us:,.0f} µs on our kernels")


def _number_types(tensors: Sequence[Any]) -> tuple[str, Precision]:
    """Those of the first that holds floats."""
    dtype = next((t.dtype for t in tensors if dtype_name(t.dtype) in DTYPES), torch.float32)
    return dtype_name(dtype), PRECISIONS[precision_of("conv", dtype) or DTYPES[dtype_name(dtype)].precision]


def _fastest(replay: Callable[[bool], Replay], inputs: list[Any], judge: Judge) -> Replay:
    """With and without overlapping launches: blocks that start early may be spread less evenly."""
    try:
        if not judge.card or judge.arch.number < overlap.FIRST_ARCH:
            return replay(False)
        both = replay(False), replay(True)
    except RuntimeError as error:
        raise Unsupported(f"its graph cannot be replayed ({first_line(error)})") from None
    apart_us, overlapping_us = wall_us([partial(each, inputs) for each in both])
    return both[overlapping_us < apart_us]
