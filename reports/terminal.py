"""What `check`, `sweep`, `bench`, `profile` and `report` print."""

from collections import Counter
from collections.abc import Iterable, Sequence
from textwrap import indent
from typing import TYPE_CHECKING, Any

from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn
from rich.progress import Progress as Bars

from experiments import peers
from experiments.checking import Check
from experiments.tuning import Result
from reports import tables
from reports.console import console, print_json, print_table, say
from reports.table import three_digits
from tuner import Judge, Record, Standings, Status
from tuner.check import Finding
from tuner.devices.cuda.card import obstacle
from tuner.sweep import Progress
from variants import Problem

if TYPE_CHECKING:
    from reports.report import Written

SHOWN_FAILURES = 3  # for each variant
LOG_EVERY = 25  # trials, where stderr is no terminal


def show_check(check: Check, as_json: bool) -> bool:
    say(f"Checking {check.problem} on the {check.device}", stderr=True)
    findings, failures = [], Counter[str]()
    for finding in check.findings:
        findings.append(finding)
        failures[finding.variant.name] += finding.verdict.status is not Status.OK
        _show_finding(finding, explain=failures[finding.variant.name] <= SHOWN_FAILURES, stderr=as_json)
    is_right = failures.total() == 0
    if as_json:
        results = list(map(_finding_as_json, findings))
        print_json(
            {
                "ok": is_right,
                "device": check.device,
                "results": results,
                "skipped": check.skipped,
                "notes": check.notes,
            }
        )
        return is_right
    _show_skipped(check.skipped)
    for note in check.notes:
        say(note, "dim")
    say(
        f"All {len(findings)} cases are right."
        if is_right
        else f"{failures.total()} of {len(findings)} cases failed.",
        "bold",
    )
    return is_right


def _show_finding(finding: Finding, explain: bool, stderr: bool) -> None:
    verdict, is_right = finding.verdict, finding.verdict.status is Status.OK
    facts = [f"error {verdict.rel_error:.1e}"] if verdict.rel_error is not None else []
    if used := verdict.resources:
        facts += [
            f"{used.registers} registers",
            f"{used.shared_bytes:,} B shared",
            f"{used.occupancy:.0%} occupancy",
        ]
        facts += [f"{used.spill_bytes} B spilled"] * bool(used.spill_bytes)
    line = f"{verdict.status:7} {finding.variant.name}  {finding.problem}  {finding.config}"
    say(
        line + (f"  ({', '.join(facts)})" if facts and is_right else ""),
        "" if is_right else "bold red",
        stderr,
    )
    if verdict.message and explain:
        say(indent(verdict.message, " " * 8), stderr=stderr)


def _finding_as_json(finding: Finding) -> dict[str, Any]:
    problem, verdict = finding.problem, finding.verdict
    return {
        "variant": finding.variant.name,
        "config": dict(finding.config),
        "status": verdict.status.value,
        "message": verdict.message,
        "layer": problem.workload,
        "batch": problem.batch,
        "rel_error": verdict.rel_error,
        **(vars(verdict.resources) if verdict.resources else {}),
    }


class SweepDisplay:
    """A bar for each variant on a terminal, and now and then a line in a log."""

    def __init__(self, judge: Judge, problem: Problem) -> None:
        self._heading = f"Sweeping {problem} on the {judge.name}."
        self._label = "best" if judge.card else "best recorded"
        if not judge.card:
            self._heading = (
                f"{obstacle() or ''} Sweeping {problem} by recorded times and the emulator.".strip()
            )
        self._console = console(stderr=True)
        name, best = (
            TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[best]}")
        )
        columns = name, BarColumn(), MofNCompleteColumn(), best
        self._bars = Bars(
            *columns, console=self._console, transient=True, disable=not self._console.is_terminal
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
            self._console.print(self._heading, soft_wrap=True)
        best = f"{self._label} {three_digits(progress.best_us)} µs" if progress.best_us else ""
        if progress.variant not in self._ids:
            self._ids[progress.variant] = self._bars.add_task(progress.variant, best=best)
        self._bars.update(
            self._ids[progress.variant], completed=progress.done, total=progress.budget, best=best
        )
        is_milestone = progress.done == progress.budget or progress.done % LOG_EVERY == 0
        if progress.latest and is_milestone and not self._console.is_terminal:
            self._console.print(f"{progress.variant}: {progress.done}/{progress.budget} {best}".rstrip())

    def waiting(self) -> None:
        self._console.print("Another process is running this sweep into the same folder. Waiting for it.")


def show_results(results: Iterable[Result], as_json: bool) -> bool:
    """Returns whether every variant that was asked for has a right configuration."""
    shown, is_right = [], True
    for result in results:
        standings, ladder = result.standings, tables.ladder_table(result.standings)
        is_right &= all(
            row.record.status is Status.OK for row in standings.rows if row.record.variant in result.asked
        )
        if as_json:
            rows = [
                {**{c.key: row.get(c.key) for c in ladder.columns}, "message": row.get("message", "")}
                for row in ladder.rows
            ]
            configs = {row.record.variant: dict(row.record.config) for row in standings.rows}
            headline = next(iter(tables.headline_rows([standings])), {"workload": standings.problem.workload})
            rows = [row | {"config": configs.get(row["variant"])} for row in rows]
            shown.append(
                {
                    **headline,
                    "gpu": standings.gpu,
                    "recorded": result.is_recorded,
                    "results": rows,
                    "skipped": result.skipped,
                }
            )
        else:
            _show_result(result)
    if as_json:
        print_json({"ok": is_right, **(shown[0] if len(shown) == 1 else {"layers": shown})})
    return is_right


def _show_result(result: Result) -> None:
    standings = result.standings
    print_table(tables.ladder_table(standings, is_recorded=result.is_recorded))
    print_table(tables.configs_table(standings))
    say()
    _show_skipped(result.skipped)
    for row in standings.rows:
        failures = [r for r in (row.record, *row.trials) if r.status is not Status.OK and not row.stale]
        for record in {record.status: record for record in reversed(failures)}.values():
            say(f"{record.variant} with {record.config}: {record.status}. {record.message}", "red")
    if result.is_recorded:
        say(f"Every time above was recorded on the {standings.gpu}; none was measured here.", "yellow")
    say(summary(standings), "bold")
    if standings.winner and not standings.peers and not peers.has_torch():
        say(peers.INSTALL_ADVICE, "dim")


def summary(standings: Standings) -> str:
    winner = standings.winner
    if not winner or not winner.time_us:
        return "Nothing has been timed: that takes a GPU and a kernel that is right."
    sentence = f"{winner.record.variant} takes {three_digits(winner.time_us)} µs"
    if (peer := standings.peer_beside(winner)) and peer.time_us:
        sentence += f", {three_digits(peer.time_us / winner.time_us)}× the speed of {peer.variant}"
    if standings.floor_us:
        sentence += f", and reaches {standings.floor_us / winner.time_us:.0%} of the floor"
    return sentence + "."


def _show_skipped(skipped: dict[str, str]) -> None:
    for name, reason in skipped.items():
        say(f"{name} does not apply: {reason}.", "dim")


def show_transfers(records: Sequence[Record], is_recorded: bool, as_json: bool) -> None:
    table = tables.transfers_table(records)
    if as_json:
        return print_json(
            {
                "recorded": is_recorded,
                "results": [{c.key: row.get(c.key) for c in table.columns} for row in table.rows],
            }
        )
    print_table(table)
    return say(
        f"\nThe kernel is {records[0].variant}."
        + " These times were recorded, not measured here." * is_recorded
    )


def show_report(written: "Written", as_json: bool) -> None:
    if as_json:
        return print_json({"recorded": written.is_recorded, "files": list(map(str, written.files))})
    if written.is_recorded:
        say(
            "You have no times of your own yet, so the report shows the recorded ones that ship with kernellab."
        )
    return say(f"Wrote {written.files[0]}, with {len(written.files) - 1} more files beside it.")
