"""Made-up records for the report's tests, with round numbers so that results can be worked out by hand."""

import json
from dataclasses import asdict

from experiments.layers import find_problem
from tuner import Record
from tuner.results.records import about
from tuner.timing.ceilings import Ceilings
from variants import load_variant, render
from variants.cards import HOPPER

CARD = "Test Card"
CEILINGS = Ceilings(
    fp32_flops=50e6, fp64_flops=25e6, memory_bytes=4e6, shared_loads=8e6, cached_loads=4e6, launch_us=0.5,
    l2_bytes=2**20,
)  # fmt: skip
CONV1 = find_problem("conv1")


def record(kind, gpu=CARD, **fields):
    return Record(kind, gpu, **{"driver": "555.5", "arch": 90, "compiler": "NVRTC 13.0", **fields})


def ceilings(gpu=CARD):
    return record("ceilings", gpu, details=asdict(CEILINGS))


def kernel(name, time_us, problem=CONV1, kind="final", config=None, **fields):
    """A record of the variant as it is now."""
    variant = load_variant(name, problem.operation.name)
    config = config or variant.space(problem, HOPPER).default()
    source = render(variant, problem, config)
    identity = {
        "variant": variant.name,
        "path": "" if variant.is_built_in else str(variant.path),
        "config": config,
        "source_hash": source.digest,
        "threads": source.launches[0].threads,
        "run": "final" if kind == "final" else "",
    }
    return record(kind, **about(problem) | identity | {"time_us": time_us, "rel_error": 1e-7} | fields)


def peer(time_us, problem=CONV1, **fields):
    names = {"variant": "cuDNN", "run": "final", "message": "PyTorch 2.0, cuDNN 90000, TF32 off"}
    return record("peer", **about(problem) | names | {"time_us": time_us} | fields)


def stage(name, time_us, parts, workload="lenet5", batch=128, kernels=(), **fields):
    """`parts` has a variant and a time for each name, and a fused part is named like `conv1+pool1`."""
    details = {
        "parts": [
            {"name": part, "covers": part.split("+"), "variant": variant, "time_us": part_us}
            for part, (variant, part_us) in parts.items()
        ],
        "kernels": [
            {
                key: one.to_json()[key]
                for key in ("layer", "batch", "precision", "variant", "config", "source_hash")
            }
            for one in kernels
        ],
        "flops": 1e8,
        "bytes": 1e6,
        "host_to_host_us": time_us + 50,
    }
    names = {"workload": workload, "batch": batch, "precision": "fp32", "run": f"{workload} {batch}"}
    return record("stage", **names | {"variant": name, "time_us": time_us, "details": details} | fields)


def lenet5_profile(workload="lenet5", batch=128):
    def parts(variant, *times_us):
        return {
            name: (variant, us) for name, us in zip(("conv1", "pool1", "conv2", "fc1"), times_us, strict=True)
        }

    tuned = parts("best", 20, 10, 40, 10)
    fused = {"conv1+pool1": ("fused", 25), "conv2": tuned["conv2"], "fc1": tuned["fc1"]}
    stages = [
        ("cpu", 40_000, parts("numpy", 15_000, 4_000, 20_000, 1_000)),
        ("naive", 500, parts("naive", 100, 20, 320, 20)),
        ("tuned", 125, tuned),
        ("graph", 80, tuned),
        ("fused", 75, fused),
        ("whole", 50, {"conv1+pool1+conv2+fc1": ("whole", 50)}),
    ]
    names = {"workload": workload, "batch": batch, "precision": "fp32", "run": f"{workload} {batch}"}
    return [
        *(stage(*values, workload, batch) for values in stages),
        record("peer", variant="PyTorch", time_us=200, **names),
    ]


def training(name, step_us, gpu=CARD):
    details = {
        "curve": [[images, 20 + 60_000 / (images + 450)] for images in range(500, 60_001, 500)],
        "test_accuracy": 0.9587,
        "epochs": 1,
        "epoch_s": step_us * 0.06,
        "total_s": step_us * 0.07,
        "step_us": [[step, step_us * (1 + step % 7 / 50)] for step in range(0, 60_000, 500)],
    }
    return record(
        "training", gpu, workload="simple-cnn", batch=1, precision="fp32", variant=name, details=details
    )


def transfer(memory, problem=CONV1, **phases_us):
    details = {"memory": memory} | {f"{phase}_us": us for phase, us in phases_us.items()}
    return kernel("naive", sum(phases_us.values()), problem, "transfer", details=details)


def store(folder, records):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "made-up.jsonl").write_text("".join(json.dumps(one.to_json()) + "\n" for one in records))
    return folder
