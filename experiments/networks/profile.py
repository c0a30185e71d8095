"""`profile --net`: every stage of a network, timed beside PyTorch and checked against NumPy in float64."""

import secrets
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from experiments.networks import clock
from experiments.networks.backend import GRAPH_STAGES, Backend
from experiments.networks.executors import Executor, NumpyExecutor
from experiments.networks.kernels import Kernel
from experiments.networks.workloads import Workload
from experiments.peers import has_torch, torch_on
from experiments.recorded import recorded_on
from experiments.stages import Profile, profiles
from tuner import Record, Status, Verdict
from tuner.results.freshness import Freshness
from tuner.sweep.recorder import Recorder
from tuner.timing import graphs
from tuner.timing.peer import PEER_ERRORS, dropped
from tuner.verdict import Timing
from variants import UserError

ROUNDS = 15


@dataclass
class _Entry:
    stage: str
    kernels: Sequence[Kernel]
    executors: Sequence[Executor]
    rel_error: float
    replay: graphs.Replay | None = None
    timing: Timing | None = None
    call_us: Sequence[float] = ()
    details: dict[str, Any] = field(default_factory=dict)


def profile_network(backend: Backend, workload: Workload) -> list[Record]:
    """Stores and returns a record for each stage, and one for the peer."""
    assert backend.judge
    recorder = Recorder(backend.judge, backend.store)
    assert recorder.ceilings  # for the floor
    stages = workload.stages_on(backend.judge.arch)
    backend.refuse_unused(*map(workload.schedule, stages[2:]))
    # The naive stage is the baseline, so it keeps its kernels.
    built = {s: backend.kernels(workload.schedule(s), s, () if s == "naive" else None) for s in stages}
    on_cpu = _cpu_entry(workload)
    with backend.reserved():
        gpu = backend.gpu
        assert gpu, "a profile is measured on a GPU"
        entries = [
            _gpu_entry(backend, workload, stage, kernels) for stage, kernels in built.items() if kernels
        ]
        try:
            peer_runs = [workload.in_pytorch(torch_on(gpu), gpu)] if has_torch() else []
        except PEER_ERRORS as error:
            peer_runs = []
            warnings.warn(f"PyTorch was dropped: {dropped(error).message}", stacklevel=1)
        timings = graphs.side_by_side(
            gpu, [e.replay for e in entries if e.replay] + [v.replay for v in peer_runs], rounds=ROUNDS
        )
        for entry, timing in zip(entries, timings, strict=False):
            entry.timing, entry.call_us = timing, clock.op_times(gpu, entry.executors)
            if entry.stage not in GRAPH_STAGES:
                entry.details["queueing_us"] = clock.queueing_us(entry.executors[0], workload.first_call)
    run = secrets.token_hex(4)
    about = {"workload": workload.name, "batch": workload.batch, "precision": workload.precision, "run": run}
    records = [
        recorder.add(
            "stage",
            None,
            Verdict(Status.OK, rel_error=e.rel_error, timing=e.timing),
            variant=e.stage,
            details=_details(workload, e),
            **about,
        )
        for e in (on_cpu, *entries)
    ]
    for peer_run, timing in zip(peer_runs, timings[len(entries) :], strict=True):
        verdict = Verdict(Status.OK, peer_run.description, peer_run.rel_error, timing=timing)
        records.append(
            recorder.add("peer", None, verdict, variant="PyTorch", details=peer_run.details, **about)
        )
    return records


def _cpu_entry(workload: Workload) -> _Entry:
    executor = NumpyExecutor(workload.schedule("cpu"), workload.given, workload.steps)
    runs = 0

    def run() -> None:
        nonlocal runs
        for step in range(workload.steps):
            executor.step(step, workload.first_call)
        runs += workload.steps

    for index in range(workload.first_call):
        executor.call(index)
    run()
    error = _validated(workload, "cpu", executor)
    timing = graphs.by_host_clock(run, workload.steps)
    return _Entry(
        "cpu", (), [executor], error, timing=timing, call_us=[us / runs for us in executor.spent_us]
    )


def _gpu_entry(backend: Backend, workload: Workload, stage: str, kernels: Sequence[Kernel]) -> _Entry:
    schedule = workload.schedule(stage)
    make = backend.executors(schedule, kernels, workload.given, workload.steps_of(schedule))
    replay, executors = workload.replay(backend, make, stage)
    replay.from_idle = stage not in GRAPH_STAGES
    replay.launch()
    error = _validated(workload, stage, executors[-1])
    return _Entry(
        stage, kernels, executors, error, replay, details=workload.host_to_host(backend, executors[0], stage)
    )


def _validated(workload: Workload, stage: str, executor: Executor) -> float:
    error = workload.error_of(executor)
    if not error <= workload.tolerance:
        raise UserError(
            f"The stage {stage} of {workload.name} is off by {error:.1e} from NumPy, so no time is kept."
        )
    return error


def _details(workload: Workload, entry: _Entry) -> dict[str, Any]:
    schedule = entry.executors[0].schedule
    steps_in_call = workload.steps // entry.executors[0].steps
    parts: dict[str, dict[str, Any]] = {}
    for index, call in list(enumerate(schedule.calls))[workload.first_call :]:
        variant = entry.kernels[index].choice.variant.name if entry.kernels else "NumPy"
        part = parts.setdefault(
            call.part, {"name": call.part, "covers": call.covers, "variant": variant, "time_us": 0}
        )
        part["time_us"] = round(part["time_us"] + entry.call_us[index] / steps_in_call, 4)
    return {
        "parts": list(parts.values()),
        "kernels": [kernel.to_json() for kernel in entry.kernels],
        "flops": workload.flops,
        "bytes": workload.least_bytes,
        **entry.details,
    }


def measured_or_recorded_profiles(backend: Backend, workloads: Sequence[Workload]) -> list[Profile]:
    """Without a GPU, the user's last profiles of these workloads, or the recorded ones."""
    if backend.card:
        records = [record for workload in workloads for record in profile_network(backend, workload)]
        return list(profiles(records, Freshness()))
    if backend.variants:
        raise UserError("A profile of your kernels needs a GPU. Without one, `infer` and `train` check them.")
    wanted = {(workload.name, workload.batch, workload.precision) for workload in workloads}
    for records in (backend.store.read(), recorded_on()):
        if found := [
            p for p in profiles(records, Freshness()) if (p.workload, p.batch, p.precision) in wanted
        ]:
            return found
    raise UserError(
        f"There is no GPU to profile {workloads[0].name} on, and no recording of it at this batch."
    )
