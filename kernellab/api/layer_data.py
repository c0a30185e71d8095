"""What the commands on layers return."""

from collections.abc import Iterable, Sequence
from typing import Any

from experiments import tuning
from experiments.checking import Check
from experiments.predicting import Predicted
from experiments.reproduce import Comparison
from kernellab.api import WATCHER, File
from kernellab.result import Result
from reports import tables
from reports.counters import counters_table
from tuner import Record, Status
from tuner.checking.check import Finding
from tuner.results.records import about
from tuner.results.standings import Standing


def of_check(check: Check) -> Result:
    watcher, findings = WATCHER.get(), list[Finding]()
    watcher.announce(f"Checking {check.problem} on the {check.device}")
    for finding in check.findings:
        findings.append(finding)
        watcher.advance("Cases", len(findings), 0, finding.variant.name)
    rows, ok = list(map(_finding_row, findings)), all(f.verdict.status is Status.OK for f in findings)
    data = {"ok": ok, "results": rows, "device": check.device, "skipped": check.skipped, "notes": check.notes}
    return Result(data, rows, ok, findings)


def _finding_row(finding: Finding) -> dict[str, Any]:
    problem, verdict = finding.problem, finding.verdict
    return {
        "variant": finding.variant.name,
        "config": dict(finding.config),
        "status": verdict.status.value,
        "message": verdict.message,
        "layer": problem.workload,
        "batch": problem.batch,
        "precision": problem.precision.name,
        "rel_error": verdict.rel_error,
        **(vars(verdict.resources) if verdict.resources else {}),
    }


def of_sweeps(sweeps: Sequence[tuning.Result], results: File) -> Result:
    """The result is ok if every variant that was asked for has a right configuration."""
    asked = [
        (each, row) for each in sweeps for row in each.standings.rows if row.record.variant in each.asked
    ]
    ok = not any(row.is_failure for _, row in asked) and not any(_has_fault(s.predicted) for s in sweeps)
    layers = list(map(_sweep_data, sweeps))
    return Result(
        {"ok": ok, **(layers[0] if len(layers) == 1 else {"layers": layers})},
        [{"layer": each["workload"], **row} for each in layers for row in each["results"]],
        ok,
        sweeps,
        trial_rows=[_trial_row(trial, each) for each, row in asked if not row.stale for trial in row.trials],
        standings=[each.standings for each in sweeps],
        folder=str(results),
    )


def _trial_row(trial: Record, sweep: tuning.Result) -> dict[str, Any]:
    outcome = {key: getattr(trial, key) for key in ("time_us", "rel_error", "registers", "message")}
    if predicted_us := sweep.predicted_us.get((trial.variant, trial.config)):
        outcome["predicted_us"] = predicted_us
    return {"variant": trial.variant, **trial.config, "status": trial.status.value, **outcome}


def _sweep_data(sweep: tuning.Result) -> dict[str, Any]:
    standings, ladder = sweep.standings, tables.ladder_table(sweep.standings)
    keys = [*(column.key for column in ladder.columns), "message"]
    rows = [
        {key: row.get(key) for key in keys} | _facts(standings.row(row["variant"])) for row in ladder.rows
    ]
    headline = about(standings.problem)
    if standings.winner:
        best = tables.layer_row(standings)
        headline = {column.key: best[column.key] for column in tables.HEADLINE_COLUMNS}
    origin = {"gpu": standings.gpu, "recorded": sweep.is_recorded}
    more = {"skipped": sweep.skipped, "predictions": _prediction_rows(sweep.predicted)}
    return {**headline, **origin, "results": rows, **more}


def _facts(row: Standing | None) -> dict[str, Any]:
    """Returns the configuration and, for a file with its own host code, the clocks and edited lines."""
    facts: dict[str, Any] = {"config": row and dict(row.record.config)}
    if row and row.variant and row.variant.has_own_host_code and not row.stale:
        details = row.record.details
        facts |= {key: details.get(key) for key in ("precision", "op_time_us", "layer_time_us", "notes")}
        facts["lines"] = [{"file": n.file, "line": n.number, "text": n.text} for n in row.changed_lines]
    return facts


def of_predictions(predicted: Sequence[Predicted]) -> Result:
    """The result is ok if something was predicted, and no counted block has faulted."""
    rows, first = _prediction_rows(predicted), predicted[0]
    ok = any(each.prediction for each in predicted) and not _has_fault(predicted)
    subject = {"workload": first.problem.workload, "batch": first.problem.batch, "gpu": first.card.name}
    data = {"ok": ok, "predicted": True, **subject, "caveat": first.card.caveat, "results": rows}
    return Result(data, [row | {"origin": "predicted"} for row in rows], ok, predicted)


def _has_fault(predicted: Sequence[Predicted]) -> bool:
    return any(each.verdict.status in (Status.CRASH, Status.WRONG) for each in predicted)


def _prediction_rows(predicted: Sequence[Predicted]) -> list[dict[str, Any]]:
    nothing: dict[str, Any] = {"time_us": None, "limit": None, "counts": {}}
    return [
        {
            "variant": each.variant.name,
            "config": dict(each.config),
            "status": each.verdict.status.value,
            "message": each.verdict.message,
            **(each.prediction.summary() if each.prediction else nothing),
            "lines": [vars(line) for line in each.prediction.lines] if each.prediction else [],
        }
        for each in sorted(predicted, key=lambda each: each.time_us)
    ]


def of_profile(trips: Sequence[Record], counted: Sequence[Record] | str, is_recorded: bool) -> Result:
    """`counted` is a sentence if counters were asked for and could not be had."""
    shown = {"results": tables.transfers_table(trips)}
    if counted and not isinstance(counted, str):
        shown["counters"] = counters_table(counted)
    rows = {key: table.data for key, table in shown.items()}
    data = {"recorded": is_recorded, **rows, "note": counted if isinstance(counted, str) else ""}
    return Result(data, rows["results"], outcome=list(shown.values()))


def of_comparisons(comparisons: Iterable[Comparison]) -> Result:
    rows = []
    for done, comparison in enumerate(comparisons, start=1):
        then, now = comparison.then, comparison.now
        WATCHER.get().advance("Rows", done, 0, f"{then.workload} at batch {then.batch} in {then.precision}")
        times = {"recorded_us": then.time_us, "new_us": now and now.time_us, "change": comparison.change}
        peers = {"recorded_peer_us": comparison.peer_then, "new_peer_us": comparison.peer_now}
        rows.append(
            {"workload": then.workload, "batch": then.batch, "precision": then.precision}
            | {"recorded_gpu": then.gpu, **times}
            | {"tensors": f"{then.problem.dtype} {then.problem.layout}" if then.layer else ""}
            | {key: peer and peer.time_us for key, peer in peers.items()}
            | {"agrees": comparison.agrees, "explanation": comparison.explanation}
        )
    return Result({"rows": rows}, rows)
