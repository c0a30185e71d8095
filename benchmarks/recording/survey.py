"""Short sweeps of random layers, for the prior to learn from. Needs a GPU.

It goes on from the last seed that is recorded, and adds to recorded/survey.jsonl.gz.
Given an operation, it takes only that one's layers. Given a variant, it takes the layers to which that one
applies, and always tries it.
"""

import gzip
import json
import random
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

from survey_layers import layer_of

from experiments.priors import guesses
from experiments.winners import applicable_variants
from tuner import Judge, Plan, Record, Store
from tuner.sweep.recorder import Recorder
from tuner.sweep.schedule import run_sweep
from tuner.sweep.trials import LiveTrials
from variants.cards import HOPPER
from variants.library import variants_of

FILE = Path(__file__).parents[1] / "recorded" / "survey.jsonl.gz"
AT_ONCE, DEPTH = 8, 4  # sweeps, and trials of each
PLAUSIBLE, OTHERS = 2.5, 2  # variants within so many times the best guess, and so many more at random
GUESSES = 3  # of each variant
MOST_SEEDS = 20_000
KEPT = "format kind gpu arch multiprocessors layer batch precision variant config source_hash status time_us"


class ShortPlan(Plan):
    @property
    def stages(self) -> Sequence[tuple[int, float]]:
        return (2, float("inf")), (8, 1.6), (20, 1.15)


def surveyed() -> list[Record]:
    with gzip.open(FILE, "rt") as lines:
        return [Record.from_json(json.loads(line), FILE.name) for line in lines]


def keep(records: Sequence[Record], **details: int) -> None:
    with gzip.open(FILE, "at") as file:
        for record in records:
            kept = {key: value for key, value in record.to_json().items() if key in KEPT.split()}
            print(json.dumps(kept | {"details": details or record.details}, separators=(",", ":")), file=file)


@cache
def recorder(folder: Path) -> Recorder:
    found = Recorder(Judge("cuda"), Store(folder))
    assert found.ceilings
    return found


def sweep(folder: Path, deadline: float, wanted: str | None, seed: int) -> list[Record]:
    if time.time() > deadline:
        return []
    problem, judge = layer_of(seed), recorder(folder).judge
    found = guesses(applicable_variants(problem, judge.arch), problem, judge.name, judge.arch, [])
    every = list(dict.fromkeys(guess.variant for guess in found))
    count = len({guess.variant for guess in found if guess.time_us <= PLAUSIBLE * found[0].time_us})
    variants = every[:count] + random.Random(seed).sample(every[count:], min(OTHERS, len(every) - count))
    variants += [v for v in every if v.name == wanted and v not in variants]
    first = {v: [guess.config for guess in found if guess.variant is v][:GUESSES] for v in variants}
    recorder(folder).store = Store(folder / str(seed))
    trials = LiveTrials(recorder(folder), problem)
    trials.depth = DEPTH
    return run_sweep(
        variants, trials, ShortPlan(seconds=deadline - time.time(), seed=seed), first, lambda _: None
    )


def applies(name: str, seed: int) -> bool:
    problem = layer_of(seed)
    named = (variant for variant in variants_of(problem.operation) if variant.name == name)
    return name == problem.operation.name or any(not variant.why_not(problem, HOPPER) for variant in named)


def main(folder: str, name: str = "", *, seconds: float, layers: int) -> None:
    deadline = time.time() + seconds
    start = 1 + max((record.details.get("seed", -1) for record in surveyed()), default=-1)
    suitable = (s for s in range(start, start + MOST_SEEDS) if not name or applies(name, s))
    seeds = list(islice(suitable, layers))
    with Judge("cuda") as quiet:
        assert Recorder(quiet, Store(folder)).ceilings
    keep(Store(folder).read(["ceilings"]))
    with ProcessPoolExecutor(AT_ONCE, get_context("spawn")) as pool:
        sweeps = pool.map(partial(sweep, Path(folder), deadline, name), seeds)
        for seed, records in zip(seeds, sweeps, strict=True):
            if records:
                keep(records, seed=seed)
