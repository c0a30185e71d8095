"""The tables that come of standings and transfer records."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from experiments.transfers import PHASES
from reports.table import Column, Table, fingerprint, slug
from reports.wording import short_card, short_name, unusual
from tuner import Record, Standings, Status
from tuner.judge import EMULATOR
from tuner.results.standings import Standing, microjoules
from variants import Problem

LADDER_COLUMNS = (
    Column("variant", "Variant"),
    Column("time_us", "Time µs", "number"),
    Column("predicted_us", "Predicted µs", "number"),
    Column("spread_us", "± µs", "number"),
    Column("microjoules", "Energy µJ", "number"),
    Column("rel_error", "Error", "error"),
    Column("gflops", "GFLOP/s", "count"),
    Column("speedup", "Over naive", "ratio"),
    Column("floor_share", "Of floor", "share"),
    Column("registers", "Regs", "count"),
    Column("occupancy", "Occupancy", "share"),
    Column("prepare_us", "Prepare µs", "number"),
    Column("trials", "Trials", "count"),
    Column("note", "Note"),
    *(Column(key, "") for key in ("config", "status", "stale", "shared_bytes", "spill_bytes", "gpu")),
)
HEADLINE_COLUMNS = (
    Column("workload", "Workload"),
    Column("batch", "Batch", "count"),
    Column("precision", "Precision"),
    Column("gpu", "Card"),
    Column("variant", "Winner"),
    Column("time_us", "Time µs", "number"),
    Column("peer", "Peer"),
    Column("peer_us", "Peer µs", "number"),
    Column("floor_us", "Floor µs", "number"),
    Column("rel_error", "Error", "error"),
    *(Column(key, "") for key in ("stale", "dtype", "layout")),
)
PHASE_COLUMNS = (
    Column("memory", "Memory"),
    *(Column(f"{p}_us", "Kernel (Op Time)" if p == "kernel" else p.capitalize(), "number") for p in PHASES),
    Column("time_us", "Total (Layer Time)", "number"),
    Column("spread_us", "±", "number"),
)


def card_slug(gpu: str) -> str:
    name = short_card(gpu)
    return slug(name) if name.replace(" ", "").isalnum() and name.isascii() else slug(name, fingerprint(gpu))


def setting_slug(row: Mapping[str, Any]) -> str:
    return slug(row["precision"], *unusual(row, "dtype"), card_slug(row["gpu"]))


def file_stem(standings: Standings) -> str:
    row = problem_row(standings.problem)
    tensors = unusual(row, "dtype", "layout")
    return slug(row["workload"], f"b{row['batch']}", row["precision"], *tensors, card_slug(standings.gpu))


def title_of(standings: Standings, is_recorded: bool = False) -> str:
    place = f"recorded on the {standings.gpu}" if is_recorded else f"on the {standings.gpu}"
    if standings.gpu == EMULATOR:
        place = "checked on the emulator"
    row = problem_row(standings.problem)
    return ", ".join([row["title"], row["precision"], *unusual(row, "dtype", "layout"), place])


def problem_row(problem: Problem) -> dict[str, Any]:
    workload = problem.shape_text.rstrip(":") if problem.workload == problem.layer else problem.workload
    return {
        "workload": workload,
        "title": problem.with_batch(workload),
        "op": problem.operation.name,
        "shape": problem.shape_text,
        "label": short_name(problem),
        "batch": problem.batch,
        "precision": problem.precision.name,
        "dtype": problem.dtype,
        "layout": problem.layout,
    }


def result_row(
    record: Record, peer: Record | None, floor_us: float | None, flops: float, stale: bool
) -> dict[str, Any]:
    time_us, peer_us = record.time_us, peer and peer.time_us
    return {
        **{key: getattr(record, key) for key in ("gpu", "variant", "time_us", "spread_us", "rel_error")},
        "config": str(record.config),
        "tflops": time_us and flops / time_us / 1e6,
        "floor_us": floor_us,
        "floor_share": time_us and floor_us and floor_us / time_us,
        "peer": peer and peer.variant,
        "peer_us": peer_us,
        "peer_spread_us": peer and peer.spread_us,
        "ratio": time_us and peer_us and peer_us / time_us,
        "stale": stale,
        "note": "stale" if stale else "",
    }


def layer_row(standings: Standings) -> dict[str, Any]:
    """Returns a row with the problem and its winner."""
    problem, winner = standings.problem, standings.winner
    if not winner:
        return {**problem_row(problem), "gpu": standings.gpu, "note": "not timed"}
    peer = standings.peer_beside(winner)
    return {
        **problem_row(problem),
        **result_row(winner.record, peer, standings.floor_us, problem.flops, winner.stale),
        "is_indirect": bool(winner.variant and not winner.variant.is_direct),
        "intensity": problem.flops / problem.bytes_moved,
    }


def ladder_table(standings: Standings, is_recorded: bool = False) -> Table:
    """Returns a table of the sequential loop, every variant, the vendor's library and the floor."""
    naive = standings.row("naive")
    naive_us, floor_us = naive and naive.time_us, standings.floor_us

    def rates(time_us: float | None) -> dict[str, Any]:
        if not time_us:
            return {}
        gflops = standings.problem.flops / time_us / 1000
        return {
            "gflops": gflops or None,
            "speedup": naive_us and naive_us / time_us,
            "floor_share": floor_us and floor_us / time_us,
        }

    def row(record: Record, note: str, **more: Any) -> dict[str, Any]:
        return {
            **record.to_json(),
            "config": str(record.config),
            "note": note,
            "label": note.partition(";")[0],
            "microjoules": microjoules(record),
            **rates(record.time_us),
            **more,
        }

    rows = [row(standings.baseline, "one CPU core")] if standings.baseline else []
    rows += [
        row(r.record, "; ".join(_notes(standings, r)), trials=len(r.trials) or None, stale=r.stale)
        | {"predicted_us": r.prediction and r.prediction.details["time_us"]}
        for r in standings.rows
    ]
    if peer := standings.winner and standings.peer_beside(standings.winner):
        rows.append(row(peer, "peer"))
    if floor_us and standings.ceilings:
        limit = "memory" if standings.ceilings.memory_us(standings.problem) == floor_us else "arithmetic"
        rows.append(
            {"variant": "floor", "time_us": floor_us, **rates(floor_us), "note": limit, "label": limit}
        )
    table = Table(f"ladder-{file_stem(standings)}", title_of(standings, is_recorded), LADDER_COLUMNS, rows)
    return table if standings.problem.precision.allows_tensor_cores else table.without("rel_error")


def configs_table(standings: Standings) -> Table:
    rows = [
        {"variant": row.record.variant, "config": str(row.record.config).replace(",", ", ")}
        for row in standings.rows
    ]
    title = "Best configurations" if standings.winner else "Configurations"
    return Table("", title, [Column("variant", "Variant"), Column("config", "Configuration")], rows)


def transfers_table(records: Sequence[Record], name: str = "transfers") -> Table:
    hidden = [Column(key, "") for key in ("variant", "precision", "gpu")]
    columns = [*HEADLINE_COLUMNS[:2], *PHASE_COLUMNS, *hidden]
    cards = " and the ".join(sorted({record.gpu for record in records}))
    rows = [{**record.to_json(), **record.details} for record in records]
    return Table(name, f"Host to host on the {cards}, in µs", columns, rows)


def was_run_whole(emulated: Record) -> bool:
    return emulated.message == f"On {emulated.problem}: right."


def _notes(standings: Standings, row: Standing) -> Iterator[str]:
    """Yields the most important first."""
    record = row.record
    if lead := _verdict(standings, row):
        yield lead
    if row.time_us and row.variant and not row.variant.is_direct:
        yield "fewer multiplications"
    if row.prediction and not row.time_us:
        yield "right on the emulator" if was_run_whole(record) else "emulated at a smaller size"
    failures = Counter(trial.status.value for trial in row.trials if trial.status is not Status.OK)
    yield from (f"{count} {status}" for status, count in sorted(failures.items()))


def _verdict(standings: Standings, row: Standing) -> str:
    record = row.record
    parent = standings.row(row.variant.parent) if row.variant and row.variant.parent else None
    if row.stale:
        return "stale"
    if record.status is not Status.OK:
        return record.status.value
    if row.prediction:
        return f"predicted for the {short_card(row.prediction.gpu)}"
    if record.gpu == EMULATOR:
        return "right on the emulator; not timed" if was_run_whole(record) else "emulated at a smaller size"
    if row is standings.winner:
        return "winner"
    if standings.ties_with_winner(row):
        return "tie with the winner"
    is_slower = parent and parent.time_us and row.time_us and row.time_us > 1.01 * parent.time_us
    return f"slower than {parent.record.variant}" if parent and is_slower else ""
