"""The tables that come of standings and transfer records."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from experiments.transfers import PHASES
from reports.table import Column, Table, fingerprint, slug
from tuner import Record, Standings, Status
from tuner.judge import EMULATOR
from tuner.results.standings import Standing

LADDER_COLUMNS = (
    Column("variant", "Variant"),
    Column("time_us", "Time µs", "number"),
    Column("spread_us", "± µs", "number"),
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
    Column("stale", ""),
)


def card_slug(gpu: str) -> str:
    name = gpu.removeprefix("NVIDIA ")
    return slug(name) if name.replace(" ", "").isalnum() and name.isascii() else slug(name, fingerprint(gpu))


def file_stem(standings: Standings) -> str:
    problem = standings.problem
    return slug(problem.workload, f"b{problem.batch}", problem.precision.name, card_slug(standings.gpu))


def title_of(standings: Standings, is_recorded: bool = False) -> str:
    place = f"{'recorded ' * is_recorded}on the {standings.gpu}"
    return f"{standings.problem}, {standings.problem.precision.name}, {place}"


def ladder_table(standings: Standings, is_recorded: bool = False) -> Table:
    """From the sequential loop through every variant to the vendor's library and the floor."""
    naive = standings.row("naive")
    naive_us, floor_us = naive and naive.time_us, standings.floor_us

    def rates(time_us: float | None) -> dict[str, Any]:
        if not time_us:
            return {}
        gflops = standings.problem.flops / time_us / 1000
        return {
            "gflops": gflops,
            "speedup": naive_us and naive_us / time_us,
            "floor_share": floor_us and floor_us / time_us,
        }

    def row(record: Record, note: str, **more: Any) -> dict[str, Any]:
        return {
            **record.to_json(),
            "config": str(record.config),
            "note": note,
            **rates(record.time_us),
            **more,
        }

    rows = [row(standings.baseline, "one CPU core")] if standings.baseline else []
    rows += [
        row(r.record, _note(standings, r), trials=len(r.trials) or None, stale=r.stale)
        for r in standings.rows
    ]
    if peer := standings.winner and standings.peer_beside(standings.winner):
        rows.append(row(peer, "peer"))
    if floor_us and standings.ceilings:
        is_memory = standings.ceilings.memory_us(standings.problem) == floor_us
        rows.append(
            {
                "variant": "floor",
                "time_us": floor_us,
                **rates(floor_us),
                "note": "memory" if is_memory else "arithmetic",
            }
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


def headline_rows(every: Sequence[Standings]) -> list[dict[str, Any]]:
    rows = []
    for standings in every:
        if winner := standings.winner:
            peer = standings.peer_beside(winner)
            beside = {"peer": peer.variant, "peer_us": peer.time_us} if peer else {}
            values = {
                **winner.record.to_json(),
                **beside,
                "floor_us": standings.floor_us,
                "stale": winner.stale,
            }
            rows.append({column.key: values.get(column.key) for column in HEADLINE_COLUMNS})
    return rows


def transfers_table(records: Sequence[Record], name: str = "transfers") -> Table:
    titles = {"kernel": "Kernel (Op Time)"}
    columns = [
        Column("workload", "Workload"),
        Column("batch", "Batch", "count"),
        Column("memory", "Memory"),
        *(Column(f"{phase}_us", titles.get(phase, phase.capitalize()), "number") for phase in PHASES),
        Column("time_us", "Total (Layer Time)", "number"),
        Column("spread_us", "±", "number"),
        *(Column(key, "") for key in ("variant", "precision", "gpu")),
    ]
    cards = " and the ".join(sorted({record.gpu for record in records}))
    return Table(
        name, f"Host to host on the {cards}, in µs", columns, [{**r.to_json(), **r.details} for r in records]
    )


def _note(standings: Standings, row: Standing) -> str:
    record, notes = row.record, []
    parent = standings.row(row.variant.parent) if row.variant and row.variant.parent else None
    if row.stale:
        notes.append("stale")
    elif record.status is not Status.OK:
        notes.append(record.status.value)
    elif record.gpu == EMULATOR:
        was_run = record.message == f"On {standings.problem}: right."
        notes.append("right on the emulator; not timed" if was_run else "emulated at a smaller size only")
    elif row is standings.winner:
        notes.append("winner")
    elif standings.ties_with_winner(row):
        notes.append("tie with the winner")
    elif parent and parent.time_us and row.time_us and row.time_us > 1.01 * parent.time_us:
        notes.append(f"slower than {parent.record.variant}")
    if row.time_us and row.variant and not row.variant.is_direct:
        notes.append("speed of an equivalent direct method")
    failures = Counter(trial.status.value for trial in row.trials if trial.status is not Status.OK)
    return "; ".join([*notes, *(f"{count} {status}" for status, count in sorted(failures.items()))])
