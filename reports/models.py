"""Tables of the PyTorch models that `optimize` has been given."""

from typing import Any

from experiments.models import layers_of
from reports.table import Column, Table, fingerprint, slug
from tuner import Record
from tuner.results.freshness import Freshness
from variants import Config

LAYER_COLUMNS = (
    Column("name", "Layer"),
    Column("shape", "Shape"),
    Column("kernel", "Kernel"),
    Column("before_us", "Before µs", "number"),
    Column("after_us", "After µs", "number"),
    Column("speedup", "Speedup", "ratio"),
    Column("config", ""),
)
LEGEND = (
    "Each layer is timed alone, in a CUDA graph. Before is PyTorch on the same layer, in the same layout and "
    "with BatchNorm already folded. Other operations are compiled by Inductor, and are not listed."
)


def title_of(record: Record) -> str:
    return f"{record.workload} at batch {record.batch} in {record.precision}"


def layers_table(record: Record) -> Table:
    rows = [
        {
            "name": layer.name,
            "shape": layer.problem.shape_text.replace("SILU=1", layer.activation or "SILU=1"),
            "kernel": layer.kernel,
            "config": str(Config(layer.config)) if layer.kernel == layer.variant else "",
            "before_us": layer.before_us,
            "after_us": layer.after_us,
            "speedup": layer.before_us and layer.after_us and layer.before_us / layer.after_us,
        }
        for layer in layers_of(record)
    ]
    name = slug("model", title_of(record), fingerprint(record.created))
    return Table(name, f"The layers of {title_of(record)}, on the {record.gpu}", LAYER_COLUMNS, rows, LEGEND)


def model_row(record: Record) -> dict[str, Any]:
    """Returns the model's row. Its peer is eager PyTorch, unless another was timed beside it."""
    details = record.details
    peer, peer_us = details.get("peer", "eager PyTorch"), details.get("peer_us", details["eager_us"])
    fields = "workload", "batch", "precision", "gpu", "variant", "time_us", "rel_error"
    return {
        **{key: getattr(record, key) for key in fields},
        **{key: details[key] for key in ("dtype", "layout", "eager_us")},
        "group": details.get("group", "known"),
        "following_us": details.get("following_us"),
        "peer": peer,
        "peer_us": peer_us,
        "ratio": peer_us and peer_us / record.time_us,
        "stale": not Freshness().is_fresh(record),
    }
