"""Records the grouped, dilated and 1×K layers: `python benchmarks/record_model_shapes.py FOLDER`.

Each gets a short sweep of the kernels that are made for it, and then a final of all that apply. A few sweeps
run at once, since PyTorch is slow to load; they take turns on the GPU. Like any sweep, it resumes.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from experiments import find_problem, tune
from kernellab.cli.terminal import summary
from tuner import Judge, Plan, Store
from tuner.sweep.recorder import Recorder
from variants import load_variant

AT_ONCE, TRIALS = 4, 24
SWEEPS = [
    ("deeplab.dilated", "float32", "nchw", "general_winograd"),
    ("inception.1x7", "float32", "nchw", "general_winograd"),
    ("mobilenet.depthwise", "float32", "nchw", "grouped"),
    ("mobilenet.strided", "float32", "nchw", "grouped"),
    ("convnext.depthwise", "float32", "nchw", "grouped"),
    ("resnext.grouped", "float32", "nchw", "grouped"),
    ("conformer.depthwise", "float32", "nchw", "grouped"),
    ("mobilenet.depthwise", "float16", "nhwc", "depthwise"),
    ("mobilenet.strided", "float16", "nhwc", "depthwise"),
    ("convnext.depthwise", "float16", "nchw", "depthwise_mma"),
    ("resnext.grouped", "float16", "nhwc", "grouped_mma"),
    ("conformer.depthwise", "float16", "nchw", "depthwise_mma"),
]


def record(folder: str, layer: str, dtype: str, layout: str, variant: str) -> None:
    problem = find_problem(layer, dtype=dtype, layout=layout)
    with Judge("cuda") as judge:
        result = tune(judge, Store(folder), problem, [load_variant(variant, "conv")], Plan(trials=TRIALS))
    print(f"{layer}, {dtype}, {layout}: {summary(result.standings)}", flush=True)


def main(folder: str) -> None:
    with Judge("cuda") as quiet:
        assert Recorder(quiet, Store(folder)).ceilings
    with ProcessPoolExecutor(AT_ONCE, get_context("spawn")) as pool:
        for sweep in [pool.submit(record, folder, *sweep) for sweep in SWEEPS]:
            sweep.result()


if __name__ == "__main__":
    main(sys.argv[1])
