"""What `profile` and `reproduce` print."""

from collections.abc import Iterator

from experiments.reproduce import AGREEMENT
from kernellab.cli import network_output, program_output
from kernellab.cli.screen import Shown, bold
from kernellab.result import Result
from reports.table import Column, Table

COMPARISON = (
    Column("workload", "Workload"),
    Column("batch", "Batch", "count"),
    Column("precision", "Precision"),
    Column("tensors", "Tensors"),
    Column("recorded_us", "Recorded µs", "number"),
    Column("new_us", "New µs", "number"),
    Column("recorded_peer_us", "Peer, recorded", "number"),
    Column("new_peer_us", "Peer, new", "number"),
    Column("change", "Change", "signed-share"),
    Column("explanation", "Why"),
)


def profile(result: Result, verbose: bool) -> Iterator[Shown]:
    if "program" in result.data:
        yield from program_output.profile(result.outcome, verbose)
    elif "profiles" in result.data:
        yield from network_output.stages(result.outcome, result["recorded"])
    else:
        yield from result.outcome
        yield f"\nThe kernel of the host-to-host times is {result.rows[0]['variant']}."
        if result["recorded"]:
            yield "These were recorded, not measured here."
        if result["note"]:
            yield result["note"]


def comparisons(result: Result, _: bool) -> Iterator[Shown]:
    rows = result.rows
    cards = " and the ".join(sorted({row["recorded_gpu"] for row in rows}))
    yield Table("", f"Recorded on the {cards}, and measured here", COMPARISON, rows)
    yield bold(f"\n{sum(row['agrees'] for row in rows)} of {len(rows)} rows agree within {AGREEMENT:.0%}.")
