"""A course file's verdict and times. Its output is compared here, in another process than its own."""

import re
from dataclasses import replace

import numpy as np

from tuner.compile import Binary
from tuner.compile.course import calls_cublas
from tuner.devices.course_module import METHODS, CourseModule, host_times
from tuner.devices.program import Program
from tuner.validate.validator import Validator
from tuner.verdict import Rejected, Resources, Status, Timing, Verdict
from variants import Problem
from variants.cards import MAX_THREADS
from variants.course import course_call

NETWORK = "conv:C=1,H=86,W=86,M=4,K=7", "conv:C=4,H=40,W=40,M=16,K=7"
TRACED_RUNS = 3


def judge(validator: Validator, binary: Binary, timed: bool = False, varied: bool = False) -> Verdict:
    program = Program(validator.device, binary)
    module = program.module
    assert isinstance(module, CourseModule)
    try:
        error = validator.validate(program, varied, again=False)
        notes, precision = _notes(binary, module.reply) + module.refusals[:1], program.precision
        if varied:
            _run_another_layer_between(validator, program)
    except Rejected as rejected:
        refusals = module.refusals
        module.close()
        if refusals and rejected.status is Status.WRONG:
            raise Rejected(Status.INVALID, f"{refusals[0]}\n{rejected.message}") from None
        raise
    if gap := module.unchecked():
        return Verdict(Status.NOT_CHECKED, f"Its results are right. {gap}")
    verdict = Verdict(Status.OK, rel_error=error, details={"precision": precision, "notes": notes})
    return _timed(verdict, validator, program, module) if timed else verdict


def _run_another_layer_between(validator: Validator, program: Program) -> None:
    """The course's network calls the file for both of its layers, in one process."""
    problem, module = validator.problem, program.module
    assert isinstance(module, CourseModule)
    layers = (Problem.parse(layer, 1, problem.precision.name) for layer in NETWORK)
    other = next(layer for layer in layers if layer.layer != problem.layer)
    source = replace(program.source, problem=other, launches=(course_call(other),))
    second = Validator(validator.device, other)
    try:
        second.validate(program.with_source(source), again=False)
    except Rejected as failure:
        module.close()
        try:
            second.validate(program.with_source(source), again=False)
        except Rejected:
            return module.close()  # it is not meant for that layer
        raise _keeps_state(other, problem, failure) from None
    try:
        validator.validate(program, again=False)
    except Rejected as failure:
        raise _keeps_state(problem, other, failure) from None


def _keeps_state(problem: Problem, earlier: Problem, failure: Rejected) -> Rejected:
    circumstance = f"Right on {problem.workload} alone, but not after {earlier.workload} in the same process"
    return Rejected(failure.status, f"{circumstance}, as the network runs it. {failure.message}")


def _timed(verdict: Verdict, validator: Validator, program: Program, module: CourseModule) -> Verdict:
    """On new inputs, whose last output is checked as well."""
    source, buffers = program.source, validator.tensors
    validator.load(draw := validator.draw() or validator.first)
    module.load(source.launches[0], buffers)
    # cuBLAS launches out of the harness's sight, and a reset destroys its events.
    can_trace = not calls_cublas(source) and "cudaDeviceReset" not in source.text
    plain = module.sample()
    traced = module.sample(TRACED_RUNS, traced=True) if can_trace else plain
    module.fetch(buffers["y"])
    try:
        validator.verify(buffers, draw, program)
    except Rejected as rejected:
        module.close()
        raise Rejected(
            rejected.status, f"Right at first, but not when called again. {rejected.message}"
        ) from None
    if not all(((times >= 0) & (times < 1e9)).all() for times in (plain["phase_us"], traced["kernel_us"])):
        raise Rejected(Status.CRASH, "It overwrites the harness's times.")
    details, launches = {**verdict.details, **host_times(plain)}, plain["launches"][0]
    is_all_in_op = (launches[1] or calls_cublas(source)) and not launches[0] + launches[2]
    whole_us = plain["phase_us"][:, 1] if is_all_in_op else plain["phase_us"].sum(axis=1)
    if not traced["kernel_us"].all():
        name = "Op Time" if is_all_in_op else "Layer Time"
        details["notes"] = [*details["notes"], f"Its kernels cannot be timed alone, so its {name} stands in."]
    # Events slow many short launches down, and the time of the methods around them is a bound as well.
    bounds = [Timing.of(times.tolist()) for times in (traced["kernel_us"], whole_us) if times.all()]
    timing = min(bounds, key=lambda bound: bound.time_us, default=None)
    return replace(verdict, resources=_resources(program.binary, traced[-1]), timing=timing, details=details)


def _resources(binary: Binary, reply: np.void) -> Resources | None:
    threads, registers, shared = (int(reply[name]) for name in ("threads", "registers", "shared_bytes"))
    if not 0 < threads <= MAX_THREADS or min(registers, shared) < 0:
        return None
    spilled = max(map(int, re.findall(r"(\d+) bytes spill stores", binary.cubin.log)), default=0)
    occupancy = binary.source.arch.occupancy(threads, registers, shared)
    return Resources(threads, registers, shared, spilled, occupancy)


def _notes(binary: Binary, reply: np.void) -> list[str]:
    """What a reader of its Op Time should know."""
    launches = dict(zip(METHODS, reply["launches"].tolist(), strict=True))
    notes = [
        f"{method} launches {count:,} kernel{'s' * (count > 1)}, which Op Time leaves out."
        for method, count in launches.items()
        if count > 0 and method != METHODS[1]
    ]
    if calls_cublas(binary.source):
        notes.append("It calls cuBLAS, so part of the work is not its own.")
    elif not any(launches.values()):
        notes.append("It launches no kernel: the host does the work.")
    elif not launches[METHODS[1]]:
        notes.append(f"{METHODS[1]} launches nothing, so its Op Time says nothing. Compare Layer Times.")
    return notes
