"""Sweeps of layers, and their finals beside the peers."""

import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from functools import cache
from itertools import product
from multiprocessing import get_context
from typing import Any

from experiments import find_problem, profile_transfers, tune
from experiments.layers import catalogue_order
from experiments.peers import peers_for
from experiments.recorded import recorded
from experiments.winners import applicable_variants
from kernellab.cli.layer_output import summary
from kernellab.pytorch.choosing.shortlist import shortlist
from tuner import Judge, Plan, Standings, Store
from tuner.compile import host
from tuner.results.freshness import Freshness
from tuner.results.standings import all_standings, standings_of
from tuner.sweep.finals import Finalists, run_final
from tuner.sweep.recorder import Recorder
from tuner.timing.baseline import time_baseline
from variants import Problem, render

AT_ONCE = 5  # sweeps, which keep the compilers busy and take turns on the GPU
NEAR = 1.25  # times the winner's time
Group = dict[str, Any]  # of the manifest


def title(problem: Problem) -> str:
    return f"{problem} {problem.precision.name} {problem.dtype} {problem.layout}"


def problems_of(group: Group, pattern: str) -> list[Problem]:
    forms = [group.get(key, [None]) for key in ("batches", "precisions", "dtypes", "layouts")]
    problems = (find_problem(layer, *form) for layer in group["layers"] for form in product(*forms))
    return [problem for problem in problems if re.search(pattern, title(problem))]


@cache
def _judge() -> Judge:
    return Judge("cuda")


def _sweep(folder: str, problem: Problem, group: Group) -> str:
    judge = _judge()
    promising = dict.fromkeys(choice.variant for choice in shortlist(problem, judge.name, judge.arch, []))
    named = [v for v in applicable_variants(problem, judge.arch) if v.name in group.get("variants", ())]
    variants = list(dict.fromkeys([*named, *list(promising)[: group.get("shortlisted", 0)]]))
    result = tune(judge, Store(folder), problem, variants, Plan(**group.get("plan", {})), only=bool(variants))
    return f"{title(problem)}: {summary(result.standings)}"


def sweep(folder: str, pattern: str = "", *, groups: Sequence[Group], **for_all: Any) -> None:
    with Judge("cuda") as quiet:
        assert Recorder(quiet, Store(folder)).ceilings  # measured while no compiler runs
    with ProcessPoolExecutor(AT_ONCE, get_context("spawn")) as pool:
        sweeps = [
            pool.submit(_sweep, folder, p, for_all | group)
            for group in groups
            for p in problems_of(group, pattern)
        ]
        for done in as_completed(sweeps):
            print(done.exception() or done.result(), flush=True)


def host_times(folder: str, pattern: str = "", *, groups: Sequence[Group]) -> None:
    """Times the C loop and the transfers, which need a quiet CPU."""
    with Judge("cuda") as judge:
        recorder = Recorder(judge, Store(folder))
        for problem in (problem for group in groups for problem in problems_of(group, pattern)):
            recorder.add(
                "baseline", problem, time_baseline(problem), variant="C loop", compiler=host.version()
            )
            profile_transfers(judge, recorder.store, problem)


def finals(folder: str, pattern: str = "") -> None:
    with ThreadPoolExecutor() as threads:  # the stale ones are compiled, which one core would take long over
        list(threads.map((freshness := Freshness()).is_fresh, recorded("final")))
    every = all_standings(recorded("final"), freshness)
    repeat_finals(folder, (s for s in every if re.search(pattern, title(s.problem)) and peers_for(s.problem)))


def repeat_finals(folder: str, every: Iterable[Standings]) -> None:
    """Times the variants near each winner again, and those that are stale. Nothing is searched."""
    store = Store(folder)
    done = {record.problem for record in store.read(["final"])}
    waiting = sorted((s for s in every if s.problem not in done), key=lambda s: catalogue_order(s.problem))
    entrants = {standings.problem: _finalists(standings) for standings in waiting}
    with Judge("cuda") as judge, ThreadPoolExecutor(judge.depth) as threads:
        for problem, finalists in entrants.items():  # compiled into the cache while the first finals run
            for variant, (config,) in finalists.items():
                threads.submit(judge.compile, render(variant, problem, config, judge.arch))
        recorder = Recorder(judge, store)
        for problem, finalists in entrants.items():
            run_final(recorder, problem, finalists, peers_for(problem), again=True, baseline=False)
            standings = standings_of(store.read(), problem, judge.name, Freshness())
            print(f"{title(problem)}: {summary(standings)}", flush=True)


def _finalists(standings: Standings) -> Finalists:
    rows = [r for r in standings.rows if r.variant and r.record.time_us and r.variant.offers(r.record.config)]
    limit_us = NEAR * min(row.record.time_us for row in rows)
    entering = (row for row in rows if row.stale or row.record.time_us <= limit_us)
    return {row.variant: [row.variant.in_order(row.record.config)] for row in entering}
