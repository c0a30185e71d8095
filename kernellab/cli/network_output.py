"""What `infer`, `train` and `profile --net` print."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from experiments.data import CLASS_NAMES
from experiments.networks.inference import Inference
from experiments.networks.kernels import Kernel
from experiments.networks.runner import LayerCost
from experiments.networks.train_and_test import Trained
from experiments.stages import Profile
from kernellab.cli.console import console, print_table, say
from kernellab.result import Result
from reports.table import Column, Table, three_digits

ORIGINS = {
    "results": "your results",
    "recorded": "recorded results",
    "prior": "the sweeps of other layers",
    "nearest": "a similar layer",
    "default": "its defaults",
}
SHOWN_POINTS = 24


def show_inference(result: Inference) -> Result:
    """It is not ok if a layer differs from its dump."""
    runner, count = result.runner, len(result.predictions)
    backend = "CPU" if runner.stage == "cpu" else runner.backend.name
    if result.warning:
        say(result.warning, "yellow", stderr=True)
    names = CLASS_NAMES[runner.network.data_set]
    say(
        f"{runner.network.name} in {runner.precision} on the {backend}, stage {runner.stage}: {result.source}"
    )
    columns = [Column("part", "Layer"), Column("variant", "Kernel"), Column("origin", "From")]
    columns += [Column("op_us", "Op Time µs", "number"), Column("layer_us", "Layer Time µs", "number")]
    print_table(Table("", f"One batch of {result.batch:,}", columns, list(map(_cost_row, result.costs))))
    if not result.labels:
        rows = [
            {"class": name, "output": f"{value:.4f}"}
            for name, value in zip(names, result.first_outputs, strict=True)
        ]
        print_table(Table("", "Outputs", [Column("class", "Class"), Column("output", "Output")], rows))
        say(f"\nPrediction: {names[result.predictions[0]]}", "bold")
    else:
        if result.cpu_predictions:
            _show_predictions(result, names, backend)
        say(f"\nAccuracy: {result.correct / count:.2%}, {result.correct:,} of {count:,} correct.", "bold")
    if result.score_us:
        factors = " × ".join(f"{us / 1000:.4g} ms at batch {batch}" for batch, us in result.score_us.items())
        say(f"Score: {factors} = {_score(result):.4g} ms²")
    for name, (largest, differs) in result.differences.items():
        say(f"{name}: {'differs' if differs else 'matches'}, by at most {largest:.1e}", "red" * differs)
    if result.differences:
        say(
            f"The first layer that differs is {name}."
            if (name := result.first_differing or "")
            else "Every layer matches.",
            "bold",
        )
    data = _inference_as_json(result, backend)
    return Result(data, data["layers"], ok=result.first_differing is None)


def _score(result: Inference) -> float:
    return math.prod(us / 1000 for us in result.score_us.values())


def _kernel_row(kernel: Kernel | None) -> dict[str, Any]:
    if kernel is None:
        return {}
    choice = kernel.choice
    return {
        "variant": choice.variant.name,
        "config": dict(choice.config),
        "origin": ORIGINS.get(choice.origin, choice.origin),
    }


def _cost_row(cost: LayerCost) -> dict[str, Any]:
    return {"part": cost.part, **_kernel_row(cost.kernel), "op_us": cost.op_us, "layer_us": cost.layer_us}


def _inference_as_json(result: Inference, backend: str) -> dict[str, Any]:
    runner, count = result.runner, len(result.predictions)
    return {
        "net": runner.network.name,
        "device": backend,
        "stage": runner.stage,
        "precision": runner.precision,
        "count": count,
        "correct": result.correct if result.labels else None,
        "accuracy": result.correct / count if result.labels else None,
        "predictions": result.predictions,
        "labels": result.labels,
        "probabilities": result.first_outputs,
        "batch": result.batch,
        "layers": list(map(_cost_row, result.costs)),
        "score_ms2": _score(result) if result.score_us else None,
        "differences": {name: largest for name, (largest, _) in result.differences.items()},
        "first_differing": result.first_differing,
    }


def _show_predictions(result: Inference, names: Sequence[str], backend: str) -> None:
    rows = [
        {
            "image": result.first_index + i,
            "cpu": names[cpu],
            "label": names[label],
            "other": names[other] * (backend != "CPU"),
        }
        for i, (cpu, other, label) in enumerate(
            zip(result.cpu_predictions, result.predictions, result.labels, strict=True)
        )
    ]
    columns = [
        Column("image", "Image", "count"),
        Column("cpu", "CPU"),
        Column("other", backend),
        Column("label", "Label"),
    ]
    print_table(Table("", "Predictions", columns, rows))


@contextmanager
def training_progress() -> Iterator[Any]:
    """Yields what training reports its progress to: a bar on a terminal, and else a line for each tenth."""
    output, tenths = console(stderr=True), 0
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("images, error {task.fields[error]:.2f}")
    bar = Progress(*columns, console=output, transient=True)
    task = bar.add_task("", error=math.nan)

    def update(seen: int, total: int, error: float) -> None:
        nonlocal tenths
        if output.is_terminal:
            bar.start()
            bar.update(task, completed=seen, total=total, error=error)
        elif 10 * seen // total > tenths:
            tenths = 10 * seen // total
            output.print(f"{seen:,} of {total:,} images, error {error:.2f}")

    try:
        yield update
    finally:
        if output.is_terminal:
            bar.stop()


def show_training(trained: Trained) -> Result:
    training, recipe = trained.training, trained.training.recipe
    backend = "CPU" if training.stage == "cpu" else trained.backend
    step_us = training.seconds * 1e6 * recipe.batch / training.seen
    times = {
        "epoch_s": training.seconds / recipe.epochs,
        "mean_step_us": step_us,
        "step_us": training.step_us,
    }
    kernels = [{"part": kernel.call.part, **_kernel_row(kernel)} for kernel in training.kernels]
    data: dict[str, Any] = {"net": training.network.name, "device": backend, "stage": training.stage}
    data |= {
        "count": training.count,
        "kernels": kernels,
        "curve": training.curve,
        "test_accuracy": trained.test_accuracy,
    }
    data |= {"weights": str(trained.saved_to), "total_s": trained.total_s, "cpu_step_us": trained.cpu_step_us}
    epochs = f"{recipe.epochs} epoch{'s' * (recipe.epochs > 1)} of {training.count:,} images"
    say(
        f"{training.network.name} on the {backend}, stage {training.stage}: "
        f"{epochs}, batch {recipe.batch}, rate {recipe.rate:g}"
    )
    if origins := sorted({kernel["origin"] for kernel in kernels}):
        say(f"Kernel configurations come from {' and '.join(origins)}.")
    curve = training.curve
    shown = dict([curve[0], *curve[:: -(-len(curve) // SHOWN_POINTS)], curve[-1]])
    rows = [{"images": seen, "error": f"{error:.3f}"} for seen, error in shown.items()]
    print_table(
        Table(
            "",
            "Running mean of the error",
            [Column("images", "Images", "count"), Column("error", "Error")],
            rows,
        )
    )
    say(f"\nTest accuracy: {trained.test_accuracy:.2%} of {trained.tested:,} images.", "bold")
    if trained.is_timed:
        beside = f", and {three_digits(trained.cpu_step_us)} µs on the CPU" if trained.cpu_step_us else ""
        say(f"A step takes {three_digits(step_us)} µs{beside}. An epoch takes {times['epoch_s']:.3g} s.")
    say(f"The whole command took {trained.total_s:.3g} s. The weights are in {trained.saved_to}.")
    points = [{"images": seen, "error": error} for seen, error in curve]
    return Result(data | (times if trained.is_timed else {}), points)


def show_profiles(profiles: Sequence[Profile], is_recorded: bool) -> Result:
    for profile in profiles:
        peer_us = profile.peer and profile.peer.time_us
        rows = [
            {
                "stage": s.name + " (stale)" * s.stale,
                "time": s.time_us,
                "spread": s.record.spread_us,
                "gaps": s.gaps_us,
                "host": s.host_to_host_us,
                "ratio": peer_us and peer_us / s.time_us,
            }
            for s in profile.stages
        ]
        if profile.peer:
            host_us = profile.peer.details.get("host_to_host_us")
            rows.append(
                {
                    "stage": profile.peer.variant,
                    "time": peer_us,
                    "spread": profile.peer.spread_us,
                    "host": host_us,
                }
            )
        titles = {"time": "Time µs", "spread": "± µs", "gaps": "Of it, gaps", "host": "Host to host"}
        columns = [
            Column("stage", "Stage"),
            *(Column(key, title, "number") for key, title in titles.items()),
            Column("ratio", "Over PyTorch", "ratio"),
        ]
        where = f"{'recorded ' * is_recorded}on the {profile.gpu}"
        print_table(
            Table(
                "",
                f"{profile.workload} at batch {profile.batch}, {profile.precision}, {where}",
                columns,
                rows,
            )
        )
        parts: dict[str, dict[str, Any]] = {}
        for stage in profile.stages:
            for part in stage.parts:
                parts.setdefault(part.name, {"part": part.name})[stage.name] = part.time_us
        columns = [
            Column("part", "Part"),
            *(Column(stage.name, stage.name, "number") for stage in profile.stages),
        ]
        print_table(Table("", "Each part alone, in µs", columns, list(parts.values())))
    records = [[r.to_json() for r in (*(s.record for s in p.stages), p.peer) if r] for p in profiles]
    return Result({"recorded": is_recorded, "profiles": records}, [row for rows in records for row in rows])
