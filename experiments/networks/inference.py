"""`infer`: images in, predictions out, with what each layer cost."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from experiments.data import CLASS_NAMES, open_data_set, read_activations, read_picture, save_pictures
from experiments.networks import clock
from experiments.networks.catalogue import Network
from experiments.networks.kernels import Kernel
from experiments.networks.lowering import inference_schedule
from experiments.networks.machines import Cpu, Kernels, Machine
from experiments.networks.parameters import Weights, to_buffers
from experiments.networks.place import GRAPH_STAGES, Place
from tuner.devices.base import wrong_elements
from variants import UserError, Variant
from variants.inference.pixels import random_pixels
from variants.operation import Array

FEW = 20  # images, for which the CPU's prediction is shown as well
EMULATED_COUNT = 10
CPU_BATCH = 100
DUMP_TOLERANCE = 1e-4
DATA_SET_SIDES = {"fashion-mnist": 28}  # where a network's input is resized from it


@dataclass(frozen=True)
class Runner:
    """A network with its weights, at one stage in one place."""

    place: Place
    network: Network
    weights: Weights
    stage: str
    precision: str = "fp32"
    variant: Variant | None = None

    def start(self, batch: int, side: int | None = None) -> tuple[Callable[[], Machine], list[Kernel]]:
        schedule = inference_schedule(self.network, self.stage, batch, self.precision, side)
        kernels = self.place.kernels(schedule, self.stage, self.variant)
        # Random pixels until real ones come, because a card can run faster on zeros.
        pixels = random_pixels(np.random.default_rng(0), schedule.calls[0].problem.tensors["x"].shape)
        given = {**to_buffers(self.network, self.weights), "pixels": pixels}
        return self.place.machines(schedule, kernels, given), kernels

    def batch_for(self, count: int) -> int:
        return min(count, CPU_BATCH if self.stage == "cpu" else self.network.batches[0])


@dataclass(frozen=True)
class LayerCost:
    part: str
    kernel: Kernel | None
    op_us: float | None  # None on the emulator
    layer_us: float | None


@dataclass(frozen=True)
class Inference:
    runner: Runner
    source: str
    first_index: int
    batch: int
    predictions: list[int]
    labels: list[int]  # empty for a picture
    first_outputs: list[float]
    cpu_predictions: list[int] = field(default_factory=list)
    costs: Sequence[LayerCost] = ()
    score_us: dict[int, float] = field(
        default_factory=dict
    )  # the times that lenet5's lab multiplies, by batch
    differences: dict[str, tuple[float, bool]] = field(
        default_factory=dict
    )  # from dumps: the largest, and if too large

    @property
    def correct(self) -> int:
        return sum(
            prediction == label for prediction, label in zip(self.predictions, self.labels, strict=False)
        )

    @property
    def first_differing(self) -> str | None:
        return next((name for name, (_, differs) in self.differences.items() if differs), None)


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


def infer(runner: Runner, request: Request) -> Inference:
    """Classifies a picture, or a range of the test set, a batch at a time."""
    network, place = runner.network, runner.place
    source, count, side, batches = _images(runner, request)
    batch = min(count, request.batch or runner.batch_for(count))
    make, kernels = runner.start(batch, side)
    predictions: list[int] = []
    labels: list[int] = []
    with place.reserved():
        machine = make()
        run = place.runner(machine, runner.stage)
        for pixels, their_labels in batches(batch):
            machine.write("pixels", pixels)
            run()
            outputs = machine.read(network.layers[-1].name).reshape(batch, -1)[: len(pixels)]
            if not predictions:
                first_outputs = outputs[0].tolist()
                differences = _differences(machine, network, request) if request.compare else {}
            if request.save_images:
                names = CLASS_NAMES[network.data_set]
                shown = their_labels if len(their_labels) else outputs.argmax(axis=1)
                save_pictures(request.save_images, pixels, shown, request.offset + len(predictions), names)
            predictions += outputs.argmax(axis=1).tolist()
            labels += their_labels.tolist()
        costs = _costs(runner, make, machine, kernels, math.ceil(count / batch)) if request.timed else []
    result = Inference(
        runner,
        source,
        request.offset,
        batch,
        predictions,
        labels,
        first_outputs,
        costs=costs,
        differences=differences,
    )
    if request.timed and count <= FEW:
        on_cpu = replace(runner, stage="cpu", variant=None)
        plain = Request(request.data, request.offset, count, image=request.image, timed=False)
        result = replace(result, cpu_predictions=infer(on_cpu, plain).predictions if kernels else predictions)
    if (
        request.timed
        and len(network.batches) > 1
        and not request.image
        and not (kernels and place.is_emulator)
    ):
        result = replace(result, score_us={size: _time_at(runner, size) for size in sorted(network.batches)})
    return result


def _images(
    runner: Runner, request: Request
) -> tuple[str, int, int, Callable[[int], Iterable[tuple[Array, Array]]]]:
    """Where they come from, how many, their side, and a way to read them in batches with their labels."""
    network = runner.network
    if request.image:
        sides = [DATA_SET_SIDES.get(network.data_set, network.image[-1]), network.image[-1]]
        pixels = np.rint(read_picture(request.image, network.image[0], sides)).astype(np.uint8)[None]
        return str(request.image), 1, pixels.shape[-1], lambda _: [(pixels, np.empty(0, np.uint8))]
    data_set = open_data_set(network.data_set, "test", request.data)
    images = data_set.select(request.offset, request.count)
    if request.count is None and runner.place.is_emulator and runner.stage != "cpu":
        images = images[:EMULATED_COUNT]
    return (
        data_set.description,
        len(images),
        data_set.image_shape[-1],
        lambda size: data_set.batches(images, size),
    )


def _differences(machine: Machine, network: Network, request: Request) -> dict[str, tuple[float, bool]]:
    assert request.compare
    sizes = {layer.name: math.prod(layer.output_size(x)) for layer, x in network.placed()}
    found = {}
    for name, expected in read_activations(request.compare, request.offset, sizes).items():
        if name in machine.sizes:  # a fused stage never stores some layers
            got = machine.read(name)[: sizes[name]]
            typical = float(np.sqrt(np.mean(expected**2)))
            found[name] = (
                float(np.abs(got - expected).max()),
                bool(wrong_elements(got, expected, DUMP_TOLERANCE, typical).any()),
            )
    if not found:
        raise UserError("This stage stores none of the layers that were dumped. Use --stage tuned.")
    return {name: found[name] for name in sizes if name in found}


def _costs(
    runner: Runner, make: Callable[[], Machine], machine: Machine, kernels: Sequence[Kernel], batches: int
) -> list[LayerCost]:
    """For one batch."""
    calls, gpu = machine.schedule.calls, runner.place.gpu
    if isinstance(machine, Cpu):
        return [
            LayerCost(c.part, None, us / batches, us / batches)
            for c, us in zip(calls, machine.spent_us, strict=True)
        ]
    if not gpu or not isinstance(machine, Kernels):
        return [LayerCost(kernel.call.part, kernel, None, None) for kernel in kernels]
    _, machines = clock.cold_replay(gpu, make, True, calls[1].problem.bytes_moved)
    return [
        LayerCost(kernel.call.part, kernel, op_us, clock.layer_time(gpu, machine, index))
        for index, (kernel, op_us) in enumerate(zip(kernels, clock.op_times(gpu, machines), strict=True))
    ]


def _time_at(runner: Runner, batch: int) -> float:
    make, kernels = runner.start(batch)
    with runner.place.reserved():
        if not kernels or not (gpu := runner.place.gpu):
            (machine := make()).call(0)
            return clock.by_host_clock(lambda: machine.step(first_call=1)).time_us
        replay, _machines = clock.cold_replay(
            gpu, make, runner.stage in GRAPH_STAGES, kernels[1].call.problem.bytes_moved
        )
        return clock.side_by_side(gpu, [replay])[0].time_us
