"""Tables that set many workloads side by side. The report and the docs share them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from experiments.layers import CATALOGUE
from experiments.stages import Profile
from reports.evidence import LAB_LAYERS, Evidence
from reports.frames import SETTING, Row, frame_of, groups, mean_of, rows_of
from reports.models import model_row
from reports.table import Column, Table, slug
from reports.tables import HEADLINE_COLUMNS, result_row
from reports.wording import listed, unusual
from variants import built_in_variants
from variants.model.precision import LAYOUTS, PRECISIONS, precision_order

ALEXNET_CONVS = [layer.name for layer in CATALOGUE if layer.name.startswith("alexnet.conv")]
MOST_VARIANTS = 10
MARKS = {"not_swept": "† Timed, but not swept on this layer.", "stale": "‡ Stale."}
SUBJECT_COLUMNS = (
    Column("workload", "Workload"),
    Column("batch", "Batch", "count"),
    Column("precision", "Precision"),
    Column("dtype", "Tensors"),
    Column("layout", "Layout"),
    Column("gpu", "Card"),
)
RESULT_COLUMNS = (
    *SUBJECT_COLUMNS,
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


def network_row(profile: Profile) -> Row:
    best, dtype = profile.best, PRECISIONS[profile.precision].default_dtype
    subject = {"workload": profile.workload, "batch": profile.batch, "precision": profile.precision}
    result = result_row(best.record, profile.peer, profile.floor_us, best.record.details["flops"], best.stale)
    return {**subject, "dtype": dtype, "layout": LAYOUTS[0], **result}


def alexnet_means(layers: pd.DataFrame) -> list[Row]:
    """Returns a mean for each batch and setting at which all five convolutions have a time."""
    timed = layers[layers["workload"].isin(ALEXNET_CONVS)].dropna(subset="time_us")
    every = groups(timed.sort_values("batch", kind="stable"), ["batch", "layout", *SETTING])
    return [mean_of(group, "conv1–5") for _, group in every if len(group) == len(ALEXNET_CONVS)]


def family_rows(evidence: Evidence, family: str) -> list[Row]:
    """Returns the rows, sorted by setting. AlexNet's convolutions go by batch, each closed by its mean."""
    layers = evidence.family(family)
    is_lab, is_alexnet = (layers["workload"].isin(names) for names in (LAB_LAYERS, ALEXNET_CONVS))
    alexnet = sorted([*rows_of(layers[is_alexnet]), *alexnet_means(layers)], key=lambda row: row["batch"])
    rows = [*rows_of(layers[is_lab]), *alexnet, *rows_of(layers[~is_lab & ~is_alexnet])]
    return sorted(rows, key=lambda row: (setting_order(row), row["gpu"]))


def setting_order(row: Row) -> tuple[int, list[str]]:
    return precision_order(row["precision"]), unusual(row, "dtype")


def results_table(name: str, title: str, rows: Sequence[Row]) -> Table:
    indirect = sorted({row["variant"] for row in rows if row.get("is_indirect")})
    legend = indirect and f"For {listed(indirect)}, TFLOP/s are those of an equivalent direct convolution."
    table = with_setting(Table(name, title, RESULT_COLUMNS, rows, legend or ""))
    has_tensor_cores = any(PRECISIONS[row["precision"]].allows_tensor_cores for row in rows)
    return table if has_tensor_cores else table.without("rel_error")


def with_setting(table: Table) -> Table:
    """A card or precision that all rows share moves to the title. Default dtypes and layouts are hidden."""
    frame = frame_of(table.rows)
    shared = {key: frame[key].iloc[0] for key in ("precision", "gpu") if frame[key].nunique() == 1}
    places = [f"{'on the' if key == 'gpu' else 'in'} {value}" for key, value in shared.items()]
    usual = [key for key in ("dtype", "layout") if not any(unusual(row, key) for row in table.rows)]
    title = f"{table.title}, {' '.join(places)}" if places else table.title
    return replace(table.without(*shared, *usual), title=title)


def headline_table(evidence: Evidence) -> Table:
    rows = [*rows_of(evidence.layers.dropna(subset="time_us")), *map(network_row, evidence.profiles)]
    rows += map(model_row, evidence.models)
    marked = [{**row, "time_us mark": " (stale)" if row["stale"] else ""} for row in rows]
    return Table("headline", "The best result for each workload", HEADLINE_COLUMNS, marked)


def variants_tables(name: str, title: str, layers: pd.DataFrame) -> Iterator[Table]:
    """Yields tables of every variant's best time on each layer, with as many variants as fit a page."""
    timed = pd.DataFrame(
        {"layer": layer, "variant": row.record.variant, "us": row.record.time_us}
        | {"us mark": ("" if row.every_trial else "†") + ("‡" if row.stale else "")}
        | {"not_swept": not row.every_trial, "stale": row.stale}
        for layer, standings in layers["standings"].items()
        for row in standings.rows
        if row.record.time_us
    )
    ladder = [variant.name for variant in built_in_variants(layers["op"].iloc[0])]
    in_order = sorted(set(timed["variant"]), key=lambda one: ([*ladder, one].index(one), one))
    for page, start in enumerate(range(0, len(in_order), MOST_VARIANTS)):
        names = in_order[start : start + MOST_VARIANTS]
        part = timed[timed["variant"].isin(names)]
        wide = part.pivot(index="layer", columns="variant", values=["us", "us mark"])
        wide.columns = [f"{column[1]} {column[0]}" for column in wide.columns]
        marked = {key: part[part[key]].groupby("layer")["variant"].agg(" ".join) for key in MARKS}
        rows = rows_of(layers.loc[wide.index].assign(**marked).join(wide))
        times = [Column(f"{variant} us", variant, "number") for variant in names]
        legend = [text for key, text in MARKS.items() if part[key].any()]
        if len(part) < len(names) * len(rows):
            legend.append("A dash is a variant that does not apply, or has no time.")
        columns = [*SUBJECT_COLUMNS, *times, *(Column(key, "") for key in MARKS)]
        yield with_setting(Table(slug(name, page or ""), title, columns, rows, " ".join(legend)))
