"""Commands that only read results."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from kernellab.api import RESULTS, File, Layer, Variants, command
from kernellab.result import Result

if TYPE_CHECKING:
    from variants import Variant


@command
def estimate(
    net: str = "", *, part: str = "", speedup: float | None = None, stage: str = "", batch: int | None = None,
    results: File = RESULTS,
) -> Result:  # fmt: skip
    """Say by Amdahl's law what a network would gain if one part were so many times as fast."""
    from kernellab.api import options
    from reports import estimates
    from variants.errors import option

    factor = options.positive_number(options.required(speedup, option("speedup")), "speedup") or 1
    names = options.required(net, option("net")), options.required(part, option("part"))
    answer = estimates.what_if(Path(results), *names, factor, stage, options.whole_number(batch, "batch"))
    return Result(asdict(answer), outcome=answer)


@command
def report(
    out: File = "report", *, layer: Layer = "", net: str = "", variant: Variants = (), baseline: File = "",
    title: str = "", author: str = "", notes: File = "", results: File = RESULTS, all: bool = False,
) -> Result:  # fmt: skip
    """Write the lab report: on the kernels that you name, or on what you have measured."""
    from experiments import predicting
    from kernellab.api import network_options, options
    from reports import write_report
    from tuner import Store

    def load(given: Variants) -> "list[Variant]":
        if layer:
            return options.variants(given, options.problem(layer, None, ""), Path(results))
        return network_options.variants(given, results)

    name = str(getattr(layer, "name", layer) if callable(layer) else layer)
    kernels = load(variant), next(iter(load(baseline or ())), None)
    if not net:
        predicting.complete(Store(results), [*kernels[0], *filter(None, kernels[1:])], name)
    files = Path(out), Path(results)
    written = write_report(*files, name, net, network_options.path(notes), *kernels, title, author, all)
    advice = {"warnings": list(written.warnings), "commands": list(written.commands)}
    return Result({"recorded": written.is_recorded, "files": list(map(str, written.files)), **advice})
