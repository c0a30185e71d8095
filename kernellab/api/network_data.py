"""What the commands on networks return."""

import math
from collections.abc import Sequence
from typing import Any

from experiments.networks.inference import Inference
from experiments.networks.kernels import Kernel
from experiments.networks.train_and_test import Trained
from experiments.stages import Profile
from kernellab.result import Result

ORIGINS = {
    "results": "your results",
    "recorded": "recorded results",
    "prior": "the sweeps of other layers",
    "nearest": "a similar layer",
    "predicted": "its predictions",
    "default": "its defaults",
}


def of_inference(result: Inference) -> Result:
    """The result is ok unless a layer differs from its dump."""
    runner, count = result.runner, len(result.predictions)
    layers = [
        {"part": cost.part, **_kernel_row(cost.kernel), "op_us": cost.op_us, "layer_us": cost.layer_us}
        for cost in result.costs
    ]
    data = {
        "net": runner.network.name,
        "device": "CPU" if runner.stage == "cpu" else runner.backend.name,
        "stage": runner.stage,
        "precision": runner.precision,
        "count": count,
        "correct": result.correct if result.labels else None,
        "accuracy": result.correct / count if result.labels else None,
        "predictions": result.predictions,
        "labels": result.labels,
        "probabilities": result.first_outputs,
        "batch": result.batch,
        "layers": layers,
        "score_ms2": math.prod(us / 1000 for us in result.score_us.values()) if result.score_us else None,
        "differences": {name: largest for name, (largest, _) in result.differences.items()},
        "first_differing": result.first_differing,
    }
    return Result(data, layers, result.first_differing is None, result)


def of_training(trained: Trained) -> Result:
    training, recipe = trained.training, trained.training.recipe
    data: dict[str, Any] = {
        "net": training.network.name,
        "device": "CPU" if training.stage == "cpu" else trained.backend,
        "stage": training.stage,
        "count": training.count,
        "kernels": [{"part": kernel.call.part, **_kernel_row(kernel)} for kernel in training.kernels],
        "curve": training.curve,
        "test_accuracy": trained.test_accuracy,
        "weights": str(trained.saved_to),
        "total_s": trained.total_s,
        "cpu_step_us": trained.cpu_step_us,
    }
    if trained.is_timed:
        data["epoch_s"] = training.seconds / recipe.epochs
        data["mean_step_us"] = training.seconds * 1e6 * recipe.batch / training.seen
        data["step_us"] = training.step_us
    return Result(data, [{"images": seen, "error": error} for seen, error in training.curve], True, trained)


def of_profiles(profiles: Sequence[Profile], is_recorded: bool) -> Result:
    records = [[r.to_json() for r in (*(s.record for s in p.stages), p.peer) if r] for p in profiles]
    rows = [row for rows in records for row in rows]
    return Result({"recorded": is_recorded, "profiles": records}, rows, outcome=profiles)


def _kernel_row(kernel: Kernel | None) -> dict[str, Any]:
    if kernel is None:
        return {}
    choice = kernel.choice
    origin = ORIGINS.get(choice.origin, choice.origin)
    return {"variant": choice.variant.name, "config": dict(choice.config), "origin": origin}
