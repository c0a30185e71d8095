"""Configurations a minute: our sweep beside Kernel Tuner, on the same kernel and configurations.

    uv run --group benchmark python benchmarks/throughput.py

Both start with empty caches and use CuPy and NVRTC. The clock runs from the call to the last result.
Ours validates every configuration twice; Kernel Tuner runs with its defaults and does not validate.
"""

import os
import tempfile
import time

import numpy as np

from experiments import find_problem
from tuner import Judge, Plan, Status, Store
from tuner.sweep.recorder import Recorder
from tuner.sweep.schedule import run_sweep
from tuner.sweep.trials import LiveTrials
from variants import Config, load_variant, render

PROBLEM, VARIANT = find_problem("conv1"), load_variant("coarsened")


def ours(folder: str) -> tuple[list[Config], float]:
    start = time.perf_counter()
    with Judge("cuda") as judge:
        recorder = Recorder(judge, Store(folder))
        assert recorder.ceilings  # a first sweep measures them, so their time counts
        records = run_sweep([VARIANT], LiveTrials(recorder, PROBLEM), Plan(trials=10**6), {}, lambda _: None)
        seconds = time.perf_counter() - start
    assert all(record.status is Status.OK for record in records)
    best_us = min(record.time_us for record in records)
    print(f"{judge.name}, {len(os.sched_getaffinity(0))} cores; our best {best_us:.1f} µs")
    return [record.config for record in records], seconds


def theirs(configs: list[Config]) -> float:
    from kernel_tuner import tune_kernel

    sources = {tuple(config.values()): render(VARIANT, PROBLEM, config) for config in configs}

    def source_of(params):
        return sources[tuple(params[name] for name in VARIANT.params)]

    generator = np.random.default_rng(0)
    arrays = {
        name: t.scale * generator.standard_normal(t.size, np.float32) for name, t in PROBLEM.tensors.items()
    }
    launch = next(iter(sources.values())).launches[0]
    start = time.perf_counter()
    results, _ = tune_kernel(
        launch.kernel,
        lambda params: source_of(params).text,
        lambda params: source_of(params).launches[0].grid,
        [arrays[arg] if isinstance(arg, str) else np.int32(arg) for arg in launch.args],
        {name: list(values) for name, values in VARIANT.params.items()},
        grid_div_x=[],
        grid_div_y=[],
        grid_div_z=[],
        block_size_names=["BLOCK_X", "BLOCK_Y"],
        restrictions=[f"(BLOCK_X, BLOCK_Y, COARSEN) in {tuple(sources)}"],
        cmem_args={symbol: arrays[name] for symbol, name in launch.constants},
        smem_args={"size": lambda params: source_of(params).launches[0].shared},
        compiler_options=["--std=c++17"],
        lang="cupy",
        quiet=True,
    )
    seconds = time.perf_counter() - start
    times_us = [1000 * result["time"] for result in results if isinstance(result.get("time"), float)]
    print(f"Kernel Tuner timed {len(times_us)} of {len(results)}; its best {min(times_us):.1f} µs")
    assert len(results) == len(configs)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            KERNELLAB_CACHE=f"{folder}/ours",
            CUPY_CACHE_DIR=f"{folder}/cupy",
            CUDA_CACHE_PATH=f"{folder}/driver",
        )
        configs, our_seconds = ours(f"{folder}/results")
        their_seconds = theirs(configs)
    for name, seconds in (("kernellab", our_seconds), ("Kernel Tuner", their_seconds)):
        print(f"{name}: {len(configs)} in {seconds:.1f} s, {60 * len(configs) / seconds:.0f} a minute")
    print(f"Ratio: {their_seconds / our_seconds:.1f}")


if __name__ == "__main__":
    main()
