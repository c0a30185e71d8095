"""Nsight Compute's hardware counters for one launch of each of some kernels. The clocks are left alone."""

import csv
import io
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tuner.adapters import adapter_of
from tuner.compile import Binary
from tuner.devices.cuda import open_gpu
from tuner.devices.cuda.card import Card
from tuner.devices.program import Program
from tuner.judge import Judge
from tuner.validate.validator import Validator
from tuner.workers import WorkerDied, run_under

DURATION = "gpu__time_duration.sum"
TOTALS = {  # added over a variant's launches
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_written_bytes": "dram__bytes_write.sum",
    "shared_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
}
SHARES = {  # of the peak, in its longest launch
    "fma_share": "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active",
    "issue_share": "smsp__issue_active.avg.pct_of_peak_sustained_active",
    "l1_share": "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
    "dram_share": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "achieved_occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
}
STALLS = {
    "long_scoreboard": "waiting for global memory",
    "short_scoreboard": "waiting for shared or constant memory",
    "mio_throttle": "shared-memory queue full",
    "lg_throttle": "global-memory queue full",
    "math_pipe_throttle": "arithmetic pipe busy",
    "barrier": "waiting at a barrier",
    "wait": "waiting for an earlier result",
    "not_selected": "ready, but another warp went first",
    "dispatch_stall": "dispatch held up",
    "no_instruction": "waiting for instructions",
}
STALL_METRIC = "smsp__average_warps_issue_stalled_{}_per_issue_active.ratio"
SHOWN_STALLS = 3
SECONDS = 600
METRICS = [DURATION, *TOTALS.values(), *SHARES.values(), *map(STALL_METRIC.format, STALLS)]
MOST_LAUNCHES = 20  # of host code, which may make one for each image


class NoCounters(Exception):
    """ncu is missing or was refused. Its text says which."""


def ncu_path() -> str | None:
    return shutil.which("ncu") or shutil.which("ncu", path="/usr/local/cuda/bin")


def read_counters(judge: Judge, binaries: Sequence[Binary]) -> list[dict[str, Any]]:
    """One dictionary for each binary. They must all be of one problem."""
    if not ncu_path():
        raise NoCounters("Nsight Compute (ncu) is not installed; it comes with the CUDA Toolkit.")
    if not all(adapter_of(binary.source).has_counters(binary.source) for binary in binaries):
        raise NoCounters("Counters are read for a header's launches, and a host function names none.")
    if len(binaries) > 1 and any(binary.source.host for binary in binaries):
        return [counters for binary in binaries for counters in read_counters(judge, [binary])]
    try:
        output = judge.under_tool(SECONDS, run_ncu, binaries)
    except (TimeoutError, WorkerDied):
        raise NoCounters(f"Nsight Compute did not end within {SECONDS} s.") from None
    if binaries and binaries[0].source.host:  # only its run tells what it launches
        count = len(set(re.findall(r'(?m)^"(\d+)"', output)))
        (counters,) = parse(output, [count or 1])
        return [{key: value for key, value in counters.items() if key not in TOTALS or count < MOST_LAUNCHES}]
    return parse(output, [len(binary.source.launches) for binary in binaries])


def parse(output: str, launch_counts: Sequence[int]) -> list[dict[str, Any]]:
    return [_summary(launches) for launches in metrics_by_launch(output, launch_counts)]


def metrics_by_launch(output: str, launch_counts: Sequence[int]) -> list[list[dict[str, float]]]:
    """From what `ncu --csv` printed for that many launches of each variant in turn."""
    if "ERR_NVGPUCTRPERM" in output:
        raise NoCounters(
            "This user may not read the GPU's counters (ERR_NVGPUCTRPERM). Ask the administrator."
        )
    by_launch: dict[str, dict[str, float]] = defaultdict(dict)
    for row in csv.DictReader(
        io.StringIO("\n".join(line for line in output.splitlines() if line.startswith('"')))
    ):
        if row["Metric Value"] != "n/a":
            by_launch[row["ID"]][row["Metric Name"]] = float(row["Metric Value"].replace(",", ""))
    if len(by_launch) != sum(launch_counts):
        errors = [line for line in output.splitlines() if "ERROR" in line] or output.splitlines()[-1:]
        raise NoCounters(f"Nsight Compute gave no counters. {' '.join(errors[:1])}")
    launches = iter(by_launch.values())
    return [[next(launches) for _ in range(count)] for count in launch_counts]


def _summary(launches: Sequence[dict[str, float]]) -> dict[str, Any]:
    longest = max(launches, key=lambda metrics: metrics[DURATION])
    stalls = {reason: longest.get(STALL_METRIC.format(name), 0.0) for name, reason in STALLS.items()}
    main_stalls = sorted(stalls, key=lambda reason: -stalls[reason])[:SHOWN_STALLS]
    return {
        **{key: sum(m[name] for m in launches) for key, name in TOTALS.items() if name in longest},
        **{key: round(longest[name] / 100, 4) for key, name in SHARES.items() if name in longest},
        "stalls": [
            (reason, round(stalls[reason] / sum(stalls.values()), 3))
            for reason in main_stalls
            if stalls[reason]
        ],
    }


def launch_each(card: Card, binaries: Sequence[Binary]) -> None:
    """The program that ncu watches."""
    from cupy.cuda import runtime

    gpu = open_gpu(card)
    validator = Validator(gpu, binaries[0].source.problem)
    tensors = validator.tensors
    del validator  # ncu saves and restores all live memory around each pass
    for binary in binaries:
        program = Program(gpu, binary)
        buffers = program.bind(tensors)
        gpu.synchronize()
        runtime.profilerStart()
        program.run(buffers)
        gpu.synchronize()
        runtime.profilerStop()


def run_ncu(card: Card, binaries: Sequence[Binary], metrics: Sequence[str] = METRICS) -> str:
    options = ["--clock-control", "none", "--profile-from-start", "off", "--csv", "--print-units", "base"]
    if any(binary.source.host for binary in binaries):
        options += ["--target-processes", "all", "--launch-count", str(MOST_LAUNCHES)]
    names = ",".join(metrics)
    if card.arch.number >= 120:  # the RTX 50 series has other names for these
        names = names.replace("dram__bytes_", "dram__bytes_op_")
    _, output = run_under([str(ncu_path()), *options, "--metrics", names], launch_each, card, binaries)
    return output.replace("dram__bytes_op_", "dram__bytes_")
