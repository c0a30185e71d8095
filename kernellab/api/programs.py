"""The commands' work on whole programs."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernellab.api import WATCHER, File, Params, command
from kernellab.result import Result

if TYPE_CHECKING:
    from experiments.programs.profiling import Profiler
    from reports.programs import Version
    from tuner import Plan, Record
    from tuner.programs.program import Program
    from tuner.programs.running import Progress

Files = File | Sequence[File]


@command
def emulate(
    file: File, *, source: Files = (), include: Files = (), args: str | Sequence[object] = "", arch: str = "",
    build: str = "", run: str = "", timeout: float | None = None, keep_going: bool = False,
) -> Result:  # fmt: skip
    """Run a whole CUDA program on the emulator. Exits with the program's status, or 1 at a fault."""
    from kernellab.api import options
    from tuner.programs import running
    from variants.cards import HOPPER

    # On the command line the program writes to the terminal itself, so that its prompts show at once.
    captures, seconds = not WATCHER.get().has_terminal, options.positive_number(timeout, "timeout")
    how = running.RunOptions(seconds, keep_going, captures, on_progress=_Follower(is_quiet=not captures))
    program = program_of(file, build, run, args, source, include)
    outcome = running.emulate(program, options.architecture(arch) or HOPPER, how)
    faults = [{"status": fault.status.value, "message": fault.message} for fault in outcome.faults]
    data = {"exit_status": outcome.status, "faults": faults, "notes": outcome.notes, "output": outcome.output}
    return Result(data, faults, ok=outcome.status == 0)


def program_of(
    path: File, build: str = "", run: str = "", args: str | Sequence[object] = "", source: Files = (),
    include: Files = (),
) -> "Program":  # fmt: skip
    from tuner.programs.program import Program
    from variants.errors import UserError, option

    try:
        words = shlex.split(args) if isinstance(args, str) else list(map(str, args))
    except ValueError as error:
        raise UserError(f"{option('args')} cannot be split into words: {error}.") from None
    if words and run:
        raise UserError(f"Write the arguments into {option('run')}, and leave out {option('args')}.")
    return Program(paths(path)[0], build, run, words, paths(source), paths(include))


def paths(given: Files) -> list[Path]:
    each = [given] if isinstance(given, str | Path) else given or ()
    return [Path(one).expanduser().resolve() for one in each]


@contextmanager
def profiler(
    results: File, device: str = "", timeout: float | None = None, sample: bool = False
) -> Iterator["Profiler"]:
    from experiments.programs.profiling import Profiler
    from kernellab.api import options
    from tuner import Store

    with options.judge(device, timeout=timeout) as judge:
        yield Profiler(judge, Store(results), sample, on_progress=_Follower())


def of_profile(record: "Record") -> Result:
    """The result is ok unless the program has a fault, or its run failed."""
    from experiments.programs.profiling import failure
    from reports.programs import parts_table

    rows, details = parts_table(record).data, dict(record.details)
    kernels = [row for row in rows if row["kind"] == "kernel"]
    data = {"program": record.workload, "gpu": record.gpu, "kernels": kernels, **details}
    return Result(data, rows, not (details["faults"] or failure(record)), record)


def sweep(profiler: "Profiler", program: "Program", param: Params, expect: str, plan: "Plan") -> Result:
    from experiments.programs import tuning
    from experiments.programs.profiling import last_run, run_as
    from kernellab.api import options
    from variants.errors import UserError, option

    if not (texts := options.param_texts(param)):
        raise UserError(f"Give values, as in {option('param', 'TILE=8,16')}.")
    if (last := last_run(profiler.store, program)) and (same := run_as(program, last)) != program:
        _announce("Sweeping", program := same)
    params = program.definitions.parse(texts)
    found = tuning.sweep(
        profiler, program, params, expect, plan, lambda *counts: WATCHER.get().advance("Trials", *counts)
    )
    rows: list[dict[str, Any]] = [
        vars(trial) | {"config": dict(trial.config), "status": trial.status.value} for trial in found.trials
    ]
    lines = [{"file": line.file, "line": line.number, "text": line.text} for line in found.lines]
    best = {**rows[0], "lines": lines} if rows and rows[0]["time_us"] else None
    origin = {"gpu": found.unchanged.gpu, "predicted": found.unchanged.details["predicted"]}
    data = {"ok": bool(best), "program": program.name, **origin, "best": best, "results": rows}
    return Result(data, rows, bool(best), found, trial_rows=[{**row["config"], **row} for row in rows])


def latest_profile(program: "Program", results: File) -> "Record":
    """Returns a profile to estimate from. One that was stopped will do, since only its shares count."""
    from experiments.programs.profiling import failure
    from tuner import Status
    from variants.errors import UserError

    _, record = _profiled(program, results)
    if cause := failure(record):
        if record.status is not Status.TIMEOUT:
            raise UserError(
                f"{cause} There is nothing to estimate from until `profile` has a run that works."
            )
        WATCHER.get().announce(cause)
    return record


def _profiled(program: "Program", results: File) -> tuple["Program", "Record"]:
    """Returns the program as it was last run, and its profile. It makes one if the files have changed.

    For a program that was never run, any profile of the same files will do. A folder without one is taken
    for a new version, and gets the last command.
    """
    from experiments.programs.profiling import last_run, profiles_of, run_as, run_command
    from tuner import Store

    store = Store(results)
    if last := last_run(store, program):
        program = run_as(program, last)
    run = run_command(program)
    if known := [r for r in profiles_of(store, program) if r.details["run"] == run or not (run or last)]:
        return program, known[-1]
    earlier = [r.details["run"] for r in store.read(["program"]) if r.details["is_command"]]
    if earlier and not (run or last) and program.is_folder:
        program = replace(program, run=earlier[-1])
    _announce("Profiling", program)
    before = last.details if last else {}
    with profiler(results, timeout=before.get("timeout_s"), sample=before.get("sampled", False)) as each:
        return program, each.profile(program)


def _announce(doing: str, program: "Program") -> None:
    given = {"built by": program.build, "run as": program.run, "with the arguments": shlex.join(program.args)}
    how = "".join(f", {label} `{text}`" for label, text in given.items() if text)
    WATCHER.get().announce(f"{doing} {program.name}{how}.")


def versions(programs: Sequence["Program"], results: File) -> list["Version"]:
    """Returns each program with its profile. Programs with the same name get their folders' names too."""
    from reports.programs import Version

    names = [each.name for each in programs]
    common = os.path.commonpath([each.path.parent for each in programs])
    found = []
    for program in {each.path: each for each in programs}.values():
        name = str(program.path.relative_to(common)) if names.count(program.name) > 1 else program.name
        program, record = _profiled(program, results)
        files = {str(file.relative_to(program.root)): text for file, text in program.code.items()}
        folder = Path(os.path.relpath(program.root, common))
        found.append(Version(name, replace(record, workload=name), files, folder))
    return found


class _Follower:
    """Shows the progress, and once offers a sample. A quiet one keeps out of the program's output."""

    def __init__(self, is_quiet: bool = False) -> None:
        self._watcher, self._is_quiet, self._has_offered = WATCHER.get(), is_quiet, False

    def __call__(self, progress: "Progress") -> None:
        from tuner.programs.running import LONG_S
        from variants.errors import option

        note = f"blocks of {progress.kernel}, in launch {progress.launches:,}"
        self._watcher.advance("Emulating", progress.started, progress.clusters, note, as_lines=self._is_quiet)
        if progress.remaining_s > LONG_S and not self._has_offered:
            self._has_offered = True
            self._watcher.announce(
                f"{progress.kernel} needs about {progress.remaining_s / 60:.0f} more minutes. `profile` with "
                f"{option('sample', True)} runs only a few of its blocks, and does not check the outputs."
            )
