"""`sweep --program`: searches a program's own #defines. A time counts only if the run is right."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from experiments.programs import outputs
from experiments.programs.profiling import Profiler, device_us
from tuner import Plan, Record, Status
from tuner.programs.building import BuildFailed
from tuner.programs.program import Program
from variants import Config, UserError
from variants.errors import option
from variants.header.text import Line
from variants.space import Space, Value

TRIALS = 24  # by default; each is a whole build


@dataclass(frozen=True)
class Trial:
    config: Config
    status: Status
    message: str = ""
    time_us: float | None = None  # of the kernels and the copies


@dataclass(frozen=True)
class Sweep:
    unchanged: Record
    trials: Sequence[Trial]  # the fastest first
    lines: Sequence[Line]  # that make the program its fastest form


def sweep(
    profiler: Profiler, program: Program, params: Mapping[str, Sequence[Value]], expect: str, plan: Plan,
    on_trial: Callable[[int, int], None],
) -> Sweep:  # fmt: skip
    from tuner.search import Outcome, Search

    wanted = outputs.pattern(expect, option("expect")) if expect else None
    present = program.definitions.present_values(list(params))
    unchanged = profiler.known(program) or profiler.profile(program)
    if not wanted and (unchanged.status is not Status.OK or not unchanged.details["output"].strip()):
        cause = unchanged.details["faults"][0] if unchanged.details["faults"] else "It prints nothing."
        raise UserError(
            f"The unchanged program cannot show what is right. {cause} Or give {option('expect')}."
        )

    def try_one(config: Config) -> Trial:
        edited = program if config == present else program.with_config(config)
        try:
            record = profiler.known(edited) or profiler.profile(edited, with_lines=False)
        except BuildFailed as error:
            return Trial(config, Status.COMPILE_ERROR, str(error))
        return _judged(config, record, unchanged, wanted, present)

    space, trials = Space(params), list[Trial]()
    budget = min(plan.trials or (10**9 if plan.seconds else TRIALS), len(space.candidates))
    deadline = time.monotonic() + (plan.seconds or math.inf)
    with Search(space, sampler=plan.sampler, seed=plan.seed, first=[present]) as search:
        while time.monotonic() < deadline and (config := search.ask(budget)) is not None:
            trials.append(trial := try_one(config))
            search.tell(Outcome(config, trial.time_us))
            on_trial(len(trials), budget)
    trials.sort(key=lambda trial: trial.time_us or math.inf)
    best = trials[0].config if trials and trials[0].time_us else Config()
    return Sweep(unchanged, trials, list(program.definitions.changed_lines(best).values()))


def _judged(
    config: Config, record: Record, unchanged: Record, wanted: re.Pattern[str] | None, present: Config
) -> Trial:
    details, before = record.details, unchanged.details
    if details["faults"]:
        return Trial(config, record.status, details["faults"][0])
    failed_calls = [note for note in details["notes"] if " failed: " in note and note not in before["notes"]]
    if failed_calls:
        return Trial(config, Status.INVALID, failed_calls[0])
    if details["exit_status"] not in (0, before["exit_status"]):
        return Trial(config, Status.CRASH, f"It exited with {details['exit_status']}.")
    if not any(part["kind"] == "kernel" for part in details["parts"]):
        return Trial(config, Status.INVALID, "It launched no kernel.")
    if wanted:
        fault = None if wanted.search(details["output"]) else f"Its output does not match {wanted.pattern}."
    else:  # a program may print the very values that are being tuned
        tuned = [str(value) for name, value in present.items() if value != config[name]]
        fault = outputs.difference(details["output"], before["output"], free=tuned)
    return Trial(config, Status.WRONG, fault) if fault else Trial(config, Status.OK, "", device_us(record))
