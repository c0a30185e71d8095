"""Commands that only read results."""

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
    from kernellab.cli import estimate_output, options
    from reports import estimates

    factor = options.positive_number(options.required(speedup, "--speedup N"), "--speedup") or 1
    names = options.required(net, "--net NAME"), options.required(part, "--part NAME")
    answer = estimates.what_if(Path(results), *names, factor, stage, options.whole_number(batch, "batch"))
    return estimate_output.show_what_if(answer)


@command
def report(
    out: File = "report", *, layer: Layer = "", net: str = "", variant: Variants = (), baseline: File = "",
    title: str = "", author: str = "", notes: File = "", results: File = RESULTS,
) -> Result:  # fmt: skip
    """Write the lab report: on the kernels that you name, or on all your results, or on the recorded ones."""
    from experiments.predicting import for_report
    from kernellab.cli import network_options, options, terminal
    from reports import write_report

    def load(given: Variants) -> "list[Variant]":
        if layer:
            return options.variants(given, options.problem(layer, None, ""), Path(results))
        return network_options.variants(given, results)

    name = str(getattr(layer, "name", layer) if callable(layer) else layer)
    kernels = load(variant), next(iter(load(baseline or ())), None)
    files = Path(out), Path(results)
    return terminal.show_report(
        write_report(*files, name, net, network_options.path(notes), *kernels, title, author, for_report)
    )
