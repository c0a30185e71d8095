"""`train`: stochastic gradient descent at any stage, with its error curve and the time of its steps."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from experiments.data import open_data_set
from experiments.networks.backend import GRAPH_STAGES, Backend
from experiments.networks.catalogue import Network, Recipe
from experiments.networks.executors import Executor, KernelExecutor, span
from experiments.networks.kernels import Kernel
from experiments.networks.lowering import training_schedule
from experiments.networks.parameters import Weights, from_buffers, initial_weights, to_buffers
from tuner.devices.base import Buffer
from variants import UserError
from variants.errors import option
from variants.model.operation import Array

FIRST_POINT, POINT_EVERY = 500, 6000  # images
EMULATED_STEPS = 4


@dataclass(frozen=True)
class TrainingOptions:
    """What to train on, and for how long. What is left out comes from the network's recipe."""

    data: Path | None = None
    count: int | None = None
    epochs: int | None = None
    batch: int | None = None
    rate: float | None = None
    seed: int = 0

    def recipe(self, network: Network) -> Recipe:
        default = network.recipe
        if default.fixed_batch and self.batch not in (None, default.batch):
            raise UserError(
                f"{network.name} is trained {default.batch} image a step, as its lab says. "
                f"Leave out {option('batch')}."
            )
        return replace(
            default,
            batch=self.batch or default.batch,
            rate=self.rate or default.rate,
            epochs=self.epochs or default.epochs,
        )


@dataclass
class Training:
    network: Network
    stage: str
    recipe: Recipe
    count: int  # images in an epoch
    kernels: list[Kernel]
    weights: Weights = field(default_factory=dict)
    errors: list[Array] = field(default_factory=list)  # of each image, taken before its update
    step_us: list[tuple[int, float]] = field(default_factory=list)  # a step, and the mean since the last
    seen: int = 0
    seconds: float = 0.0  # spent in steps

    @property
    def curve(self) -> list[tuple[int, float]]:
        """Returns the running mean of the error after 500 images, every 6,000, and at the end."""
        totals = np.cumsum(np.concatenate(self.errors), dtype=np.float64)
        points = {FIRST_POINT, *range(POINT_EVERY, len(totals), POINT_EVERY), len(totals)}
        return [(seen, float(totals[seen - 1] / seen)) for seen in sorted(points) if seen <= len(totals)]


def steps_at_once(stage: str, batch: int) -> int:
    """Returns how many steps run before the host looks at their errors."""
    return 250 if batch == 1 else 20 if stage in GRAPH_STAGES else 1


def train(
    backend: Backend,
    network: Network,
    stage: str,
    options: TrainingOptions,
    start: Weights | None = None,
    on_progress: Callable[[int, int, float], None] = lambda seen, total, error: None,
) -> Training:
    """The same seed gives the same run. Images that do not fill a last batch are left out."""
    recipe, generator = options.recipe(network), np.random.default_rng(options.seed)
    weights = start or initial_weights(network, generator)
    count = options.count or (
        EMULATED_STEPS * recipe.batch if backend.is_emulator and stage != "cpu" else None
    )
    data, side = _load(network, options.data, count, recipe.batch)
    count, is_persistent = len(data["labels"]), stage == "persistent"
    batch = count if is_persistent else recipe.batch
    steps = count // batch
    schedule = training_schedule(network, stage, batch, "fp32", side)
    if stage != "cpu":
        backend.refuse_unused(schedule)
    training = Training(network, stage, recipe, count, backend.kernels(schedule, stage))
    with backend.reserved():
        at_once = min(steps, steps_at_once(stage, batch))
        executor = backend.executors(
            schedule, training.kernels, to_buffers(network, weights, recipe), at_once
        )()
        loader, error_total = _DataLoader(backend, executor, stage, data), 0.0
        for _ in range(recipe.epochs):
            loader.set("key", generator.integers(2**32, size=steps, dtype=np.uint32))
            for errors, seconds in loader.epoch(steps):
                _refuse_nan(errors, training)
                training.errors.append(errors)
                training.seconds += seconds
                training.seen = seen = training.seen + len(errors)
                error_total += float(errors.sum(dtype=np.float64))
                training.step_us.append((seen // recipe.batch, seconds * 1e6 * recipe.batch / len(errors)))
                on_progress(seen, count * recipe.epochs, error_total / seen)
        training.weights = from_buffers(network, executor.read)
    return training


class _DataLoader:
    """Brings each run of steps its data: from the host or, at the stages with a graph, from the card."""

    def __init__(self, backend: Backend, executor: Executor, stage: str, data: Mapping[str, Array]) -> None:
        self._executor, self._run = executor, backend.runner(executor, stage)
        self._is_resident = stage in GRAPH_STAGES
        self._host: dict[str, Array] = {}
        self._resident: dict[str, Buffer] = {}
        for name, values in data.items():
            self.set(name, values)

    def set(self, name: str, values: Array) -> None:
        executor = self._executor
        if name in executor.sizes and self._is_resident and isinstance(executor, KernelExecutor):
            # Padded, so that the last run of steps can be copied whole like the others.
            padding = -values.size % executor.buffers[name].size
            self._resident[name] = executor.device.upload(
                np.pad(values.ravel(), (0, padding)) if padding else values
            )
        elif name in executor.sizes:
            self._host[name] = values.ravel()

    def epoch(self, steps: int) -> Iterator[tuple[Array, float]]:
        """Yields the errors of each run of steps, and its seconds by the host's clock."""
        executor = self._executor
        for first in range(0, steps, executor.steps):
            began, taken = time.perf_counter(), min(executor.steps, steps - first)
            for name, values in self._host.items():
                executor.write(
                    name, values[first * executor.sizes[name] : (first + taken) * executor.sizes[name]]
                )
            for name, whole in self._resident.items():
                assert isinstance(executor, KernelExecutor)
                target = executor.buffers[name]
                target.copy_from(span(whole, first * executor.sizes[name], target.size))
            if taken == executor.steps:
                self._run()
            else:
                for step in range(taken):
                    executor.step(step)
            yield executor.read("errors")[: taken * executor.sizes["errors"]], time.perf_counter() - began


def _load(
    network: Network, folder: Path | None, count: int | None, batch: int
) -> tuple[dict[str, Array], int]:
    data_set = open_data_set(network.data_set, "train", folder)
    images = data_set.select(0, count)
    if len(images) < batch:
        raise UserError(
            f"{len(images):,} images do not fill a batch of {batch:,}. "
            f"Raise {option('count')}, or lower {option('batch')}."
        )
    images = images[: len(images) // batch * batch]
    pixels, labels = next(data_set.batches(images, len(images)))
    return {"pixels": pixels, "labels": labels}, data_set.image_shape[-1]


def _refuse_nan(errors: Array, training: Training) -> None:
    if not np.isfinite(errors).all():
        image = training.seen + int(np.isfinite(errors).argmin()) + 1
        raise UserError(
            f"The loss turned NaN at image {image:,}, so training stopped and no weights were written. "
            f"Try a smaller {option('lr')} than {training.recipe.rate:g}."
        )
