"""What `profile --layer` and `reproduce` print."""

from collections.abc import Iterable, Sequence

from experiments.reproduce import AGREEMENT, Comparison
from kernellab.cli.console import print_table, say
from kernellab.result import Result
from reports.counters import counters_table
from reports.table import Column, Table
from reports.tables import transfers_table
from tuner import Record


def show_profile(trips: Sequence[Record], counted: Sequence[Record] | str, is_recorded: bool) -> Result:
    """`counted` is a sentence if counters were asked for and could not be had."""
    tables = {"results": transfers_table(trips)}
    if counted and not isinstance(counted, str):
        tables["counters"] = counters_table(counted)
    note = counted if isinstance(counted, str) else ""
    rows = {key: [{c.key: row.get(c.key) for c in t.columns} for row in t.rows] for key, t in tables.items()}
    for table in tables.values():
        print_table(table)
    origin = " These were recorded, not measured here." * is_recorded
    say(f"\nThe kernel of the host-to-host times is {trips[0].variant}.{origin} {note}".rstrip())
    return Result({"recorded": is_recorded, **rows, "note": note}, rows["results"])


def show_comparisons(comparisons: Iterable[Comparison]) -> Result:
    rows = []
    for comparison in comparisons:
        then, now = comparison.then, comparison.now
        say(f"Measured {then.workload} at batch {then.batch} in {then.precision}", "dim", stderr=True)
        times = {"recorded_us": then.time_us, "new_us": now and now.time_us, "change": comparison.change}
        peers = {"recorded_peer_us": comparison.peer_then, "new_peer_us": comparison.peer_now}
        rows.append(
            {"workload": then.workload, "batch": then.batch, "precision": then.precision}
            | {"recorded_gpu": then.gpu, **times}
            | {"tensors": f"{then.problem.dtype} {then.problem.layout}" if then.layer else ""}
            | {key: peer and peer.time_us for key, peer in peers.items()}
            | {"agrees": comparison.agrees, "explanation": comparison.explanation}
        )
    titles = {
        "recorded_us": "Recorded µs",
        "new_us": "New µs",
        "recorded_peer_us": "Peer, recorded",
        "new_peer_us": "Peer, new",
    }
    columns = [
        Column("workload", "Workload"),
        Column("batch", "Batch", "count"),
        Column("precision", "Precision"),
        Column("tensors", "Tensors"),
    ]
    columns += [Column(key, title, "number") for key, title in titles.items()]
    columns += [Column("change", "Change", "signed-share"), Column("explanation", "Why")]
    cards = " and the ".join(sorted({str(row["recorded_gpu"]) for row in rows}))
    print_table(Table("", f"Recorded on the {cards}, and measured here", columns, rows))
    say(
        f"\n{sum(bool(row['agrees']) for row in rows)} of {len(rows)} rows agree within {AGREEMENT:.0%}.",
        "bold",
    )
    return Result({"rows": rows}, rows)
