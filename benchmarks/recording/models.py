"""Records `optimize` beside `torch.compile`, in cells with names like "resnet50 fp16 32".

The peer has frozen weights, every cuDNN algorithm and the better layout, and is the bare replay of a CUDA
graph. Ours is called as a user calls it, with its copies of the input and the output.
"""

import os
import re
import signal
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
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

AT_ONCE = 14  # cells, which share the cores and take turns on the GPU
QUIET_S, LONGEST_ANSWER_S, LONGEST_WAIT_S = 0.1, 0.0005, 60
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


def wait_until_quiet() -> None:
    """The card goes on with what the stopped cells have queued, and meanwhile answers only in its turns."""
    counter, since = torch.zeros(1, device="cuda"), time.monotonic()
    deadline = since + LONGEST_WAIT_S
    while (asked := time.monotonic()) < since + QUIET_S:
        if asked > deadline:
            raise TimeoutError(
                f"The card is still busy after {LONGEST_WAIT_S} s, so this cell was not timed. "
                "Stop whatever else uses the card, and record again."
            )
        counter.add_(1).item()
        if time.monotonic() > asked + LONGEST_ANSWER_S:
            since = time.monotonic()


@contextmanager
def others_paused(running: Path) -> Iterator[None]:
    """Inductor uses the card without reserving it, so the other cells are stopped while one is timed."""

    def send(number: int) -> None:
        for process in {int(file.name) for file in running.iterdir()} - {os.getpid()}:
            with suppress(ProcessLookupError):
                if os.getpgid(process) == os.getpgrp():  # the id of a cell that has ended may be used again
                    os.kill(process, number)

    with cards()[0].reserved():
        send(signal.SIGSTOP)
        try:
            wait_until_quiet()
            yield
        finally:
            send(signal.SIGCONT)


@torch.no_grad()
def record(folder: str, running: Path, group: dict[str, Any], name: str, precision: str, batch: int) -> str:
    (running / str(os.getpid())).touch()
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
        following = optimize(model, (x,), group.get("seconds"), results=empty, name=name)
    assert frozen.record
    assert following.is_optimized
    with others_paused(running):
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


def main(folder: str, pattern: str = "", *, groups: Sequence[dict[str, Any]]) -> None:
    print(f"| {' | '.join(HEADINGS)} |\n{'| --- ' * len(HEADINGS)}|", flush=True)
    done = {(r.workload, r.precision, r.batch) for r in Store(folder).read(["model"])}
    pool = ProcessPoolExecutor(AT_ONCE, get_context("spawn"), max_tasks_per_child=1)
    with TemporaryDirectory() as running, pool:
        cells = {
            pool.submit(record, folder, Path(running), group, *cell): cell
            for group in groups
            for cell in product(group["models"], group["precisions"], group["batches"])
            if cell not in done and re.search(pattern, " ".join(map(str, (*cell, group["name"]))))
        }
        for cell in as_completed(cells):
            if error := cell.exception():
                print(cells[cell], *traceback.format_exception(error), flush=True)
            else:
                print(cell.result(), flush=True)
