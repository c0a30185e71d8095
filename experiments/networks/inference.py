"""`infer`: images in, predictions out."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.data import CLASS_NAMES, open_data_set, read_activations, read_picture, save_pictures
from experiments.data.catalogue import recognised
from experiments.networks.backend import CPU
from experiments.networks.catalogue import Network
from experiments.networks.executors import Executor
from experiments.networks.kernels import GIVEN
from experiments.networks.lowering import inference_schedule
from experiments.networks.runner import LayerCost, Runner
from tuner import Record
from tuner.devices.base import wrong_elements
from variants import UserError
from variants.errors import option
from variants.model.operation import Array
from variants.model.precision import PRECISIONS

FEW = 20  # images, for which the CPU's prediction is shown as well
EMULATED_COUNT = 10
DUMP_TOLERANCE = 1e-4
DATA_SET_SIDES = {"fashion-mnist": 28}  # where a network's input is resized from it


@dataclass(frozen=True)
class Request:
    """Which images, and what to do with them besides."""

    data: Path | None = None
    offset: int = 0
    count: int | None = None
    batch: int | None = None
    image: Path | None = None
    save_images: Path | None = None
    compare: Path | None = None
    timed: bool = True


class Difference(NamedTuple):
    """Between a layer and its dump."""

    largest: float
    is_too_large: bool


@dataclass
class Inference:
    runner: Runner
    source: str
    first_index: int
    batch: int
    warning: str = ""
    predictions: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)  # empty for a picture
    first_outputs: list[float] = field(default_factory=list)
    cpu_predictions: list[int] = field(default_factory=list)
    costs: list[LayerCost] = field(default_factory=list)
    score_us: dict[int, float] = field(default_factory=dict)  # by batch; lenet5's lab multiplies them
    differences: dict[str, Difference] = field(default_factory=dict)

    @property
    def correct(self) -> int:
        return sum(guess == label for guess, label in zip(self.predictions, self.labels, strict=False))

    @property
    def first_differing(self) -> str | None:
        return next((name for name, found in self.differences.items() if found.is_too_large), None)


class _Images(NamedTuple):
    source: str
    total: int
    side: int
    in_batches: Callable[[int], Iterable[tuple[Array, Array]]]  # pixels and labels
    warning: str = ""


def infer(runner: Runner, request: Request) -> Inference:
    """Classifies a picture, or a range of the test set, a batch at a time."""
    network, images = runner.network, _images(runner, request)
    batch = min(images.total, request.batch or runner.default_batch)
    result = Inference(runner, images.source, request.offset, batch, images.warning)
    if request.timed:  # the test after a training has no use for its backward kernels
        runner.backend.refuse_unused(
            inference_schedule(network, runner.stage, batch, runner.precision, images.side)
        )
    make, kernels = runner.build(batch, images.side)
    is_scored = request.timed and len(network.batches) > 1 and not request.image and not runner.is_emulated
    scored = {size: runner.build(size) for size in sorted(network.batches) if is_scored}
    with runner.backend.reserved():
        executor = make()
        run = runner.backend.runner(executor, runner.stage)
        for pixels, labels in images.in_batches(batch):
            executor.write("pixels", pixels)
            run()
            _take_batch(result, executor, request, pixels, labels)
        if not request.timed:
            return result
        result.costs = runner.costs(make, executor, kernels, math.ceil(images.total / batch))
    if images.total <= FEW:
        plain = Request(request.data, request.offset, images.total, image=request.image, timed=False)
        result.cpu_predictions = infer(replace(runner, stage="cpu"), plain).predictions
    result.score_us = {size: runner.time_us(*built) for size, built in scored.items()}
    is_experiment = runner.backend.variants or PRECISIONS[runner.precision].allows_tensor_cores
    if is_experiment and result.labels:
        runner.backend.store.append(_record(result))
    return result


def _record(result: Inference) -> Record:
    runner, judge = result.runner, result.runner.backend.judge
    given = [cost for cost in result.costs if cost.kernel and cost.kernel.choice.origin == GIVEN]
    return Record(
        "inference",
        CPU if runner.stage == "cpu" else runner.backend.name,
        arch=judge.arch.number if judge else 0,
        multiprocessors=judge.arch.multiprocessors if judge else None,
        workload=runner.network.name,
        batch=result.batch,
        precision=runner.precision,
        variant=runner.stage,
        details={
            "correct": result.correct,
            "count": len(result.labels),
            "kernels": [cost.kernel.to_json() for cost in given if cost.kernel],
        },
    )


def _images(runner: Runner, request: Request) -> _Images:
    network = runner.network
    if request.image:
        sides = [DATA_SET_SIDES.get(network.data_set, network.image[-1]), network.image[-1]]
        pixels = np.rint(read_picture(request.image, network.image[0], sides)).astype(np.uint8)[None]
        return _Images(str(request.image), 1, pixels.shape[-1], lambda _: [(pixels, np.empty(0, np.uint8))])
    data_set = open_data_set(network.data_set, "test", request.data)
    chosen = data_set.select(request.offset, request.count)
    if request.count is None and runner.is_emulated:
        chosen = chosen[:EMULATED_COUNT]
    warning = ""
    if (name := recognised(data_set)) not in (None, network.data_set):
        warning = (
            f"These images are {name}, but {network.name}'s default weights and class names are for "
            f"{network.data_set}. Give other {option('data')}, or {option('weights')} that were trained on "
            f"{name}."
        )
    side, in_batches = data_set.image_shape[-1], partial(data_set.batches, chosen)
    return _Images(data_set.description, len(chosen), side, in_batches, warning)


def _take_batch(
    result: Inference, executor: Executor, request: Request, pixels: Array, labels: Array
) -> None:
    network = result.runner.network
    outputs = executor.read(network.layers[-1].name).reshape(result.batch, -1)[: len(pixels)]
    guesses = outputs.argmax(axis=1)
    if not result.predictions:
        result.first_outputs = outputs[0].tolist()
        if request.compare:
            result.differences = _differences(executor, network, request.compare, request.offset)
    if request.save_images:
        classes, index = labels if len(labels) else guesses, request.offset + len(result.predictions)
        save_pictures(request.save_images, pixels, classes, index, CLASS_NAMES[network.data_set])
    result.predictions += guesses.tolist()
    result.labels += labels.tolist()


def _differences(executor: Executor, network: Network, dumps: Path, index: int) -> dict[str, Difference]:
    """Compares the executor's first image with its dumps, in the order of the layers."""
    sizes = {layer.name: math.prod(layer.output_size(x)) for layer, x in network.placed()}
    dumped, found = read_activations(dumps, index, sizes), {}
    for name in (name for name in sizes if name in dumped and name in executor.sizes):
        got, expected = executor.read(name)[: sizes[name]], dumped[name]
        wrong = wrong_elements(got, expected, DUMP_TOLERANCE, float(np.sqrt(np.mean(expected**2))))
        found[name] = Difference(float(np.abs(got - expected).max()), bool(wrong.any()))
    if not found:
        raise UserError(
            f"This stage stores none of the layers that were dumped. Use {option('stage', 'tuned')}."
        )
    return found
