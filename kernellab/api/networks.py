"""Commands that run and train the labs' networks."""

import time
from pathlib import Path

from kernellab.api import RESULTS, WATCHER, File, Variants, command
from kernellab.result import Result


@command
def infer(
    net: str = "", *, data: File = "", weights: File = "", count: int | None = None, offset: int = 0,
    batch: int | None = None, image: File = "", stage: str = "", variant: Variants = (),
    precision: str = "fp32", device: str = "", save_images: File = "", compare: File = "",
    results: File = RESULTS,
) -> Result:  # fmt: skip
    """Classify a network's test images, or one picture. Exits with 1 if --compare finds a difference."""
    from experiments.networks import inference
    from experiments.networks.parameters import load_weights
    from experiments.networks.runner import Runner
    from kernellab.api import network_data, network_options, options
    from variants.errors import UserError, option
    from variants.model.precision import PRECISIONS

    if image and (count or str(offset) != "0"):
        raise UserError(
            f"{option('image')} classifies one picture. Leave out {option('count')} and {option('offset')}."
        )
    request = inference.Request(
        options.path(data),
        options.whole_number(offset, "offset", least=0) or 0,
        options.whole_number(count, "count"),
        options.whole_number(batch, "batch"),
        options.path(image),
        options.path(save_images),
        options.path(compare),
    )
    network = network_options.network(net)
    values = load_weights(network, options.path(weights))
    precision = network_options.known_precision(precision, *PRECISIONS)
    with network_options.backend(results, device, stage, variant) as backend:
        unfused = bool(compare) or PRECISIONS[precision].allows_tensor_cores
        stage = backend.stage_for(network, stage.lower(), training=False, unfused=unfused)
        runner = Runner(backend, network, values, stage, precision)
        return network_data.of_inference(inference.infer(runner, request))


@command
def train(
    net: str = "", *, data: File = "", weights: File = "", epochs: int | None = None,
    count: int | None = None, seed: int = 0, lr: float | None = None, batch: int | None = None,
    stage: str = "", device: str = "", out: File = "", results: File = RESULTS, variant: Variants = (),
) -> Result:  # fmt: skip
    """Train a network, test it, and save its weights: to --out, or in the results folder."""
    began = time.perf_counter()
    from experiments.networks.train_and_test import train_and_test
    from experiments.networks.training import TrainingOptions
    from kernellab.api import network_data, network_options, options

    def progress(seen: int, total: int, error: float) -> None:
        WATCHER.get().advance("Training", seen, total, f"images, error {error:.2f}")

    network = network_options.network(net)
    course = TrainingOptions(
        options.path(data),
        options.whole_number(count, "count"),
        options.whole_number(epochs, "epochs"),
        options.whole_number(batch, "batch"),
        options.positive_number(lr, "lr"),
        options.whole_number(seed, "seed", least=0) or 0,
    )
    files = Path(out or Path(results) / f"{network.name}.safetensors"), options.path(weights)
    with network_options.backend(results, device, stage, variant) as backend:
        options.refuse_course_files(backend.variants, "train")
        chosen = backend.stage_for(network, stage.lower(), training=True, batch=course.recipe(network).batch)
        trained = train_and_test(backend, network, chosen, course, *files, began, progress)
    return network_data.of_training(trained)
