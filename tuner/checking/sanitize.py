"""Runs a kernel under NVIDIA's compute-sanitizer, which sees stray accesses and races that leave no trace."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tuner.compile import Binary
from tuner.devices.cuda import open_gpu
from tuner.devices.cuda.card import Card
from tuner.devices.program import Program
from tuner.judge import Judge
from tuner.validate.inputs import fill_with_test_data
from tuner.verdict import Rejected, Status, Verdict
from tuner.workers import WorkerDied, run_under
from variants import Source, UserError

TOOLS = {"memcheck": Status.CRASH, "racecheck": Status.WRONG, "synccheck": Status.WRONG}
SECONDS = 120
SHOWN_LINES = 4


def sanitizer_path() -> str | None:
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")


def sanitize(judge: Judge, source: Source) -> Verdict:
    try:
        judge.under_tool(SECONDS, _run_tools, judge.compile(source, line_numbers=True))
    except Rejected as rejected:
        return Verdict(rejected.status, rejected.message)
    except (TimeoutError, WorkerDied):
        return Verdict(Status.TIMEOUT, f"compute-sanitizer did not end within {SECONDS} s.")
    return Verdict(Status.OK, f"compute-sanitizer's {', '.join(TOOLS)} found nothing.")


def launch_once(card: Card, binary: Binary) -> None:
    """The program that the sanitizer watches. It has no guard bands, which would pass for data."""
    gpu, problem = open_gpu(card), binary.source.problem
    tensors = {
        name: gpu.allocate_bare(tensor.size, problem.dtype_of(tensor))
        for name, tensor in problem.tensors.items()
    }
    for tensor in problem.with_role("input", "weight"):
        fill_with_test_data(tensors[tensor.name], tensor, np.random.default_rng())
    program = Program(gpu, binary)
    program.run(program.bind(tensors))
    gpu.synchronize()


def _run_tools(card: Card, binary: Binary) -> None:
    options = ["--show-backtrace=no", "--print-limit=1", "--report-api-errors=no"]
    commands = [[str(sanitizer_path()), "--tool", tool, *options] for tool in TOOLS]
    with ThreadPoolExecutor(1 if card.is_exclusive else len(TOOLS)) as threads:
        runs = threads.map(lambda command: run_under(command, launch_once, card, binary), commands)
    for tool, (status, output) in zip(TOOLS, runs, strict=True):
        lines = re.findall(r"(?m)^========= *(?!COMPUTE-SANITIZER$)(\S.*)$", output)
        if any(re.search(r"kernel\.cu:\d+| at .*\+0x", line) for line in lines):
            report = binary.source.locate("\n".join(lines[:SHOWN_LINES]))
            raise Rejected(TOOLS[tool], f"compute-sanitizer's {tool}: {report}")
        if status or not re.search(r"SUMMARY: 0 ", output):
            cause = (lines or output.strip().splitlines() or ["no output"])[0]
            raise UserError(f"compute-sanitizer cannot run here ({cause}). Use `check --device emulator`.")
