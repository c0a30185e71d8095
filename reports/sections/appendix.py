"""The tables that are too long for the main text."""

from collections.abc import Iterator

from reports.document import Section
from reports.evidence import Evidence
from reports.sections import transfers
from reports.summaries import family_rows, results_table


def sections(evidence: Evidence) -> Iterator[Section]:
    tables = []
    if evidence.has_layers and len(evidence.transfers) > transfers.SHORT_TABLE:
        tables.append(transfers.table(evidence))
    if rows := family_rows(evidence, "network"):
        title = "The winner for each operation that only a network uses"
        tables.append(results_table("network-operations", title, rows).without("tflops"))
    if tables:
        yield Section("Further tables", tables)
