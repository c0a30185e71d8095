"""Commands that only read results."""

from pathlib import Path

from kernellab.commands import RESULTS, File, Layer, command
from kernellab.result import Result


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
    answer = estimates.what_if(Path(results), *names, factor, stage, options.whole_number(batch, "--batch"))
    return estimate_output.show_what_if(answer)


@command
def report(
    out: File = "report", *, layer: Layer = "", net: str = "", notes: File = "", results: File = RESULTS
) -> Result:
    """Write the lab report from your results or, if you have none, the recorded ones."""
    from kernellab.cli import terminal
    from reports import write_report

    name = str(getattr(layer, "name", layer) if callable(layer) else layer)
    return terminal.show_report(
        write_report(Path(out), Path(results), name, net, Path(notes) if notes else None)
    )
