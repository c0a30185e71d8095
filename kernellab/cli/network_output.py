"""What `infer`, `train` and `profile --net` print."""

from collections.abc import Iterator, Sequence
from typing import Any

from experiments.data import CLASS_NAMES
from experiments.networks.inference import Inference
from experiments.networks.train_and_test import Trained
from experiments.stages import Profile
from kernellab.cli.screen import Shown, Styled, bold
from kernellab.result import Result
from reports.table import Column, Table, three_digits
from reports.wording import counted

SHOWN_POINTS = 24
COSTS = (
    Column("part", "Layer"),
    Column("variant", "Kernel"),
    Column("origin", "From"),
    Column("op_us", "Op Time µs", "number"),
    Column("layer_us", "Layer Time µs", "number"),
)
STAGES = (
    Column("stage", "Stage"),
    Column("time", "Time µs", "number"),
    Column("spread", "± µs", "number"),
    Column("gaps", "Of it, gaps", "number"),
    Column("host", "Host to host", "number"),
    Column("ratio", "Over PyTorch", "ratio"),
)


def inference(result: Result, _: bool) -> Iterator[Shown]:
    run: Inference = result.outcome
    names, device = CLASS_NAMES[run.runner.network.data_set], result["device"]
    if run.warning:
        yield Styled(run.warning, "yellow", is_diagnostic=True)
    yield f"{result['net']} in {result['precision']} on the {device}, stage {result['stage']}: {run.source}"
    yield Table("", f"One batch of {run.batch:,}", COSTS, result.rows)
    if run.labels:
        yield from _predictions(run, names, device)
        yield bold(f"\nAccuracy: {result['accuracy']:.2%}, {run.correct:,} of {result['count']:,} correct.")
    else:
        rows = [{"class": n, "output": f"{v:.4f}"} for n, v in zip(names, run.first_outputs, strict=True)]
        yield Table("", "Outputs", [Column("class", "Class"), Column("output", "Output")], rows)
        yield bold(f"\nPrediction: {names[run.predictions[0]]}")
    if run.score_us:
        factors = " × ".join(f"{us / 1000:.4g} ms at batch {batch}" for batch, us in run.score_us.items())
        yield f"Score: {factors} = {result['score_ms2']:.4g} ms²"
    for name, (largest, differs) in run.differences.items():
        verdict, style = ("differs", "red") if differs else ("matches", "")
        yield Styled(f"{name}: {verdict}, by at most {largest:.1e}", style)
    if first := run.first_differing:
        yield bold(f"The first layer that differs is {first}.")
    elif run.differences:
        yield bold("Every layer matches.")


def _predictions(run: Inference, names: Sequence[str], device: str) -> Iterator[Table]:
    classes = {"CPU": run.cpu_predictions, device: run.predictions, "Label": run.labels}
    rows = [
        {"image": run.first_index + index} | {title: names[each[index]] for title, each in classes.items()}
        for index in range(len(run.cpu_predictions or ()))
    ]
    if rows:
        columns = [Column("image", "Image", "count"), *(Column(title, title) for title in classes)]
        yield Table("", "Predictions", columns, rows)


def training(result: Result, _: bool) -> Iterator[Shown]:
    trained: Trained = result.outcome
    recipe, curve = trained.training.recipe, trained.training.curve
    yield (
        f"{result['net']} on the {result['device']}, stage {result['stage']}: "
        f"{counted(recipe.epochs, 'epoch')} of {result['count']:,} images, "
        f"batch {recipe.batch}, rate {recipe.rate:g}"
    )
    if origins := sorted({kernel["origin"] for kernel in result["kernels"]}):
        yield f"Kernel configurations come from {' and '.join(origins)}."
    shown = dict([curve[0], *curve[:: -(-len(curve) // SHOWN_POINTS)], curve[-1]])
    rows = [{"images": seen, "error": f"{error:.3f}"} for seen, error in shown.items()]
    columns = Column("images", "Images", "count"), Column("error", "Error")
    yield Table("", "Running mean of the error", columns, rows)
    yield bold(f"\nTest accuracy: {trained.test_accuracy:.2%} of {trained.tested:,} images.")
    if trained.is_timed:
        beside = f", and {three_digits(trained.cpu_step_us)} µs on the CPU" if trained.cpu_step_us else ""
        step = f"A step takes {three_digits(result['mean_step_us'])} µs{beside}."
        yield f"{step} An epoch takes {result['epoch_s']:.3g} s."
    yield f"The whole command took {trained.total_s:.3g} s. The weights are in {trained.saved_to}."


def stages(profiles: Sequence[Profile], is_recorded: bool) -> Iterator[Table]:
    for profile in profiles:
        peer, where = profile.peer, "recorded on" if is_recorded else "on"
        rows: list[dict[str, Any]] = [
            {
                "stage": f"{stage.name} (stale)" if stage.stale else stage.name,
                "time": stage.time_us,
                "spread": stage.record.spread_us,
                "gaps": stage.gaps_us,
                "host": stage.host_to_host_us,
                "ratio": peer and peer.time_us and peer.time_us / stage.time_us,
            }
            for stage in profile.stages
        ]
        if peer:
            host_us = peer.details.get("host_to_host_us")
            rows.append(
                {"stage": peer.variant, "time": peer.time_us, "spread": peer.spread_us, "host": host_us}
            )
        title = f"{profile.workload} at batch {profile.batch}, {profile.precision}, {where} the {profile.gpu}"
        yield Table("", title, STAGES, rows)
        parts: dict[str, dict[str, Any]] = {}
        for stage in profile.stages:
            for part in stage.parts:
                parts.setdefault(part.name, {"part": part.name})[stage.name] = part.time_us
        columns = [Column("part", "Part"), *(Column(s.name, s.name, "number") for s in profile.stages)]
        yield Table("", "Each part alone, in µs", columns, list(parts.values()))
