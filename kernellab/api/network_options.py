"""From the text of the options that are about networks to the lab's own types."""

from contextlib import AbstractContextManager

from experiments.layers import find_problem
from experiments.networks.backend import Backend, opened
from experiments.networks.catalogue import NETWORKS, Network, find_network
from experiments.networks.workloads import Workload, workloads_of
from kernellab.api import File, Variants, options
from kernellab.api.options import Number, listed, required, whole_number
from tuner import Store
from variants import UserError, Variant, built_in_variants
from variants.errors import option
from variants.model.operations import OPERATIONS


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
    return workloads_of(
        network(net), whole_number(batch, "batch"), known_precision(precision, "fp32", "fp64")
    )


def variants(given: Variants, results: File) -> list[Variant]:
    """Loads the variants. A name is looked for among the convolutions first, then in other operations."""
    ops = ["conv", *OPERATIONS] if given else []
    built_in = {variant.name: variant for op in reversed(ops) for variant in built_in_variants(op)}
    named = [built_in.get(each, each) if isinstance(each, str) else each for each in listed(given)]
    return options.variants(named, find_problem("conv1"), results)


def backend(
    results: File, device: str, stage: str = "", variant: Variants = ()
) -> AbstractContextManager[Backend]:
    where = device.lower() or ("cpu" if stage.lower() == "cpu" else None)
    return opened(Store(results), where, bool(stage), variants(variant, results))


def known_precision(name: str, *allowed: str) -> str:
    if (chosen := name.lower() or "fp32") not in allowed:
        raise UserError(
            f"With this command, a network's {option('precision')} is one of {', '.join(allowed)}, not "
            f"{name!r}."
        )
    return chosen
