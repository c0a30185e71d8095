"""Tables that set many workloads side by side. The report and the docs share them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

from experiments.layers import CATALOGUE
from experiments.stages import Profile
from reports.evidence import LAB_LAYERS, Evidence
from reports.table import Column, Table, slug
from reports.tables import HEADLINE_COLUMNS
from reports.wording import listed
from tuner import Record, Standings
from tuner.results.standings import Standing
from variants import built_in_variants
from variants.problem import PRECISIONS, precision_order

Row = Mapping[str, Any]

ALEXNET_CONVS = [layer.name for layer in CATALOGUE if layer.name.startswith("alexnet.conv")]
MOST_VARIANTS = 10
MARKS = {"not_swept": "† Timed, but not swept on this layer.", "stale": "‡ Stale."}
SETTING_COLUMNS = (Column("precision", "Precision"), Column("gpu", "Card"))
RESULT_COLUMNS = (
    Column("workload", "Workload"),
    Column("batch", "Batch", "count"),
    *SETTING_COLUMNS,
    Column("variant", "Winner"),
    Column("time_us", "Time µs", "number"),
    Column("spread_us", "± µs", "number"),
    Column("rel_error", "Error", "error"),
    Column("tflops", "TFLOP/s", "number"),
    Column("floor_share", "Of floor", "share"),
    Column("peer", "Peer"),
    Column("peer_us", "Peer µs", "number"),
    Column("ratio", "Over peer", "ratio"),
    Column("note", "Note"),
    *(Column(key, "") for key in ("floor_us", "config", "stale")),
)


def layer_row(standings: Standings) -> Row:
    problem, winner = standings.problem, standings.winner
    if not winner:
        names = {"workload": problem.workload, "batch": problem.batch, "precision": problem.precision.name}
        return {**names, "gpu": standings.gpu, "note": "not timed"}
    peer = standings.peer_beside(winner)
    row = _result(winner.record, peer, standings.floor_us, problem.flops, winner.stale)
    return {**row, "workload": problem.workload, "is_fast": winner.variant and not winner.variant.is_direct}


def network_row(profile: Profile) -> Row:
    best = profile.best
    return _result(best.record, profile.peer, profile.floor_us, best.record.details["flops"], best.stale)


def alexnet_means(rows: Sequence[Row]) -> list[Row]:
    """One for each batch, precision and card at which all five convolutions have a time."""
    groups: dict[tuple[int, str, str], list[Row]] = defaultdict(list)
    for row in rows:
        if row["workload"] in ALEXNET_CONVS and row.get("time_us"):
            groups[row["batch"], row["precision"], row["gpu"]].append(row)
    means: list[Row] = []
    for (batch, precision, gpu), group in sorted(groups.items()):
        if len(group) == len(ALEXNET_CONVS):
            keys = ("time_us", "tflops", "floor_share", "peer_us", "ratio")
            values = {k: geometric_mean(r[k] for r in group) for k in keys if all(r.get(k) for r in group)}
            stale = any(row["stale"] for row in group)
            setting = {"batch": batch, "precision": precision, "gpu": gpu, "stale": stale}
            peer = group[0]["peer"] if "ratio" in values else None
            names = {"workload": "conv1–5, geometric mean", "peer": peer, "note": "stale" * stale}
            means.append({**setting, **names, **values})
    return means


def family_rows(evidence: Evidence, family: str) -> list[Row]:
    """Class by class. AlexNet's convolutions go batch by batch, and their means close each batch."""
    rows = [layer_row(standings) for standings in evidence.family(family)]
    convs = [row for row in rows if row["workload"] in ALEXNET_CONVS]
    by_batch = sorted([*convs, *alexnet_means(convs)], key=lambda row: row["batch"])
    lab = [row for row in rows if row["workload"] in LAB_LAYERS]
    others = [row for row in rows if row["workload"] not in (*ALEXNET_CONVS, *LAB_LAYERS)]
    return sorted([*lab, *by_batch, *others], key=lambda row: precision_order(row["precision"]))


def results_table(name: str, title: str, rows: Sequence[Row]) -> Table:
    fast = sorted({row["variant"] for row in rows if row.get("is_fast")})
    legend = f"For {listed(fast)}, TFLOP/s are those of an equivalent direct convolution." if fast else ""
    table = with_setting(Table(name, title, RESULT_COLUMNS, rows, legend))
    has_tensor_cores = any(PRECISIONS[row["precision"]].allows_tensor_cores for row in rows)
    return table if has_tensor_cores else table.without("rel_error")


def with_setting(table: Table) -> Table:
    """A card or precision that all rows share moves from its column to the title."""
    values = {column.key: {row.get(column.key) for row in table.rows} for column in SETTING_COLUMNS}
    shared = {key: value for key, found in values.items() if len(found) == 1 and (value := found.pop())}
    places = [f"{'on the' if key == 'gpu' else 'in'} {value}" for key, value in shared.items()]
    columns = table.without(*shared).columns
    return Table(
        table.name, " ".join([table.title + "," * bool(places), *places]), columns, table.rows, table.legend
    )


def headline_table(evidence: Evidence) -> Table:
    layers = [layer_row(standings) for standings in evidence.standings if standings.winner]
    rows = [*layers, *map(network_row, evidence.profiles)]
    marked = [{**row, "time_us mark": " (stale)" * row["stale"]} for row in rows]
    return Table("headline", "The best result for each workload", HEADLINE_COLUMNS, marked)


def variants_tables(name: str, title: str, every: Sequence[Standings]) -> Iterator[Table]:
    """Every variant's best time on each layer. The variants that a page has no room for get another table."""
    timed = [{row.record.variant: row for row in s.rows if row.record.time_us} for s in every]
    ladder = [variant.name for variant in built_in_variants(every[0].problem.operation.name)]
    found = set[str]().union(*timed)
    in_order = [variant for variant in ladder if variant in found] + sorted(found - set(ladder))
    for start in range(0, len(in_order), MOST_VARIANTS):
        names = in_order[start : start + MOST_VARIANTS]
        rows = [{**layer_row(s), **_times(of_layer, names)} for s, of_layer in zip(every, timed, strict=True)]
        columns = [
            *RESULT_COLUMNS[:4],
            *(Column(f"{variant} us", variant, "number") for variant in names),
            *(Column(key, "") for key in MARKS),
        ]
        legend = [text for key, text in MARKS.items() if any(row[key] for row in rows)]
        if any(variant not in of_layer for of_layer in timed for variant in names):
            legend.append("A dash is a variant that does not apply, or has no time.")
        yield with_setting(
            Table(slug(name, start // MOST_VARIANTS or ""), title, columns, rows, " ".join(legend))
        )


def _times(timed: Mapping[str, Standing], names: Sequence[str]) -> Row:
    rows = {name: timed[name] for name in names if name in timed}
    return {
        **{f"{name} us": row.record.time_us for name, row in rows.items()},
        **{f"{name} us mark": "†" * (not row.every_trial) + "‡" * row.stale for name, row in rows.items()},
        "not_swept": " ".join(name for name, row in rows.items() if not row.every_trial),
        "stale": " ".join(name for name, row in rows.items() if row.stale),
    }


def _result(record: Record, peer: Record | None, floor_us: float | None, flops: float, stale: bool) -> Row:
    time_us, peer_us = record.time_us, peer.time_us if peer else None
    return {
        **{key: getattr(record, key) for key in ("workload", "batch", "precision", "gpu", "variant")},
        **{key: getattr(record, key) for key in ("time_us", "spread_us", "rel_error")},
        "config": str(record.config),
        "tflops": time_us and flops / time_us / 1e6,
        "floor_us": floor_us,
        "floor_share": time_us and floor_us and floor_us / time_us,
        "peer": peer.variant if peer else None,
        "peer_us": peer_us,
        "peer_spread_us": peer.spread_us if peer else None,
        "ratio": time_us and peer_us and peer_us / time_us,
        "stale": stale,
        "note": "stale" * stale,
    }
