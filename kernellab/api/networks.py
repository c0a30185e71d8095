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
    from kernellab.api import network_data, network_options

    request = network_options.request(data, offset, count, batch, image, save_images, compare)
    with network_options.runner(net, weights, stage, variant, precision, device, results, request) as runner:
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
    from kernellab.api import network_data, network_options, options

    def progress(seen: int, total: int, error: float) -> None:
        WATCHER.get().advance("Training", seen, total, f"images, error {error:.2f}")

    network = network_options.network(net)
    course = network_options.course(data, count, epochs, batch, lr, seed)
    files = Path(out or Path(results) / f"{network.name}.safetensors"), network_options.path(weights)
    with network_options.backend(results, device, stage, variant) as backend:
        options.refuse_course_files(backend.variants, "train")
        chosen = backend.stage_for(network, stage.lower(), training=True, batch=course.recipe(network).batch)
        trained = train_and_test(backend, network, chosen, course, *files, began, progress)
    return network_data.of_training(trained)
