"""A whole `train` command: train, test, save the weights, and record how it went."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from experiments.data import open_data_set, write_weights
from experiments.networks.backend import Backend
from experiments.networks.catalogue import Network
from experiments.networks.inference import Request, infer
from experiments.networks.kernels import GIVEN
from experiments.networks.parameters import load_weights
from experiments.networks.runner import Runner
from experiments.networks.training import Training, TrainingOptions, train
from tuner import Record
from variants.files import check_output

CPU_STEPS = 20  # timed beside the GPU's
KEPT_STEP_TIMES = 600


@dataclass(frozen=True)
class Trained:
    training: Training
    backend: str
    is_timed: bool
    test_accuracy: float
    tested: int
    cpu_step_us: float | None
    total_s: float
    saved_to: Path


def train_and_test(
    backend: Backend,
    network: Network,
    stage: str,
    options: TrainingOptions,
    out: Path,
    start: Path | None = None,
    began: float | None = None,
    on_progress: Callable[[int, int, float], None] = lambda seen, total, error: None,
) -> Trained:
    """`began` is when the command started, by `time.perf_counter`."""
    began = began or time.perf_counter()
    weights = load_weights(network, start) if start else None
    # Neither fault should wait until after the training.
    open_data_set(network.data_set, "test", options.data)
    check_output(out)
    training = train(backend, network, stage, options, weights, on_progress)
    metadata = {"network": network.name, "seed": str(options.seed), "images": str(training.seen)}
    write_weights(out, training.weights, metadata)
    test_stage = stage if stage in ("cpu", "naive") else "tuned"
    runner = Runner(backend, network, training.weights, test_stage)
    tested = infer(runner, Request(options.data, timed=False))
    count, is_timed = len(tested.predictions), not runner.is_emulated
    total_s, cpu_step_us = time.perf_counter() - began, None
    if backend.card and stage != "cpu":
        few = replace(options, count=min(training.count, CPU_STEPS * training.recipe.batch), epochs=1)
        cpu_step_us = float(np.median([us for _, us in train(backend, network, "cpu", few, weights).step_us]))
    trained = Trained(
        training, backend.name, is_timed, tested.correct / count, count, cpu_step_us, total_s, out
    )
    if is_timed:
        backend.store.append(_record(trained, backend))
    return trained


def _record(trained: Trained, backend: Backend) -> Record:
    training, recipe = trained.training, trained.training.recipe
    every = -(-len(training.step_us) // KEPT_STEP_TIMES)
    details = {
        "curve": [(seen, round(error, 3)) for seen, error in training.curve],
        "test_accuracy": trained.test_accuracy,
        "epochs": recipe.epochs,
        "epoch_s": round(training.seconds / recipe.epochs, 5),
        "total_s": round(trained.total_s, 2),
        "step_us": [(step, round(us, 3)) for step, us in training.step_us[::every]],
        "kernels": [kernel.to_json() for kernel in training.kernels if kernel.choice.origin == GIVEN],
    }
    driver = backend.card.driver if backend.card else ""
    return Record(
        "training",
        trained.backend,
        driver,
        arch=backend.card.arch.number if backend.card else 0,
        multiprocessors=backend.card.arch.multiprocessors if backend.card else None,
        workload=training.network.name,
        batch=recipe.batch,
        precision="fp32",
        variant=training.stage,
        details=details,
    )
