"""Where a whole program's time goes: measured on a card, or predicted from the emulator's counts."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.predicting import card_for
from experiments.programs.accounts import Accounts
from tuner import Judge, Record, Status, Store
from tuner.predict.cards import Card
from tuner.programs.building import Built, built
from tuner.programs.events import Counted, read_events, recorder
from tuner.programs.program import Program
from tuner.programs.running import Outcome, Progress, RunOptions, run
from tuner.programs.toolkit import Toolkit
from tuner.results import kinds
from tuner.runtime.driver import as_first_card
from tuner.sweep.recorder import Recorder
from variants import UserError

COUNTING_S = 60  # that a card's profile may spend on the emulator, for the limits and the lines
# The output is cut by lines, so that the widths of printed times do not move the cut between two runs.
KEPT_LINES, KEPT_CHARACTERS = 1000, 100_000
NOTHING_LAUNCHED = "It has kernels, but no launch was seen. Its output may say why."
MANAGED = "The time in which managed memory migrates is not predicted."
SAMPLED = (
    "Only a few blocks of each launch were run, so the outputs were not checked. They may be wrong, and "
    "mislead the host code."
)


@dataclass(frozen=True)
class Profiler:
    judge: Judge
    store: Store
    is_sampled: bool = False  # then the emulator runs only the blocks that it counts
    gpu: str = ""  # the card to predict for
    on_progress: Callable[[Progress], None] = lambda _: None

    @property
    def card(self) -> Card:
        if self.judge.card:
            assert Recorder(self.judge, self.store).ceilings
        return card_for(self.judge.name if self.judge.card else self.gpu, self.store)

    def known(self, program: Program) -> Record | None:
        """Returns the last profile of the program as it is now, with the same command, on this device."""
        wanted = self.card.name, not self.judge.card, self.is_sampled, run_command(program)
        for record in reversed(profiles_of(self.store, program)):
            details = record.details
            if (record.gpu, details["predicted"], details["sampled"], details["run"]) == wanted:
                return None if record.status is Status.TIMEOUT else record
        return None

    def profile(self, program: Program, with_lines: bool = True) -> Record:
        """Stores the profile. A program with a fault is profiled too."""
        card, on_card = self.card, bool(self.judge.card)
        with built(program, Toolkit.of(card.arch, emulated=not on_card)) as copy:
            (trace := copy.folder.parent / "trace").mkdir()
            if on_card:
                outcome = self._on_card(copy, trace)
                counted = self._counts(program, card) if with_lines else Counted()
            else:
                outcome, counted = self._emulated(copy, trace, card, self.is_sampled, self.judge.timeout)
            # A program without CUDA leaves no trace, so the rule of the stand-in's clock is applied here.
            seconds = outcome.seconds if on_card else min(outcome.seconds, outcome.cpu_seconds)
            accounts = Accounts(card, counted, read_events(trace), seconds, on_card)
        details = kinds.ProgramProfile(
            predicted=not on_card,
            sampled=self.is_sampled and not on_card,
            run=run_command(program),
            is_command=bool(program.run),
            args=list(program.args),
            build=program.build,
            sources=[os.path.relpath(path, program.path) for path in program.sources],
            includes=[os.path.relpath(path, program.path) for path in program.includes],
            timeout_s=self.judge.timeout,
            parts=accounts.parts,
            timeline=accounts.timeline,
            advice=list(accounts.advice()),
            faults=[fault.message for fault in outcome.faults],
            notes=list(self._notes(program, accounts, outcome)),
            exit_status=outcome.own_status,
            output="".join(outcome.output[-KEPT_CHARACTERS:].splitlines(keepends=True)[-KEPT_LINES:]),
        )
        record = Record(
            "program",
            card.name,
            arch=card.arch.number,
            workload=program.name,
            path=str(program.path),
            config=program.config,
            source_hash=program.digest,
            status=outcome.faults[0].status if outcome.faults else Status.OK,
            details=details,
        )
        return self.store.append(record)

    def _on_card(self, copy: Built, trace: Path) -> Outcome:
        environment = {"CUDA_INJECTION64_PATH": str(recorder()), "KERNELLAB_TRACE": str(trace)}
        card = self.judge.card
        assert card
        environment |= as_first_card(card.index)
        with card.reserved():
            return run(
                copy, RunOptions(self.judge.timeout, stdin=subprocess.DEVNULL, environment=environment)
            )

    def _counts(self, program: Program, card: Card) -> Counted:
        with suppress(UserError), built(program, Toolkit.of(card.arch, emulated=True)) as copy:
            (trace := copy.folder.parent / "trace").mkdir()
            return self._emulated(copy, trace, card, True, COUNTING_S)[1]
        return Counted()  # it uses something that the emulator leaves out

    def _emulated(
        self, copy: Built, trace: Path, card: Card, is_sampled: bool, timeout: float | None
    ) -> tuple[Outcome, Counted]:
        environment = {
            "KERNELLAB_TRACE": str(trace),
            "KERNELLAB_COUNTS": str(counts := trace.with_name("counts")),
            "KERNELLAB_MULTIPROCESSORS": str(card.arch.multiprocessors),
            **({} if is_sampled else {"KERNELLAB_IN_FULL": "1"}),
        }
        options = RunOptions(
            timeout, True, True, subprocess.DEVNULL, environment, on_progress=self.on_progress
        )
        return run(copy, options), Counted.read(counts, copy)

    def _notes(self, program: Program, accounts: Accounts, outcome: Outcome) -> Iterator[str]:
        if program.mentions("__global__") and all(part["kind"] != "kernel" for part in accounts.parts):
            yield NOTHING_LAUNCHED
        if program.mentions("cudaMallocManaged") and not self.judge.card:
            yield MANAGED
        if self.is_sampled and not self.judge.card:
            yield SAMPLED
            if outcome.own_status > 0:
                yield f"The program exited with {outcome.own_status}."
        yield from outcome.notes


def run_command(program: Program) -> str:
    return program.run or " ".join(program.args)


def profiles_of(store: Store, program: Program) -> list[Record]:
    """Returns the profiles of the program as it is now, the oldest first. It may have been moved."""
    subject = program.digest, program.config
    return [record for record in store.read(["program"]) if (record.source_hash, record.config) == subject]


def last_run(store: Store, program: Program) -> Record | None:
    """Returns the last profile of the program before any edit, or else of one that was moved here."""
    records = list(store.read(["program"]))
    own = [record for record in records if record.path == str(program.path)]
    moved = [r for r in records if Path(r.path).name == program.path.name and not Path(r.path).exists()]
    return next(reversed(own or moved), None)


def run_as(program: Program, record: Record) -> Program:
    """Fills in from a profile whatever the user has not said about building and running the program."""
    details = record.details
    if not run_command(program):
        args = details.get("args", details["run"].split())
        program = (
            replace(program, run=details["run"]) if details["is_command"] else replace(program, args=args)
        )

    def remaining(key: str) -> list[Path]:
        paths = (Path(os.path.normpath(program.path / each)) for each in details.get(key, ()))
        return list(filter(Path.exists, paths))

    build = program.build or details.get("build", "")
    return replace(program, build=build, sources=remaining("sources"), includes=remaining("includes"))


def failure(record: Record) -> str:
    """Says why the run failed, if it did. Its times are then not those of the whole work."""
    details = record.details
    status, last = details["exit_status"], details["output"].strip().rpartition("\n")[2]
    if record.status is Status.TIMEOUT:
        return f"The run of {record.workload} was stopped before its end."
    # A program that checks its results is bound to reject those of a sample.
    is_excused = details["sampled"] and any(part["kind"] == "kernel" for part in details["parts"])
    if not status or (status > 0 and is_excused):
        return ""
    cause = f"exited with {status}" if status > 0 else f"was ended by a signal ({signal.strsignal(-status)})"
    ending = f" Its last line was {last[:200]!r}." if last else ""
    return f"The run of {record.workload} failed: it {cause}.{ending}"


def device_us(record: Record) -> float:
    """Returns the time of the kernels and the copies."""
    return sum(part["time_us"] for part in record.details["parts"] if part["kind"] in ("kernel", "copy"))
