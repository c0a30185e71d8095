"""What `check`, `sweep` and `bench` print."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import fill, indent, shorten
from typing import Any

from experiments import peers, tuning
from kernellab.api import results_option
from kernellab.cli import prediction_output, program_output
from kernellab.cli.screen import COLUMNS, Shown, Styled, bold, caution, dim, lines_of, to_paste
from kernellab.result import Result
from reports import tables
from reports.table import Column, Table, three_digits
from reports.wording import counted, times
from tuner import Record, Standings, Status, Verdict
from tuner.checking.check import Finding
from tuner.installation import install_command, program
from tuner.judge import EMULATOR
from tuner.results.standings import Standing
from variants.errors import is_called_from_python, option

SHOWN_FAILURES = 3  # for each variant
MOST_LINES, FRAME_LINES = 32, 3  # of a sweep. The frame is its two opening lines, and the next command.
MOST_NAMED, MOST_CONFIGS, BAR_LENGTH = 9, 3, 14
LEAST_SPAN = 10  # the ratio of the longest bar's time to the shortest's, so that small gains look small
LADDER = (
    Column("variant", "Variant"),
    Column("shown_us", "Time µs", "number"),
    Column("microjoules", "Energy µJ", "number"),
    Column("bar", "On a log scale"),
    Column("speedup", "Over naive", "ratio"),
    Column("floor_share", "Of floor", "share"),
    Column("label", "Note"),
)
COURSE_COLUMNS = (
    Column("variant", "File"),
    Column("config", "With"),
    Column("status", "Status"),
    Column("precision", "Class"),
    Column("time_us", "Kernels µs", "number"),
    Column("predicted_us", "Predicted µs", "number"),
    Column("op_time_us", "Op Time µs", "number"),
    Column("layer_time_us", "Layer Time µs", "number"),
)


def check(result: Result, verbose: bool) -> Iterator[Shown]:
    findings: list[Finding] = result.outcome
    for variant in dict.fromkeys(finding.variant for finding in findings):
        own = [finding for finding in findings if finding.variant is variant]
        failures = [finding for finding in own if finding.verdict.status is not Status.OK]
        if not verbose and not failures:
            # A case in another dtype has another tolerance.
            alike = (each.verdict for each in own if each.problem.tolerance == own[0].problem.tolerance)
            worst = max(alike, key=lambda verdict: verdict.rel_error or 0)
            facts = ", ".join([counted(len(own), "case"), *_facts(own[0].verdict, worst.rel_error)])
            yield f"ok      {variant.name}  ({facts})"
        for finding in own if verbose else failures[:SHOWN_FAILURES]:
            yield from _finding(finding)
    yield from _skipped(result["skipped"], verbose)
    yield from map(dim, result["notes"])
    failed = sum(finding.verdict.status is not Status.OK for finding in findings)
    yield bold(f"{failed} of {len(findings)} failed." if failed else f"All {len(findings)} are right.")


def _finding(finding: Finding) -> Iterator[Shown]:
    verdict = finding.verdict
    line = f"{verdict.status:7} {finding.variant.name}  {finding.problem}  {finding.config}".rstrip()
    if verdict.status is not Status.OK:
        yield Styled(line, "bold red")
    else:
        yield f"{line}  ({', '.join(_facts(verdict, verdict.rel_error))})".removesuffix("  ()")
    if verdict.message:
        yield indent(verdict.message, " " * 8)


def _facts(verdict: Verdict, error: float | None) -> Iterator[str]:
    if precision := verdict.details.get("precision"):
        yield f"compiles to {precision}"
    if error is not None:
        yield f"error {error:.1e}"
    if used := verdict.resources:
        yield f"{used.registers} registers, {used.shared_bytes:,} B shared, {used.occupancy:.0%} occupancy"
        if used.spill_bytes:
            yield f"{used.spill_bytes} B spilled"


def _skipped(skipped: Mapping[str, str], verbose: bool) -> Iterator[Shown]:
    if verbose:
        for reason in dict.fromkeys(skipped.values()):
            first, *others = (name for name in skipped if skipped[name] == reason)
            likewise = f" Likewise {', '.join(others)}." if others else ""
            yield dim(f"{first} does not apply: {reason}.{likewise}")
    elif skipped:
        subject = "1 other variant does" if len(skipped) == 1 else f"{len(skipped)} other variants do"
        yield dim(f"{subject} not apply. `variants` with this layer says why.")


def sweeps(result: Result, verbose: bool, stores_nothing: bool = False) -> Iterator[Shown]:
    if "program" in result.data:
        yield from program_output.sweep(result.outcome, verbose)
        return
    for sweep in result.outcome:
        yield from _sweep(sweep, verbose)
    if result.ok and result.outcome:
        yield to_paste(f"Next: {_next_command(result, stores_nothing)}")


def bench(result: Result, verbose: bool) -> Iterator[Shown]:
    return sweeps(result, verbose, stores_nothing=all(each.is_recorded for each in result.outcome))


def _sweep(sweep: tuning.Result, verbose: bool) -> Iterator[Shown]:
    """The ladder gets the lines that the rest leaves."""
    standings, ladder = sweep.standings, tables.ladder_table(sweep.standings, sweep.is_recorded)
    rest = list(_below_the_ladder(sweep, verbose))
    if verbose:
        yield from (ladder, tables.configs_table(standings))
        yield from prediction_output.ranking(sweep.predicted, verbose)
    else:
        excess = len(lines_of([_with_bars(ladder, ladder.rows), *rest])) + FRAME_LINES - MOST_LINES
        hidden = _least_telling(sweep)[: excess + 1] if excess > 0 else []
        yield _with_bars(ladder, [row for row in ladder.rows if row["variant"] not in hidden])
        if hidden:
            yield dim(f"{counted(len(hidden), 'slower variant')} left out. --verbose shows them.")
    yield from rest


def _below_the_ladder(sweep: tuning.Result, verbose: bool) -> Iterator[Shown]:
    standings = sweep.standings
    if not verbose:
        yield from prediction_output.faults(sweep.predicted)
    yield from _course_times(sweep, verbose)
    yield ""
    yield from _failures(sweep, verbose)
    yield from _skipped(sweep.skipped, verbose)
    if sweep.is_recorded:
        yield caution(f"These times were recorded on the {standings.gpu}; none was measured here.")
    yield bold(summary(standings))
    if least := sweep.least_energy:
        energy = three_digits(1e6 * least.details["joules"])
        yield bold(f"The least energy, {energy} µJ for a call, is that of {least.variant}: {least.config}")
    blind_spots = dict.fromkeys(row.variant.blind_spot for row in standings.rows if row.variant)
    yield from map(dim, filter(None, blind_spots))
    for row in standings.rows:
        is_ours = row.record.variant in sweep.asked and row.variant and not row.variant.is_built_in
        if row is standings.winner or (is_ours and not row.is_failure):
            yield from _best_configuration(row)
    if standings.winner and not sweep.is_recorded and not standings.peers and not peers.has_torch():
        yield to_paste(f"To time cuDNN and cuBLAS too: `{install_command('peers')}`")


def _least_telling(sweep: tuning.Result) -> list[str]:
    """Returns the built-in variants that may be left out, the slowest first. `naive` and the winner stay."""
    rows = sweep.standings.rows
    named = set(sweep.asked) if len(sweep.asked) <= MOST_NAMED else set()
    spare = [
        row
        for row in rows
        if row.variant and row.variant.is_built_in and not row.is_failure
        if row.record.variant not in {"naive", *named}
    ]
    spare.sort(key=lambda row: -(row.record.time_us or math.inf))
    return [row.record.variant for row in spare if row is not sweep.standings.winner]


def _with_bars(ladder: Table, rows: Sequence[Mapping[str, Any]]) -> Table:
    times_us = [row.get("time_us") or row.get("predicted_us") for row in rows]
    # The CPU's time would leave the kernels' bars no room to differ.
    logarithms = [
        math.log(us) for row, us in zip(rows, times_us, strict=True) if us and row.get("kind") != "baseline"
    ]
    most = max(logarithms, default=0)
    least = min([*logarithms, most - math.log(LEAST_SPAN)])

    def bar(time_us: float | None, is_measured: bool) -> str:
        if not time_us or len(logarithms) < 2:
            return ""
        length = 1 + round((BAR_LENGTH - 1) * (math.log(time_us) - least) / (most - least))
        block = "█" if is_measured else "░"
        return block * length if length <= BAR_LENGTH else block * (BAR_LENGTH - 1) + "…"

    cells = [
        {**row, "shown_us": time_us, "bar": bar(time_us, bool(row.get("time_us")))}
        for row, time_us in zip(rows, times_us, strict=True)
    ]
    table = Table("", ladder.title, LADDER, cells)
    return table if max(map(len, lines_of([table]))) <= COLUMNS else table.without("floor_share")


def _failures(sweep: tuning.Result, verbose: bool) -> Iterator[Shown]:
    """A built-in variant's failed trials are shown only if it has no right one, or if all is asked for."""
    standings = sweep.standings
    for row in (row for row in standings.rows if not row.stale):
        is_own = not (row.variant and row.variant.is_built_in)
        if row.record.gpu == EMULATOR and row.record.status is Status.OK and (is_own or verbose):
            yield caution(f"{row.record.variant}: {row.record.message}")
        failures = [record for record in (row.record, *row.trials) if record.status is not Status.OK]
        first_of_each = {record.status: record for record in reversed(failures)}
        for record in first_of_each.values() if is_own or verbose or row.is_failure else ():
            subject = f"{record.variant} with {record.config}" if record.config else record.variant
            text = f"{subject}: {record.status}. {record.message}"
            is_whole = verbose or row.is_failure  # otherwise another configuration is right
            yield Styled(text if is_whole else shorten(text, 2 * COLUMNS - 20, placeholder=" …"), "red")
    last_run = standings.winner.record.run if standings.winner else None
    dropped = (peer for peer in standings.peers if peer.run == last_run and peer.status is not Status.OK)
    if verbose or not (standings.winner and standings.peer_beside(standings.winner)):
        warnings = (f"A form of {peer.variant} was dropped: {peer.message}" for peer in dropped)
        yield from map(caution, dict.fromkeys(warnings))


def summary(standings: Standings) -> str:
    winner = standings.winner
    if not winner or not winner.time_us:
        return "Nothing has been timed: that takes a GPU and a kernel that is right."
    sentence = f"{winner.record.variant} takes {three_digits(winner.time_us)} µs"
    if (peer := standings.peer_beside(winner)) and peer.time_us:
        sentence += f", {times(peer.time_us / winner.time_us)} the speed of {peer.variant}"
    if standings.floor_us:
        floor = "floor" if not winner.variant or winner.variant.is_direct else "direct floor"
        sentence += f", and reaches {standings.floor_us / winner.time_us:.0%} of the {floor}"
    return sentence + "."


def _best_configuration(row: Standing) -> Iterator[Shown]:
    name, config = row.record.variant, row.record.config
    basis = "The fastest" if row.time_us else "Predicted fastest" if row.prediction else "One that is right"
    if row.variant and row.variant.params and (lines := row.changed_lines):
        places = ", ".join(f"{Path(line.file).name}:{line.number}" for line in lines)
        yield bold(f"{basis} for {name}, to paste over {places}:")
        yield from (to_paste(line.text) for line in lines)
    elif config:
        lead = f"{basis} for {name}:"
        broken = indent(fill(str(config).replace(",", ", "), COLUMNS - 2).replace(", ", ","), "  ")
        yield f"{lead} {config}" if len(f"{lead} {config}") <= COLUMNS else f"{lead}\n{broken}"


def _course_times(sweep: tuning.Result, verbose: bool) -> Iterator[Shown]:
    """Gives a line for each course file, or for the best configurations that --param has tried."""

    def time_us(record: Record) -> float:
        return record.time_us or sweep.predicted_us.get((record.variant, record.config)) or math.inf

    rows = [
        row for row in sweep.standings.rows if row.variant and row.variant.has_own_host_code and not row.stale
    ]
    cells, left_out = [], 0
    for row in rows:
        trials = row.trials if row.variant and row.variant.params else []
        others = [trial for trial in trials if trial.config != row.record.config]
        ranked = [row.record, *sorted(others, key=time_us)]
        left_out += 0 if verbose else len(ranked[MOST_CONFIGS:])
        for record in ranked if verbose else ranked[:MOST_CONFIGS]:
            predicted_us = sweep.predicted_us.get((record.variant, record.config))
            shown = {"config": str(record.config), "predicted_us": predicted_us}
            cells.append({**record.to_json(), **record.details, **shown})
    if cells:
        more = f"; --verbose shows {counted(left_out, 'more configuration')}" if left_out else ""
        yield Table("", f"Files with no header{more}", COURSE_COLUMNS, cells)
    for row in rows:
        yield from (caution(f"{row.record.variant}: {note}") for note in row.record.details.get("notes", ()))


def _next_command(result: Result, names_the_layer: bool) -> str:
    sweeps: Sequence[tuning.Result] = result.outcome
    rows = [row for sweep in sweeps for row in sweep.standings.rows if row.record.variant in sweep.asked]
    own = dict.fromkeys(row.variant.shown_path for row in rows if row.variant and not row.variant.is_built_in)
    layer = sweeps[0].standings.problem.workload if names_the_layer and len(sweeps) == 1 and not own else ""
    folder = results_option(result.folder)
    if is_called_from_python():
        given = {"layer": layer, "variant": list(own), "results": folder and result.folder}
        return f"kernellab.report({', '.join(option(name, value) for name, value in given.items() if value)})"
    variants = (word for path in own for word in ("--variant", path))
    return shlex.join([program(), "report", *(["--layer", layer] if layer else []), *variants, *folder])
