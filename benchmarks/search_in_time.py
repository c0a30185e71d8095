"""What choosing late gains when time is limited: real sweeps of measured spaces, with simulated waits.

python benchmarks/search_in_time.py SPACE.json.gz ... [--trial-seconds 0.04] [--compile-seconds 0.5]
"""

import argparse
import random
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from threading import Semaphore

import numpy as np

from tuner import Plan, Record
from tuner.search import lookahead, read_space
from tuner.sweep import schedule
from variants import Problem, load_variant

COMPILERS, BUDGETS = 15, (50, 100)


class SleepingTrials:
    """A host with 16 cores and one card. A compilation takes half to one and a half times the mean."""

    problem, origin, depth, cards = Problem.parse("conv:C=1,H=8,W=8,M=1,K=3", 1), "", COMPILERS + 2, 1

    def __init__(self, measured, options):
        self._measured, self._options, self._compiled = measured, options, set()
        self._threads, self._compilers, self._card = ThreadPoolExecutor(99), Semaphore(COMPILERS), Semaphore()

    def space(self, variant):
        return self._measured.space

    def known(self, variant):
        return []

    def compile(self, variant, config):
        return self._threads.submit(self._compile, config)

    def start(self, variant, config, best_us):
        return self._threads.submit(self._try, config)

    def _compile(self, config):
        with self._compilers:
            seconds = self._options.compile_seconds * random.Random(str(config)).uniform(0.5, 1.5)
            time.sleep(0 if config in self._compiled else seconds)
        self._compiled.add(config)
        return True

    def _try(self, config):
        self._compile(config)
        with self._card:
            time.sleep(self._options.trial_seconds)
        return Record("trial", "", config=config, time_us=self._measured.times_us[config])


def scores(options, is_late, path, seed):
    """The optimum over the best so far, whenever a card that never waited would have made so many trials."""
    lookahead.LEAST_PENDING = 6 if is_late else np.inf
    schedule.source_hash = lambda *_: ""  # these spaces come without their code
    measured, seen = read_space(path), []
    limits = [options.compile_seconds + budget * options.trial_seconds for budget in BUDGETS]
    trials, plan = SleepingTrials(measured, options), Plan(seconds=limits[-1], seed=seed)
    start = time.monotonic()
    schedule.run_sweep(
        [load_variant("naive")], trials, plan, {}, lambda p: seen.append((time.monotonic(), p))
    )
    reached = [[progress for at, progress in seen if at - start <= limit][-1] for limit in limits]
    optimum = min(filter(None, measured.times_us.values()))
    return [*(optimum / (progress.best_us or np.inf) for progress in reached), reached[-1].done]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spaces", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--trial-seconds", type=float, default=0.04)
    parser.add_argument("--compile-seconds", type=float, default=0.5)
    parser.add_argument("--processes", type=int, default=None)
    options = parser.parse_args()
    for is_late in (False, True):
        with ProcessPoolExecutor(options.processes) as pool:
            cases = zip(*product(options.spaces, range(options.seeds)), strict=True)
            found = np.array(list(pool.map(partial(scores, options, is_late), *cases)))
        errors = found.std(axis=0) / np.sqrt(len(found))
        cells = (f"{mean:.3f} ± {error:.3f}" for mean, error in zip(found.mean(axis=0), errors, strict=True))
        print("Late, scores and trials: " if is_late else "Early, scores and trials:", *cells, sep="  ")
