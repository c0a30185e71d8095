"""PyTorch models that have been optimized, layer by layer."""

from collections.abc import Iterator

from reports.document import Paragraph, Section, Strong
from reports.evidence import Evidence
from reports.models import layers_table, model_row, title_of
from reports.summaries import results_table
from reports.wording import duration, times

METHOD = (
    "A model's time is that of calls back to back, by the wall clock, with Python's share and the copies of "
    "its inputs and outputs. The error is the difference from the original model's outputs."
)


def sections(evidence: Evidence) -> Iterator[Section]:
    if models := evidence.models:
        summary = results_table("models", "Each optimized model", list(map(model_row, models)))
        tables = map(layers_table, filter(evidence.is_own, models))
        yield Section("PyTorch models", [Paragraph(METHOD), summary.without("variant"), *tables])


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for record in filter(evidence.is_own, evidence.models):
        row = model_row(record)
        speed = f"{times(row['ratio'])} the speed of {row['peer']}"
        yield Paragraph(Strong(f"{title_of(record)}."), f" It takes {duration(row['time_us'])}: {speed}.")
