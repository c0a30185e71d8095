"""Makes the layer measurements in experiments/recorded: `python benchmarks/record_layers.py FOLDER`.

Every layer gets a default sweep in fp32, and the large batches a short one in each tensor-core class. A few
sweeps run at once to keep the compilers busy; they take turns on the GPU. Like any sweep, it resumes.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

from experiments import find_problem, profile_transfers, tune
from experiments.layers import CATALOGUE
from kernellab.cli.terminal import summary
from tuner import Judge, Plan, Store
from tuner.compile import host
from tuner.sweep.recorder import Recorder
from tuner.timing.baseline import time_baseline
from variants import Problem, load_variant

AT_ONCE = 3
LAYERS = [
    layer for layer in CATALOGUE if layer.name in ("conv1", "conv2") or layer.name.startswith("alexnet")
]
FROM_OTHER_NETWORKS = [
    ("conv:C=3,H=224,W=224,M=64,K=7,STRIDE=2,PAD=3", 32),  # ResNet's stem
    ("conv:C=3,H=224,W=224,M=32,K=3,STRIDE=2,PAD=1", 32),  # MobileNet's stem
    ("conv:C=3,H=224,W=224,M=64,K=3,PAD=1,BIAS=1,RELU=1", 32),  # VGG's first layer
    ("conv:C=4,H=84,W=84,M=32,K=8,STRIDE=4,BIAS=1,RELU=1", 32),  # DQN's first layer
    ("conv:C=16,H=32,W=32,M=16,K=3,PAD=1", 128),  # ResNet-20's first stage
    ("conv:C=1,H=33,W=33,M=64,K=9,BIAS=1,RELU=1", 128),  # SRCNN's first layer
    ("conv:C=3,H=224,W=224,M=64,K=7,STRIDE=2,PAD=3,BIAS=1,RELU=1", 32),  # ResNet-18's stem and four stages
    *(
        (f"conv:C={channels},H={side},W={side},M={channels},K=3,PAD=1,BIAS=1,RESIDUAL=1,RELU=1", 32)
        for channels, side in [(64, 56), (128, 28), (256, 14), (512, 7)]
    ),
]
ON_TENSOR_CORES = [
    find_problem(layer.name, max(layer.batches), precision)
    for precision in ("tf32x3", "tf32", "fp16")
    for layer in LAYERS
]
HEAT_MAPS = [find_problem("conv1"), find_problem("conv2")]


@cache
def judge() -> Judge:
    return Judge("cuda")


def record(folder: str, problem: Problem) -> str:
    if problem in HEAT_MAPS:
        every_configuration = Plan(trials=1000, sampler="exhaustive")
        tune(judge(), Store(folder), problem, [load_variant("coarsened")], every_configuration)
    plan = Plan(trials=32 if problem in ON_TENSOR_CORES else None)
    return f"{problem}: {summary(tune(judge(), Store(folder), problem, plan=plan).standings)}"


def main(folder: str) -> None:
    # Default batches first, so that the others start from their winners.
    catalogue = [
        find_problem(layer.name, batch)
        for i in range(4)
        for layer in LAYERS
        for batch in layer.batches[i : i + 1]
    ]
    problems = catalogue + [find_problem(shape, batch) for shape, batch in FROM_OTHER_NETWORKS]
    problems += ON_TENSOR_CORES
    store = Store(folder)
    with Judge("cuda") as quiet:
        # What the CPU's clock measures is done while no compiler runs.
        recorder = Recorder(quiet, store)
        print(recorder.ceilings)
        done = [record.problem for record in store.read() if record.kind == "baseline"]
        for problem in (problem for problem in problems if problem not in done):
            recorder.add(
                "baseline", problem, time_baseline(problem), variant="C loop", compiler=host.version()
            )
        with ProcessPoolExecutor(AT_ONCE, get_context("spawn")) as pool:
            for line in pool.map(record, [folder] * len(problems), problems):
                print(line, flush=True)
        for problem in catalogue:
            profile_transfers(quiet, store, problem)


if __name__ == "__main__":
    main(sys.argv[1])
