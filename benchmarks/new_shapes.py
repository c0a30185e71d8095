"""How well the prior does on shapes that it has not seen.

python benchmarks/new_shapes.py [--folds 6] [--save FILE]
python benchmarks/new_shapes.py --on-card FILE

A shape is left out at all its batches, precisions and epilogues. In the replay, only what was measured on it
can be chosen. --save keeps what the prior chooses from all configurations, as it does in use, and --on-card
times each of those choices on a GPU, beside the winner of the recorded sweep.
"""

import argparse
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from learn_prior import all_examples

from experiments.recorded import recorded
from experiments.winners import applicable_variants
from tuner import Judge, Plan, Record
from tuner.select import Guess, Prior, opening_of
from tuner.select.learning import SWEEP, learn
from tuner.sweep.schedule import Progress, run_sweep
from tuner.sweep.trials import RecordedTrials
from tuner.timing.ceilings import Ceilings
from variants import Problem, Source, load_variant, render

NEAR = 1.05
FULL_SWEEP = 300  # trials
SHOWN = 12  # of the worst


class Reached(Exception):
    """Ends a sweep early."""


def measurements(records: list[Record], guesses: list[Guess], cold: bool = False) -> int:
    """Until a default sweep over all variants is near the best. All of them, if it never is."""
    problem, best_us, count = records[0].problem, min(r.time_us or 0 for r in records), 0
    # Their order would give the prior's ranking away.
    variants = sorted({guess.variant for guess in guesses}, key=lambda variant: variant.name)
    records = random.Random(0).sample(records, len(records))
    trials = RecordedTrials([], problem, records[0].gpu, [])
    trials.answers = {v: {r.config: r for r in records if r.variant == v.name} for v in variants}
    opening = Counter(guess.variant for guess in opening_of(guesses))
    first = {v: [g.config for g in guesses if g.variant is v][: max(opening[v], 2)] for v in variants}

    def watch(progress: Progress) -> None:
        nonlocal count
        count += bool(progress.latest)
        if progress.best_us and progress.best_us <= NEAR * best_us:
            raise Reached

    with suppress(Reached):
        run_sweep(variants, trials, Plan(), {} if cold else first, watch, None if cold else opening)
    return count


def first_choice(prior: Prior, record: Record) -> Guess:
    problem, arch = record.problem, record.architecture
    spaces = {variant: variant.space(problem, arch) for variant in applicable_variants(problem, arch)}
    return prior.guesses(spaces, problem, arch, Ceilings(**recorded("ceilings")[-1].details))[0]


def judged(prior: Prior, sweep: pd.DataFrame) -> dict[str, Any]:
    op, guesses = sweep["layer"].iloc[0].partition(":")[0], []
    for name, trials in sweep.groupby("variant"):
        times = prior.times_of(variant := load_variant(name, op), list(trials["features"]))
        guesses += [Guess(us, variant, config) for us, config in zip(times, trials["config"], strict=True)]
    guesses.sort(key=lambda guess: guess.time_us)
    records, best_us = list(sweep["record"]), sweep["time_us"].min()
    ratios = {(record.variant, record.config): record.time_us / best_us for record in records}
    row = {name: getattr(records[0], name) for name in ("layer", "batch", "precision")}
    row |= {"group": "survey" if "seed" in records[0].details else "swept", "trials": len(records)}
    row |= {"best_us": best_us, "at random": geometric_mean(ratios.values())}
    row["over best"] = ratios[guesses[0].variant.name, guesses[0].config]
    if row["group"] == "swept":
        _, variant, config = first_choice(prior, records[0])
        winner = min(records, key=lambda record: record.time_us)
        row |= {
            "chosen": variant.name,
            "winner": winner.variant,
            "configs": [dict(config), dict(winner.config)],
        }
    if len(records) >= FULL_SWEEP:
        row["measurements"] = measurements(records, guesses)
        row["cold"] = measurements(records, guesses, cold=True)
    return row


def left_out(folds: int, fold: int) -> list[dict[str, Any]]:
    examples = all_examples()
    problems = {record.layer: record for record in examples["record"]}
    shapes = {
        layer: str([r.problem.settings[n] for n in r.problem.operation.sizes])
        for layer, r in problems.items()
    }
    is_out = pd.factorize(examples["layer"].map(shapes), sort=True)[0] % folds == fold
    prior = learn(examples[~is_out])
    swept = examples[is_out & [bool(record.source_hash) for record in examples["record"]]]
    return [judged(prior, sweep) for _, sweep in swept.groupby(SWEEP)]


def pair_of(row: Any) -> list[Source]:
    problem = Problem.parse(row.layer, row.batch, row.precision)
    variants = [load_variant(name, problem.operation.name) for name in (row.chosen, row.winner)]
    return [
        render(variant, problem, variant.in_order(variant.first_values.replace(config)))
        for variant, config in zip(variants, row.configs, strict=True)
    ]


def timed(table: pd.DataFrame) -> pd.DataFrame:
    pairs = list(map(pair_of, table.itertuples()))
    with Judge("cuda") as judge:
        for compiled in [judge.submit(judge.compile, source) for pair in pairs for source in pair]:
            compiled.result()
        timings = [[judge.measure(source).timing for source in pair] for pair in pairs]
        chosen, best = np.array([[t.time_us if t else np.inf for t in pair] for pair in timings]).T
        print(f"Timed on {judge.name}.")
    assert np.isfinite(best).all(), table[np.isinf(best)]
    return table.assign(best_us=best, **{"over best": chosen / best})


def show(table: pd.DataFrame) -> None:
    print(table.drop(columns="configs").nlargest(SHOWN, "over best").round(2).to_string(index=False))
    for name, rows in (*table.groupby("group"), ("fully swept", table.dropna(subset="measurements"))):
        ratios = rows["over best"]
        print(
            f"{name}, {len(rows)} problems: {geometric_mean(ratios):.2f} times the best, "
            f"at most {ratios.max():.2f}, {(ratios > 2).sum()} over 2, {(ratios < 1).sum()} under 1. "
            f"At random: {geometric_mean(rows['at random']):.2f}."
        )
    for name in ("measurements", "cold"):
        counts = table[name].dropna()
        print(f"To come within {NEAR - 1:.0%}, {name}: median {counts.median():g}, at most {counts.max():g}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=6)
    parser.add_argument("--save", type=Path)
    parser.add_argument("--on-card", type=Path)
    options = parser.parse_args()
    if options.on_card:
        show(timed(pd.read_json(options.on_card).dropna(subset="configs")))
        return
    with ProcessPoolExecutor() as pool:
        folds = pool.map(partial(left_out, options.folds), range(options.folds))
        table = pd.DataFrame(row for rows in folds for row in rows)
    if options.save:
        table.to_json(options.save)
    show(table)


if __name__ == "__main__":
    main()
