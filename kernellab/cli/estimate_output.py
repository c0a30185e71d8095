"""What `estimate` prints."""

from dataclasses import asdict

from kernellab.cli.console import say
from kernellab.result import Result
from reports.estimates import WhatIf
from reports.wording import duration, times


def show_what_if(answer: WhatIf) -> Result:
    place = f"{'recorded ' * answer.recorded}on the {answer.gpu}"
    say(
        f"{answer.workload} at batch {answer.batch}, stage {answer.stage}, {place}: "
        f"{duration(answer.time_us)}, of which {answer.share:.1%} is {answer.part}."
    )
    if answer.stale:
        say("This profile is stale: a kernel has changed since it was made.", "yellow")
    outcome = f"{duration(answer.estimated_us)}: {times(answer.overall_speedup)} overall"
    say(f"With {answer.part} {answer.speedup:g}× as fast it would take {outcome}.", "bold")
    if answer.limit:
        say(f"No speedup of {answer.part} alone can give more than {times(answer.limit)}.")
    return Result(asdict(answer))
