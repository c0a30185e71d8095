"""Records `optimize` beside `torch.compile`.

Each of the 18 cells is tuned for `seconds`, and a pattern picks cells by names like "resnet50 fp16 32". The
peer has frozen weights, every cuDNN algorithm and the better layout, and is the bare replay of a CUDA graph.
Ours is called as a user calls it, with its copies of the input and the output. It needs torchvision.
"""

import re
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial

import torch
import torchvision

from experiments.peers import replayer
from experiments.targets import MODEL_TARGETS
from kernellab import optimize
from kernellab.pytorch.agreement import distance
from kernellab.pytorch.build import wall_us
from kernellab.pytorch.layers import MEMORY_FORMATS
from tuner import Store
from tuner.devices.cuda.card import cards


def alive(model: torch.nn.Module, x: torch.Tensor) -> torch.nn.Module:
    """Sets BatchNorm statistics from data. With the initial ones, the output hardly depends on the input."""
    for norm in model.modules():
        if isinstance(norm, torch.nn.modules.batchnorm._BatchNorm):
            norm.momentum = 1.0
            norm.weight.uniform_(0.2, 0.6)
            norm.bias.uniform_(0, 0.5)
    model.train()(x)
    return model.eval()


def compiled_replay(model: torch.nn.Module, x: torch.Tensor, layout: str) -> Callable[[], None]:
    model, x = (deepcopy(each).to(memory_format=MEMORY_FORMATS[layout]) for each in (model, x))
    options = {"freezing": True, "layout_optimization": layout == "nhwc"}
    compiled, graph = torch.compile(model, options=options), torch.cuda.CUDAGraph()
    with torch.backends.cudnn.flags(True, True, 0, allow_tf32=torch.backends.cudnn.allow_tf32):
        for _ in range(3):
            compiled(x)
        with cards()[0].reserved():
            with torch.cuda.graph(graph):
                y = compiled(x)
            graph.replay()
            assert distance([y], [model(x)]) < 0.1
    return replayer(graph, (compiled, x, y))


@cache
def on_the_cpu(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    return alive(torchvision.models.get_model(name), torch.randn(4, 3, 224, 224))


def cell(name: str, precision: str, batch: int) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    dtype = torch.half if precision == "fp16" else torch.float
    return deepcopy(on_the_cpu(name)).to("cuda", dtype), torch.randn(batch, 3, 224, 224).to("cuda", dtype)


def record(
    folder: str,
    seconds: float,
    name: str,
    precision: str,
    batch: int,
    layouts: Iterable[str] = MEMORY_FORMATS,
) -> None:
    model, x = cell(name, precision, batch)
    torch.compiler.reset()
    # The peer comes first, since cuDNN keeps the first algorithm that it has found for a shape.
    peers = [compiled_replay(model, x, layout) for layout in layouts]
    fast = optimize(model, (x,), seconds, results=folder, name=name)
    assert fast.is_optimized
    assert fast.record
    x = x.contiguous(memory_format=MEMORY_FORMATS[fast.record.details["layout"]])
    with cards()[0].reserved():
        ours_us, *peers_us = wall_us([partial(fast, x), *peers], calls=50 if batch == 1 else 10)
    details = {**fast.record.details, "peer": "torch.compile", "peer_us": min(peers_us)}
    details["layouts_us"] = dict(zip(layouts, peers_us, strict=True))
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    Store(folder).append(replace(fast.record, time_us=ours_us, details=details, created=now))
    print(
        f"| `{name}` | {precision} | {batch} | {ours_us:,.0f} | {min(peers_us):,.0f} | "
        f"{min(peers_us) / ours_us:.2f}× | {fast.record.rel_error:.1e} |",
        flush=True,
    )


@torch.no_grad()
def main(folder: str, pattern: str = "", *, seconds: float) -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {seconds} s of tuning for each\n")
    print(
        "| Model | Precision | Batch | Ours µs | `torch.compile` µs | Speedup | Error |\n"
        + "| --- " * 7
        + "|"
    )
    for each in MODEL_TARGETS:
        if re.search(pattern, " ".join(map(str, each))):
            record(folder, seconds, *each)
