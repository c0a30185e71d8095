"""What `check`, `sweep`, `bench` and `report` print."""

from collections import Counter
from collections.abc import Iterable, Iterator
from textwrap import indent
from typing import TYPE_CHECKING, Any

from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn
from rich.progress import Progress as Bars

from experiments import peers, tuning
from experiments.checking import Check
from kernellab.cli import course_output, prediction_output
from kernellab.cli.console import console, print_table, say
from kernellab.result import Result
from reports import tables
from reports.table import three_digits
from tuner import Judge, Record, Standings, Status, Verdict
from tuner.devices.cuda.card import obstacle
from tuner.installation import install_command
from tuner.judge import EMULATOR
from tuner.results.records import about
from tuner.sweep.schedule import Progress
from tuner.validate.check import Finding
from variants import Problem

if TYPE_CHECKING:
    from reports.report import Written

SHOWN_FAILURES = 3  # for each variant
LOG_EVERY = 25  # trials, where stderr is no terminal


def show_check(check: Check) -> Result:
    say(f"Checking {check.problem} on the {check.device}", stderr=True)
    findings, failures = [], Counter[str]()
    for finding in check.findings:
        findings.append(finding)
        failures[finding.variant.name] += finding.verdict.status is not Status.OK
        _show_finding(finding, explain=failures[finding.variant.name] <= SHOWN_FAILURES)
    failed = failures.total()
    _show_skipped(check.skipped)
    for note in check.notes:
        say(note, "dim")
    say(f"{failed} of {len(findings)} failed." if failed else f"All {len(findings)} are right.", "bold")
    rows = list(map(_finding_as_json, findings))
    more = {"device": check.device, "skipped": check.skipped, "notes": check.notes}
    return Result({"ok": not failed, "results": rows, **more}, rows, ok=not failed)


def _show_finding(finding: Finding, explain: bool) -> None:
    verdict = finding.verdict
    line = f"{verdict.status:7} {finding.variant.name}  {finding.problem}  {finding.config}".rstrip()
    if verdict.status is not Status.OK:
        say(line, "bold red")
    elif facts := ", ".join(_facts(verdict)):
        say(f"{line}  ({facts})")
    else:
        say(line)
    if verdict.message and explain:
        say(indent(verdict.message, " " * 8))


def _facts(verdict: Verdict) -> Iterator[str]:
    if precision := verdict.details.get("precision"):
        yield f"compiles to {precision}"
    if verdict.rel_error is not None:
        yield f"error {verdict.rel_error:.1e}"
    if used := verdict.resources:
        yield f"{used.registers} registers, {used.shared_bytes:,} B shared, {used.occupancy:.0%} occupancy"
        if used.spill_bytes:
            yield f"{used.spill_bytes} B spilled"


def _finding_as_json(finding: Finding) -> dict[str, Any]:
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


class SweepDisplay:
    """A bar for each variant on a terminal, and now and then a line in a log."""

    def __init__(self, judge: Judge, problem: Problem) -> None:
        if judge.card:
            self._heading = f"Sweeping {problem} on the {judge.name}."
        else:
            self._heading = f"{obstacle() or ''}\nSweeping {problem} by recorded times and the emulator."
        self._label = "best" if judge.card else "best recorded"
        self._console = console(stderr=True)
        self._bars = Bars(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[best]}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._ids: dict[str, TaskID] = {}

    def __enter__(self) -> "SweepDisplay":
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def update(self, progress: Progress) -> None:
        if not self._ids:
            self._console.print(self._heading.strip(), soft_wrap=True)
        best = f"{self._label} {three_digits(progress.best_us)} µs" if progress.best_us else ""
        if progress.variant not in self._ids:
            self._ids[progress.variant] = self._bars.add_task(progress.variant, best=best)
        bar = self._ids[progress.variant]
        self._bars.update(bar, completed=progress.done, total=progress.budget, best=best)
        is_milestone = progress.done == progress.budget or progress.done % LOG_EVERY == 0
        if progress.latest and is_milestone and not self._console.is_terminal:
            self._console.print(f"{progress.variant}: {progress.done}/{progress.budget} {best}".rstrip())

    def waiting(self) -> None:
        self._console.print("Another process is running this sweep into the same folder. Waiting for it.")


def show_results(results: Iterable[tuning.Result]) -> Result:
    """It is ok if every variant that was asked for has a right configuration."""
    shown, trials, standings, is_right = [], [], [], True
    for result in results:
        asked = [row for row in result.standings.rows if row.record.variant in result.asked]
        is_right &= not any(row.is_failure for row in asked)
        is_right &= not prediction_output.has_fault(result.predicted)
        shown.append(_result_as_json(result))
        standings.append(result.standings)
        trials += [_trial_row(trial) for row in asked if not row.stale for trial in row.trials]
        _show_result(result)
    rows = [{"layer": each["workload"], **row} for each in shown for row in each["results"]]
    data = {"ok": is_right, **(shown[0] if len(shown) == 1 else {"layers": shown})}
    return Result(data, rows, is_right, trials, standings=standings)


def _trial_row(trial: Record) -> dict[str, Any]:
    outcome = {key: getattr(trial, key) for key in ("time_us", "rel_error", "registers", "message")}
    return {"variant": trial.variant, **trial.config, "status": trial.status.value, **outcome}


def _result_as_json(result: tuning.Result) -> dict[str, Any]:
    standings, ladder = result.standings, tables.ladder_table(result.standings)
    keys = [*(column.key for column in ladder.columns), "message"]
    configs = {row.record.variant: dict(row.record.config) for row in standings.rows}
    rows = [{key: r.get(key) for key in keys} | {"config": configs.get(r["variant"])} for r in ladder.rows]
    rows = [row | course_output.course_facts(standings.row(str(row["variant"]))) for row in rows]
    headline = next(iter(tables.headline_rows([standings])), about(standings.problem))
    origin = {"gpu": standings.gpu, "recorded": result.is_recorded}
    predictions = prediction_output.ranked_rows(result.predicted)
    return {**headline, **origin, "results": rows, "skipped": result.skipped, "predictions": predictions}


def _show_result(result: tuning.Result) -> None:
    standings = result.standings
    print_table(tables.ladder_table(standings, is_recorded=result.is_recorded))
    print_table(tables.configs_table(standings))
    course_output.show_course_times(standings)
    if result.predicted:
        prediction_output.show_ranking(result.predicted)
    say()
    _show_skipped(result.skipped)
    for row in standings.rows:
        if row.record.gpu == EMULATOR and row.record.status is Status.OK and not row.stale:
            say(f"{row.record.variant}: {row.record.message}", "yellow")
        failures = [r for r in (row.record, *row.trials) if r.status is not Status.OK and not row.stale]
        for record in {record.status: record for record in reversed(failures)}.values():
            subject = f"{record.variant} with {record.config}" if record.config else record.variant
            say(f"{subject}: {record.status}. {record.message}", "red")
    last_run = standings.winner.record.run if standings.winner else None
    for note in dict.fromkeys(
        f"A form of {peer.variant} was dropped: {peer.message}"
        for peer in standings.peers
        if peer.run == last_run and peer.status is not Status.OK
    ):
        say(note, "yellow")
    if result.is_recorded:
        say(f"Every time above was recorded on the {standings.gpu}; none was measured here.", "yellow")
    say(summary(standings), "bold")
    if standings.winner and not result.is_recorded and not standings.peers and not peers.has_torch():
        say(f"To time cuDNN and cuBLAS too: `{install_command('peers')}`", "dim")
    course_output.show_lines_to_paste(standings)


def summary(standings: Standings) -> str:
    winner = standings.winner
    if not winner or not winner.time_us:
        return "Nothing has been timed: that takes a GPU and a kernel that is right."
    sentence = f"{winner.record.variant} takes {three_digits(winner.time_us)} µs"
    if (peer := standings.peer_beside(winner)) and peer.time_us:
        sentence += f", {three_digits(peer.time_us / winner.time_us)}× the speed of {peer.variant}"
    if standings.floor_us:
        floor = "floor" if not winner.variant or winner.variant.is_direct else "direct method's floor"
        sentence += f", and reaches {standings.floor_us / winner.time_us:.0%} of the {floor}"
    return sentence + "."


def _show_skipped(skipped: dict[str, str]) -> None:
    for reason in dict.fromkeys(skipped.values()):
        first, *others = (name for name in skipped if skipped[name] == reason)
        likewise = f" Likewise {', '.join(others)}." if others else ""
        say(f"{first} does not apply: {reason}.{likewise}", "dim")


def show_report(written: "Written") -> Result:
    if written.is_recorded:
        say("You have no times of your own yet, so the report shows the recorded ones that ship.", "yellow")
    for warning in written.warnings:
        say(warning, "yellow")
    if written.commands:
        say("\n  ".join(["To add what is missing or stale, run", *written.commands]))
    say(f"Wrote {written.files[0]}, with {len(written.files) - 1} more files beside it.")
    advice = {"warnings": list(written.warnings), "commands": list(written.commands)}
    return Result({"recorded": written.is_recorded, "files": list(map(str, written.files))} | advice)
