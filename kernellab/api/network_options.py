"""From the text of the options that are about networks to the lab's own types."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from experiments.layers import find_problem
from experiments.networks.backend import Backend, opened
from experiments.networks.catalogue import NETWORKS, Network, find_network
from experiments.networks.inference import Request
from experiments.networks.parameters import load_weights
from experiments.networks.runner import Runner
from experiments.networks.training import TrainingOptions
from experiments.networks.workloads import Workload, workloads_of
from kernellab.api import File, Variants, options
from kernellab.api.options import Number, listed, positive_number, required, whole_number
from tuner import Store
from variants import Problem, UserError, Variant, built_in_variants
from variants.errors import option
from variants.model.operations import OPERATIONS
from variants.model.precision import PRECISIONS


def path(text: File) -> Path | None:
    return Path(text).expanduser() if text else None


def network(name: str) -> Network:
    return find_network(
        required(name, f"a network, as in {option('net', 'lenet5')}. There are {', '.join(NETWORKS)}")
    )


def workloads(net: str, batch: Number, precision: str, dtype: str, layout: str) -> list[Workload]:
    if dtype.lower() not in ("", "float32") or layout.lower() not in ("", "nchw"):
        raise UserError(
            "The labs' networks are NCHW float32. "
            f"{option('dtype')} and {option('layout')} go with {option('layer')}."
        )
    return workloads_of(network(net), whole_number(batch, "batch"), _precision(precision, "fp32", "fp64"))


def problems(net: str, batch: Number, precision: str, dtype: str, layout: str) -> list[Problem]:
    """Empty where no network is named."""
    return (
        [
            problem
            for workload in workloads(net, batch, precision, dtype, layout)
            for problem in workload.problems()
        ]
        if net
        else []
    )


def request(
    data: File, offset: Number, count: Number, batch: Number, image: File, save_images: File, compare: File
) -> Request:
    if image and (count or str(offset) != "0"):
        raise UserError(
            f"{option('image')} classifies one picture. Leave out {option('count')} and {option('offset')}."
        )
    first = whole_number(offset, "offset", least=0) or 0
    sizes = whole_number(count, "count"), whole_number(batch, "batch")
    return Request(path(data), first, *sizes, path(image), path(save_images), path(compare))


def course(
    data: File, count: Number, epochs: Number, batch: Number, rate: Number, seed: Number
) -> TrainingOptions:
    sizes = whole_number(count, "count"), whole_number(epochs, "epochs"), whole_number(batch, "batch")
    return TrainingOptions(
        path(data), *sizes, positive_number(rate, "lr"), whole_number(seed, "seed", least=0) or 0
    )


def variants(given: Variants, results: File) -> list[Variant]:
    """A name is that of a convolution or, failing that, of another operation's variant."""
    ops = ["conv", *OPERATIONS] if given else []
    built_in = {variant.name: variant for op in reversed(ops) for variant in built_in_variants(op)}
    named = [built_in.get(each, each) if isinstance(each, str) else each for each in listed(given)]
    return options.variants(named, find_problem("conv1"), Path(results))


def backend(
    results: File, device: str, stage: str = "", variant: Variants = ()
) -> AbstractContextManager[Backend]:
    on_cpu = stage.lower() == "cpu" and not device
    where = "cpu" if on_cpu else device.lower() or None
    return opened(Store(results), where, bool(stage), variants(variant, results))


@contextmanager
def runner(
    net: str,
    weights: File,
    stage: str,
    variant: Variants,
    precision: str,
    device: str,
    results: File,
    asked: Request,
) -> Iterator[Runner]:
    chosen = network(net)
    values, arithmetic = load_weights(chosen, path(weights)), _precision(precision, *PRECISIONS)
    with backend(results, device, stage, variant) as where:
        unfused = bool(asked.compare) or PRECISIONS[arithmetic].allows_tensor_cores
        stage = where.stage_for(chosen, stage.lower(), training=False, unfused=unfused)
        yield Runner(where, chosen, values, stage, arithmetic)


def _precision(name: str, *allowed: str) -> str:
    if (chosen := name.lower() or "fp32") not in allowed:
        raise UserError(
            f"With this command, a network's {option('precision')} is one of {', '.join(allowed)}, not "
            f"{name!r}."
        )
    return chosen
