"""Runs a kernel under NVIDIA's compute-sanitizer, which sees stray accesses and races that leave no trace."""

import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tuner.compile import Binary
from tuner.devices.cuda.card import Card
from tuner.devices.program import Program
from tuner.judge import Judge
from tuner.validate.validator import fill_with_test_data
from tuner.verdict import Rejected, Status, Verdict
from tuner.workers.process import Worker, WorkerDied
from variants import Source, UserError

TOOLS = {"memcheck": Status.CRASH, "racecheck": Status.WRONG, "synccheck": Status.WRONG}
SECONDS = 120
SHOWN_LINES = 4


def sanitizer_path() -> str | None:
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")


def sanitize(judge: Judge, source: Source) -> Verdict:
    assert judge.card, "compute-sanitizer needs a GPU"
    worker = Worker()  # so that the sanitizer ends with this process, however that ends
    try:
        binary = judge.compile(source, line_numbers=True)
        with judge.card.reserved():
            worker.call(SECONDS, _run_tools, judge.card, binary)
    except Rejected as rejected:
        return Verdict(rejected.status, rejected.message)
    except (TimeoutError, WorkerDied):
        return Verdict(Status.TIMEOUT, f"compute-sanitizer did not end within {SECONDS} s.")
    finally:
        worker.close()
    return Verdict(Status.OK, f"compute-sanitizer's {', '.join(TOOLS)} found nothing.")


def launch_once(job_path: str) -> None:
    """The program that the sanitizer watches. It has no guard bands, which would pass for data."""
    from tuner.devices.cuda.device import Gpu

    card, binary = pickle.loads(Path(job_path).read_bytes())
    gpu, problem = Gpu(card), binary.source.problem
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
    with tempfile.NamedTemporaryFile() as job:
        Path(job.name).write_bytes(pickle.dumps((card, binary)))
        entry = f"from tuner.validate.sanitize import launch_once; launch_once({job.name!r})"
        options = ["--show-backtrace=no", "--print-limit=1", "--report-api-errors=no"]
        runs = {
            tool: subprocess.Popen(
                [str(sanitizer_path()), "--tool", tool, *options, sys.executable, "-P", "-c", entry],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for tool in TOOLS
        }
        outputs = {tool: run.communicate()[0] for tool, run in runs.items()}
    for tool, output in outputs.items():
        lines = re.findall(r"(?m)^========= *(?!COMPUTE-SANITIZER$)(\S.*)$", output)
        if any(re.search(r"kernel\.cu:\d+| at .*\+0x", line) for line in lines):
            report = binary.source.locate("\n".join(lines[:SHOWN_LINES]))
            raise Rejected(TOOLS[tool], f"compute-sanitizer's {tool}: {report}")
        if runs[tool].returncode or not re.search(r"SUMMARY: 0 ", output):
            cause = (lines or output.strip().splitlines() or ["no output"])[0]
            raise UserError(f"compute-sanitizer cannot run here ({cause}). Use `check --device emulator`.")
