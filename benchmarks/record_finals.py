"""Holds the recorded finals again, beside the peers: `python benchmarks/record_finals.py FOLDER [PATTERN]`.

Nothing is searched. Each layer that has a peer enters the best configurations of the variants near its
winner, even if their code has changed since. PATTERN picks layers, as in "alexnet.conv3 at batch 128 tf32".
Copy FOLDER's files into experiments/recorded. Run again, it skips the layers that FOLDER has.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

from experiments.layers import catalogue_order
from experiments.peers import peers_for
from experiments.recorded import recorded
from kernellab.cli.terminal import summary
from tuner import Judge, Standings, Store
from tuner.results.freshness import Freshness
from tuner.results.standings import all_standings, standings_of
from tuner.sweep.finals import Finalists, run_final
from tuner.sweep.recorder import Recorder
from variants import render

NEAR = 1.25  # times the winner's time


def finalists(standings: Standings) -> Finalists:
    timed = [(row.variant, row.record) for row in standings.rows if row.variant and row.record.time_us]
    limit_us = NEAR * min(record.time_us or 0 for _, record in timed)
    return {v: [v.in_order(record.config)] for v, record in timed if (record.time_us or 0) <= limit_us}


def main(folder: str, pattern: str = "") -> None:
    store = Store(folder)
    done = {record.problem for record in store.read() if record.kind == "final"}
    every = all_standings(recorded("final"), Freshness())
    finals = {
        s.problem: finalists(s)
        for s in sorted(every, key=lambda standings: catalogue_order(standings.problem))
        if s.problem not in done and re.search(pattern, f"{s.problem} {s.problem.precision.name}")
        if peers_for(s.problem)
    }
    with Judge("cuda") as judge, ThreadPoolExecutor(judge.depth) as threads:
        for problem, entrants in finals.items():  # compiled into the cache while the first finals run
            for variant, (config,) in entrants.items():
                threads.submit(judge.compile, render(variant, problem, config, judge.arch))
        recorder = Recorder(judge, store)
        for problem, entrants in finals.items():
            run_final(recorder, problem, entrants, peers_for(problem), again=True, baseline=False)
            standings = standings_of(store.read(), problem, judge.name, Freshness())
            print(f"{problem}, {problem.precision.name}: {summary(standings)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
