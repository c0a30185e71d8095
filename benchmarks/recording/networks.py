"""The four networks: sweeps of their kernels, their stages beside PyTorch, and their training."""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments import tune
from experiments.networks.backend import opened
from experiments.networks.catalogue import NETWORKS
from experiments.networks.lowering import stages_of
from experiments.networks.profile import measured_or_recorded_profiles
from experiments.networks.train_and_test import train_and_test
from experiments.networks.training import TrainingOptions
from experiments.networks.workloads import workloads_of
from experiments.recorded import recorded
from kernellab.cli.layer_output import summary
from kernellab.cli.network_output import stages
from kernellab.cli.screen import show
from tuner import Judge, Plan, Store
from variants import Problem, built_in_variants
from variants.cards import HOPPER

AT_ONCE = 3
WORKLOADS = [workload for network in NETWORKS.values() for workload in workloads_of(network)]
# Trials for the variants that the fastest stages spend their time in. The others get a few.
TRIALS = {
    "fused": 100,
    "unpacked": 100,
    "whole": 60,
    "tiled": 60,
    "winograd_1d": 60,
    "pipelined": 24,
    "specialized": 24,
}
FEW = 6


@cache
def judge() -> Judge:
    return Judge("cuda")


def sweep(folder: str, problem: Problem) -> str:
    variants = [v for v in built_in_variants(problem.operation.name) if not v.why_not(problem, HOPPER)]
    is_large = problem.flops > 2 * 10**7 or problem.operation.name in ("conv", "lenet5")
    by_trials = {
        trials: [v for v in variants if TRIALS.get(v.name, FEW) == trials] for trials in {*TRIALS.values()}
    }
    if is_large:
        for trials, chosen in by_trials.items():
            if chosen:
                tune(judge(), Store(folder), problem, chosen, Plan(trials=trials))
    return f"{problem}: {summary(tune(judge(), Store(folder), problem, plan=Plan(trials=FEW)).standings)}"


def profile_all(folder: str, pattern: str = "") -> None:
    with opened(Store(folder), "cuda") as backend:
        for workload in (each for each in WORKLOADS if re.search(pattern, each.name)):
            show(stages(measured_or_recorded_profiles(backend, [workload]), is_recorded=False), sys.stdout)


def train_all(folder: str, data: str) -> None:
    """simple-cnn from a random start, and then from the lab's, which is the record that stays."""
    given = Path(data) / "simple-cnn" / "initial-weights.npz"
    with opened(Store(folder), "cuda") as backend, TemporaryDirectory() as scratch:
        for name, start in (("simple-cnn", None), ("simple-cnn", given), ("mlp", None)):
            for stage in stages_of(NETWORKS[name], training=True)[1:]:
                course, out = TrainingOptions(Path(data) / "mnist"), Path(scratch) / "weights"
                done = train_and_test(backend, NETWORKS[name], stage, course, out, start)
                curve = " ".join(f"{error:.3f}" for _, error in done.training.curve[:11])
                print(
                    name,
                    stage,
                    curve,
                    f"{done.test_accuracy:.2%}",
                    f"{done.training.seconds:.3f} s",
                    flush=True,
                )


def sweep_all(folder: str) -> None:
    done = {(record.layer, record.batch) for record in recorded() if record.kind == "final"}
    problems = dict.fromkeys(problem for workload in WORKLOADS for problem in workload.problems())
    waiting = sorted((p for p in problems if (p.layer, p.batch) not in done), key=lambda p: -p.flops)
    with ProcessPoolExecutor(AT_ONCE, get_context("spawn")) as pool:
        for line in pool.map(sweep, [folder] * len(waiting), waiting):
            print(line, flush=True)
