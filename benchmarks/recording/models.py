"""Records `optimize` beside `torch.compile`, in cells with names like "resnet50 fp16 32".

The peer has frozen weights, every cuDNN algorithm and the better layout, and is the bare replay of a CUDA
graph. Ours is called as a user calls it, with its copies of the input and the output.
"""

import re
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import product
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from threading import Barrier
from typing import Any

import torch

from experiments.peers import replayer
from kernellab import optimize
from kernellab.pytorch.agreement import distance
from kernellab.pytorch.build import wall_us
from kernellab.pytorch.graph.layers import MEMORY_FORMATS
from recording.architectures import IMAGE, make
from tuner import Store
from tuner.devices.cuda.card import cards

AT_ONCE = 11  # cells, which share the cores while they get ready, and are timed when all are
HEADINGS = ("Cell", "Frozen µs", "Following µs", "`torch.compile` µs", "Speedup", "Error", "Ready in s")


def compiled_replay(model: torch.nn.Module, x: torch.Tensor, layout: str) -> Callable[[], None]:
    model, x = (deepcopy(each).to(memory_format=MEMORY_FORMATS[layout]) for each in (model, x))
    options = {"freezing": True, "layout_optimization": layout == "nhwc"}
    compiled, graph = torch.compile(model, options=options), torch.cuda.CUDAGraph()
    with torch.backends.cudnn.flags(True, True, 0, allow_tf32=torch.backends.cudnn.allow_tf32):
        torch.conv2d(*x.new_ones(2, 1, 1, 1, 1))  # loads cuDNN
        with cards()[0].reserved():  # so that cuDNN finds its algorithms on a quiet card
            expected = model(x)
            torch.cuda.synchronize()
        for _ in range(3):
            compiled(x)
        with cards()[0].reserved():
            with torch.cuda.graph(graph):
                y = compiled(x)
            graph.replay()
            assert distance([y], [expected]) < 0.1
    return replayer(graph, (compiled, x, y))


@torch.no_grad()
def record(folder: str, others: Barrier, *cell: Any) -> str:
    """Compilers use the card without reserving it, and so does a process that ends."""
    try:
        try:
            measure = prepare(folder, *cell)
        finally:
            others.wait()
        return measure()
    finally:
        others.wait()


def prepare(folder: str, group: dict[str, Any], name: str, precision: str, batch: int) -> Callable[[], str]:
    torch.set_num_threads(2)
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    dtype = torch.half if precision == "fp16" else torch.float
    model, x = make(name).to("cuda", dtype), torch.randn(batch, *IMAGE).to("cuda", dtype)
    # The peer comes first, since cuDNN keeps the first algorithm that it has found for a shape.
    peers = {layout: compiled_replay(model, x, layout) for layout in MEMORY_FORMATS}
    if precision != "fp32":
        x = x.contiguous(memory_format=torch.channels_last)
    with TemporaryDirectory() as empty:
        start = time.monotonic()
        frozen = optimize(model, (x,), group.get("seconds"), frozen=True, results=empty, name=name)
        ready_s = time.monotonic() - start
        print(f"{name} {precision} {batch} is ready.", file=sys.stderr)
        following = optimize(model, (x,), group.get("seconds"), results=empty, name=name)
    assert frozen.record
    assert following.is_optimized

    def measure() -> str:
        with cards()[0].reserved():
            calls = [partial(frozen, x), partial(following, x), *peers.values()]
            frozen_us, following_us, *peers_us = wall_us(calls, calls=50 if batch == 1 else 10)
        details = frozen.record.details | {
            "peer": "torch.compile",
            "peer_us": min(peers_us),
            "layouts_us": dict(zip(peers, peers_us, strict=True)),
            "following_us": following_us,
            "ready_s": ready_s,
            "group": group["name"],
        }
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        Store(folder).append(replace(frozen.record, time_us=frozen_us, details=details, created=now))
        return (
            f"| {name} {precision} {batch} | {frozen_us:,.0f} | {following_us:,.0f} | {min(peers_us):,.0f} | "
            f"{min(peers_us) / frozen_us:.2f}× | {frozen.record.rel_error:.1e} | {ready_s:.0f} |"
        )

    return measure


def main(folder: str, pattern: str = "", *, groups: Sequence[dict[str, Any]]) -> None:
    print(f"| {' | '.join(HEADINGS)} |\n{'| --- ' * len(HEADINGS)}|", flush=True)
    done = {(r.workload, r.precision, r.batch) for r in Store(folder).read(["model"])}
    cells = [
        (group, *cell)
        for group in groups
        for cell in product(group["models"], group["precisions"], group["batches"])
        if cell not in done and re.search(pattern, " ".join(map(str, (*cell, group["name"]))))
    ]
    context = get_context("spawn")
    for wave in (cells[first : first + AT_ONCE] for first in range(0, len(cells), AT_ONCE)):
        with context.Manager() as manager, ProcessPoolExecutor(len(wave), context) as pool:
            barrier = manager.Barrier(len(wave))
            running = {pool.submit(record, folder, barrier, *cell): cell[1:] for cell in wave}
            for cell in as_completed(running):
                if error := cell.exception():
                    print(running[cell], *traceback.format_exception(error), flush=True)
                else:
                    print(cell.result(), flush=True)
