"""One kernel's section: its change, then its estimate, measurement, profile and accuracy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

import pandas as pd

from reports import why
from reports.counters import counters_table, limit_by_counters
from reports.document import Block, Bullets, Code, Heading, Paragraph
from reports.frames import Row, rows_of
from reports.own import code
from reports.own.study import UNCHECKED, Study
from reports.summaries import SUBJECT_COLUMNS, with_setting
from reports.table import Column, Table, slug
from reports.tables import transfers_table
from reports.wording import counted, duration, listed, times
from tuner.judge import EMULATOR
from variants import Variant

MOST_CONFIGS, MOST_ADVICE, LONGEST_MESSAGE, LONGEST_CONFIG = 6, 3, 400, 24
COLUMNS = (
    *SUBJECT_COLUMNS,
    Column("config", "With"),
    Column("status", "Verdict"),
    Column("rel_error", "Error", "error"),
    Column("floor_us", "Floor", "number"),
    Column("predicted_us", "Predicted", "number"),
    Column("time_us", "Device time", "number"),
    Column("spread_us", "±", "number"),
    Column("op_us", "Op Time", "number"),
    Column("layer_us", "Layer Time", "number"),
    Column("speedup", "Over baseline", "ratio"),
    *(Column(key, "") for key in ("registers", "shared_bytes", "spill_bytes", "occupancy")),
)


def blocks(study: Study, kernel: Variant, number: int) -> Iterator[Block]:
    rows, stem = study.rows(kernel), slug(number, kernel.name)
    if kernel.launches and kernel.idea:
        yield Paragraph(kernel.idea)
    yield from code.blocks(kernel, study.baselines.get(kernel), number)
    if not rows:
        yield Paragraph("It has not been swept on any layer.")
    else:
        yield Heading("Estimate and measurement")
        title = "Predicted times in µs" if any(row["predicted_us"] for row in rows) else "Verdicts"
        if any(row["op_us"] for row in rows):
            title = "Times in µs"
        # An untimed row's times are predictions, and belong to the card that they were made for.
        shown = [row if row["op_us"] else {**row, "gpu": row["predicted_gpu"] or row["gpu"]} for row in rows]
        table = with_setting(Table(f"times-{stem}", title, COLUMNS, shown))
        if all(row["op_us"] == row["time_us"] for row in rows):
            table = table.without("op_us")
        if any(len(row["config"]) > LONGEST_CONFIG for row in rows):
            table = table.without("config")  # the profile has it
        yield table
        yield from _messages(rows)
    right = [row for row in rows if row["is_right"] or row["status"] == UNCHECKED]
    # The largest batch stands for all.
    main = [row for row in right if row["batch"] == right[-1]["batch"]]
    if estimates := [sentence for row in main for sentence in _estimate(row)]:
        yield Paragraph(" ".join(estimates))
    yield from _sweep(main, stem)
    if profile := list(_profile(study, kernel, right, stem)):
        yield from (Heading("Profile"), *profile)
    if predicted := [row for row in main if row.get("prediction")]:
        slowest = max(predicted, key=itemgetter("predicted_us"))
        yield from why.blocks(stem, _before_and_after(study, kernel, slowest), slowest["workload"])
    if claims := [*_errors(right), *accuracies(study, kernel)]:
        yield from (Heading("Accuracy"), Paragraph(" ".join(f"It {claim}." for claim in claims)))


def _before_and_after(study: Study, kernel: Variant, row: Row) -> dict[str, why.Summary]:
    """Returns the predictions of the baseline and of the kernel, on the row's layer."""
    baseline = study.baselines.get(kernel)
    earlier = study.rows(baseline) if baseline else []
    same = [other for other in earlier if all(other[key] == row[key] for key in ("layer", "batch"))]
    return {each["variant"]: each["prediction"] for each in (*same, row) if each.get("prediction")}


def accuracies(study: Study, kernel: Variant) -> list[str]:
    """Returns claims that follow "It", on the accuracy of networks. The one on most images is first."""
    inferences = sorted(study.network_runs(kernel, "inference"), key=lambda run: -run.details["count"])
    return [
        f"gives {run.workload} an accuracy of {run.details['correct'] / run.details['count']:.2%} "
        f"on {counted(run.details['count'], 'image')}" + (", on the emulator" if run.gpu == EMULATOR else "")
        for run in inferences
    ] + [
        f"trains {run.workload} to {run.details['test_accuracy']:.2%} "
        f"in {counted(run.details['epochs'], 'epoch')}"
        for run in study.network_runs(kernel, "training")
    ]


def _messages(rows: Sequence[Row]) -> Iterator[Paragraph]:
    """Returns what the judge said: faults, what the emulator ran, and work outside the timed method."""
    said = [row["record"].message for row in rows if not row["stale"] and not row["op_us"]]
    said += [note for row in rows if not row["stale"] for note in row["record"].details.get("notes", ())]
    if any(row["stale"] for row in rows):
        said.append("A stale result is of the file before its last change.")
    distinct = list(dict.fromkeys(filter(None, said)))
    return (Paragraph(text[:LONGEST_MESSAGE]) for text in distinct[:MOST_ADVICE])


def predicted_gain(time_us: float, speedup: float | None) -> str:
    """A prediction is compared with its baseline's prediction, which may differ from a measured time."""
    if not speedup:
        return ""
    return f", {times(speedup)} its baseline's speed, whose prediction is {duration(time_us * speedup)}"


def _estimate(row: Row) -> Iterator[str]:
    if row["predicted_us"]:
        gain = predicted_gain(row["predicted_us"], row["predicted_speedup"])
        if gain and (before := row["before"]):
            gain += f" in {before['precision']}" if before["precision"] != row["precision"] else ""
            gain += f" with {before['config']}" if before.get("config", "") not in ("", row["config"]) else ""
        yield (
            f"For {row['workload']} on the {row['predicted_gpu']}, the prediction is "
            f"{duration(row['predicted_us'])}{gain}. It is limited by {row['prediction']['limit']}."
        )
    if row["predicted_speedup"] and row["device_speedup"]:
        yield f"In device time the measured speedup is {times(row['device_speedup'])}."
    elif row["time_us"] and row["floor_us"]:
        yield f"On {row['workload']} it reaches {row['floor_us'] / row['time_us']:.1%} of the floor."


def _sweep(rows: Sequence[Row], stem: str) -> Iterator[Table]:
    """Yields a table of the fastest configurations, with a column for each varied parameter and layer."""
    trials = [(row["label"], trial) for row in rows for trial in row["trials"] if trial.time_us]
    configs = list(dict.fromkeys(trial.config for _, trial in trials if trial.config))
    if len(configs) < 2:
        return
    cells = [(configs.index(t.config), f"{label} us", t.time_us) for label, t in trials if t.config]
    wide = pd.DataFrame(cells).pivot_table(index=0, columns=1, values=2, aggfunc="min", sort=False)
    params = pd.DataFrame(map(dict, configs), dtype=object)
    params = params.loc[:, params.nunique(dropna=False) > 1]
    fastest = (wide / wide.min()).min(axis=1).sort_values(kind="stable").index[:MOST_CONFIGS]
    columns = [Column(str(name), str(name)) for name in params]
    columns += [Column(str(key), str(key).removesuffix(" us"), "number") for key in wide]
    some = f"The {len(fastest)} fastest of" if len(fastest) < len(configs) else "All"
    title = f"{some} {len(configs)} configurations: device time in µs at batch {rows[0]['batch']:,}"
    yield Table(f"sweep-{stem}", title, columns, rows_of(params.join(wide).loc[fastest]))


def _profile(study: Study, kernel: Variant, rows: Sequence[Row], stem: str) -> Iterator[Block]:
    """Yields the kernel's resources, counters and copies, for each layer at the largest batch with any."""
    counters = {r.layer: r for row in rows for r in study.latest("counters", row)}
    last = {row["layer"]: row for row in rows}.values()
    facts = []
    for row in last:
        used, claims = row["record"], []
        if used.registers:
            claims += [f"{used.registers} registers", f"{used.shared_bytes or 0:,} B of shared memory"]
        claims += [f"{used.spill_bytes} B of spills"] if used.spill_bytes else []
        claims += [f"an occupancy of {used.occupancy:.0%}"] if used.occupancy else []
        sentences = [f"It has {listed(claims)}."] if claims else []
        if measured := counters.get(row["layer"]):
            sentences.append(
                f"By the counters at batch {measured.batch:,}, its limit is {limit_by_counters(measured)}."
            )
        sentences += (row.get("prediction") or {}).get("advice", [])[:MOST_ADVICE]
        if sentences:
            config = [" with ", Code(row["config"])] if row["config"] else []
            facts.append(Paragraph(f"On {row['workload']}", *config, f": {' '.join(sentences)}"))
    for run in study.network_runs(kernel, "stage"):
        spent_us = sum(part["time_us"] for part in run.details["parts"] if part["variant"] == kernel.name)
        place = f"{run.workload} at batch {run.batch:,}, stage {run.variant}"
        facts.append(Paragraph(f"In {place}: It takes {duration(spent_us)} of {duration(run.time_us or 0)}."))
    if facts:
        yield Bullets(facts)
    if counters:
        records = [replace(record, variant=str(record.problem)) for record in counters.values()]
        table = counters_table(records, f"counters-{stem}")
        columns = [Column("variant", "Layer"), *table.columns[1:]]
        yield replace(table, title=f"Nsight Compute's counters on the {records[0].gpu}", columns=columns)
    trips = {row["layer"]: found for row in rows if (found := study.latest("transfer", row, "memory"))}
    if trips:
        yield transfers_table([trip for found in trips.values() for trip in found], f"transfers-{stem}")


def _errors(rows: Sequence[Row]) -> Iterator[str]:
    if right := [row for row in rows if row["is_right"]]:
        worst = max(right, key=lambda row: row["rel_error"] or 0)
        error, tolerance = worst["rel_error"] or 0, worst["record"].problem.tolerance
        yield f"has an error of at most {error:.1e}, where {worst['precision']} allows {tolerance:g}"
