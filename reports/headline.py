"""The dozen rows that sum up the recorded results, the worst among them."""

from collections.abc import Sequence

import pandas as pd

from experiments.recorded import recorded_on
from reports import summaries
from reports.evidence import LAB_BATCH, Evidence
from reports.frames import Row, frame_of, mean_of, rows_of
from reports.models import model_row
from reports.table import Column, Table

COLUMNS = (
    Column("workload", "Workload"),
    Column("batch", "Batch", "count"),
    Column("precision", "Precision"),
    Column("gpu", "Card"),
    Column("time_us", "kernellab µs", "number"),
    Column("peer", "Peer"),
    Column("peer_us", "Peer µs", "number"),
    Column("ratio", "Over peer", "ratio"),
    Column("note", "Note"),
)
MEANS = {  # of the layers that a pattern names, at batch 128, in a precision and dtype
    "AlexNet's convolutions": (r"alexnet\.conv\d", "fp32", "float32"),
    "Their input gradients": (r"alexnet\.conv\d\.dgrad", "fp32", "float32"),
    "Their weight gradients": (r"alexnet\.conv\d\.wgrad", "fp32", "float32"),
    "AlexNet's convolutions in float16": (r"alexnet\.conv\d", "fp16", "float16"),
}
MEAN_BATCH = 128
GROUPS = {
    "unseen": "models chosen afterwards",
    "studied": "models that we studied",
    "known": "models that we tuned on",
}
NETWORKS = ("lenet86", "simple-cnn.step")
LEGEND = "In fp32, TF32 is off on both sides. PyTorch's default lets cuDNN use it, as in the tf32 rows."


def of_all_finals() -> Evidence:
    """Returns the shipped records without their trials, which a summary does not need."""
    return Evidence(recorded_on(), is_recorded=True)


def table(evidence: Evidence) -> Table:
    layers, lab = evidence.layers.dropna(subset="ratio"), evidence.family("lab")
    rows: list[Row] = [*rows_of(lab[lab["batch"] == LAB_BATCH])]
    for name, (pattern, precision, dtype) in MEANS.items():
        chosen = layers["workload"].str.fullmatch(pattern) & (layers["batch"] == MEAN_BATCH)
        rows += _mean(layers[chosen & (layers["precision"] == precision) & (layers["dtype"] == dtype)], name)
    rows += [summaries.network_row(each) for each in evidence.profiles if each.workload in NETWORKS]
    rows += _models(list(map(model_row, evidence.models)))
    rows += [{**row, "note": "the worst row"} for row in rows_of(layers.nsmallest(1, "ratio"))]
    return Table("summary", "The recorded results in short", COLUMNS, rows, LEGEND)


def _mean(results: pd.DataFrame, name: str) -> list[Row]:
    return [mean_of(results, name)] if len(results) else []


def _models(rows: Sequence[Row]) -> list[Row]:
    """Returns the mean of the first of GROUPS that has models, since unseen ones are the best evidence."""
    compared = [row for row in rows if row["peer"] == "torch.compile" and row["precision"] == "fp16"]
    compared = [row for row in compared if row["batch"] == max(each["batch"] for each in compared)]
    group = next((name for name in GROUPS if any(row["group"] == name for row in compared)), None)
    chosen = frame_of(row for row in compared if row["group"] == group)
    return _mean(chosen, f"{len(chosen)} {GROUPS[group]}") if group else []
