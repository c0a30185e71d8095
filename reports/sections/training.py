"""Training runs: their curves, their accuracy, and the time of their steps."""

from collections.abc import Iterator
from statistics import median

import pandas as pd

from experiments.networks.backend import CPU
from experiments.networks.catalogue import NETWORKS
from reports.document import Block, Code, Figure, Paragraph, Section, Strong, missing
from reports.evidence import Evidence, network_of
from reports.figures.training import training
from reports.frames import Row, frame_of, groups, rows_of
from reports.summaries import with_setting
from reports.table import Column, Table, slug
from reports.tables import card_slug
from reports.wording import counted, duration, listed
from tuner import Record

TRAINED = [name for name, network in NETWORKS.items() if network.lab_trains]
COLUMNS = (
    Column("workload", "Network"),
    Column("precision", "Precision"),
    Column("gpu", "Device"),
    Column("variant", "Stage"),
    Column("epochs", "Epochs", "count"),
    Column("images", "Images seen", "count"),
    Column("step_us", "Median step µs", "number"),
    Column("epoch_ms", "Epoch ms", "number"),
    Column("total_s", "Total s", "number"),
    Column("error", "Mean error %", "number"),
    Column("accuracy", "Test accuracy %", "precise"),
)


def sections(evidence: Evidence) -> Iterator[Section]:
    if evidence.has_networks and (evidence.trainings or evidence.net in ("", *TRAINED)):
        yield Section("Training", list(_blocks(evidence)))


def findings(evidence: Evidence) -> Iterator[Paragraph]:
    for _, gpu, runs in _by_network(evidence):
        best = rows_of(runs.nsmallest(1, "epoch_s"))[0]
        yield Paragraph(
            Strong(f"Training {best['workload']}{evidence.setting({**best, 'gpu': gpu})}."),
            f" An epoch takes {duration(best['epoch_s'] * 1e6)} at the stage ",
            Code(best["variant"]),
            f", and the test accuracy is {best['accuracy']:.2f}% after {counted(best['epochs'], 'epoch')}.",
        )


def table(evidence: Evidence) -> Table:
    return with_setting(Table("training", "Training runs", COLUMNS, list(map(_row, evidence.trainings))))


def _row(run: Record) -> Row:
    images, error = (run.details.get("curve") or [(None, None)])[-1]
    steps_us = [time_us for _, time_us in run.details.get("step_us", ())]
    return {
        **{"precision": "fp32", **run.to_json(), **run.details, "images": images, "error": error},
        "accuracy": 100 * run.details["test_accuracy"],
        "epoch_ms": 1000 * run.details["epoch_s"],
        "step_us": median(steps_us) if steps_us else None,
        "record": run,
    }


def _blocks(evidence: Evidence) -> Iterator[Block]:
    if evidence.trainings:
        yield table(evidence)
    for workload, gpu, runs in _by_network(evidence):
        caption = f"Training {workload} on the {gpu}: the running mean of the error, and the time of a step."
        yield Figure(slug("training", workload, card_slug(gpu)), caption, training(list(runs["record"])))
    trained = {network_of(run.workload) for run in evidence.trainings}
    if absent := [net for net in TRAINED if net not in trained and evidence.net in ("", net)]:
        yield missing(
            f"There is no training run of {listed(absent, 'or')}.", *(f"train --net {net}" for net in absent)
        )


def _by_network(evidence: Evidence) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yields each network's runs on each card. The CPU's stand beside every card's, as the baseline."""
    for first, runs in groups(frame_of(map(_row, evidence.trainings)), ["workload"]):
        for gpu in sorted(set(runs["gpu"]) - {CPU}) or [CPU]:
            yield first["workload"], gpu, runs[runs["gpu"].isin([gpu, CPU])]
