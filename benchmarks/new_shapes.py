"""How well the prior does on shapes that it has not seen, by replay of the recorded sweeps.

python benchmarks/new_shapes.py [--folds 6] [--on-card]

A shape is left out at all its batches, precisions and epilogues. Only what was measured on it can be chosen.
--on-card needs an H200. It lets the prior choose any configuration, as it does in use, and times its choice.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from statistics import geometric_mean
from typing import Any

import pandas as pd
from learn_prior import all_examples

from experiments.recorded import recorded
from experiments.winners import applicable_variants
from tuner import Judge, Plan, Record
from tuner.prior import Guess, Prior, opening_of
from tuner.prior.learning import SWEEP, learn
from tuner.sweep.schedule import Progress, run_sweep
from tuner.sweep.trials import RecordedTrials
from tuner.timing.ceilings import Ceilings
from variants import Source, load_variant, render

NEAR = 1.05
FULL_SWEEP = 300  # trials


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


def first_choice(prior: Prior, record: Record) -> Source:
    problem, arch, ceilings = (
        record.problem,
        record.architecture,
        Ceilings(**recorded("ceilings")[-1].details),
    )
    spaces = {variant: variant.space(problem, arch) for variant in applicable_variants(problem, arch)}
    _, variant, config = prior.guesses(spaces, problem, arch, ceilings)[0]
    return render(variant, problem, config, arch)


def judged(prior: Prior, sweep: pd.DataFrame) -> dict[str, Any]:
    sweep = sweep.assign(guess=prior.times_of(list(sweep["features"]))).sort_values("guess")
    records, ratios = list(sweep["record"]), sweep["time_us"] / sweep["time_us"].min()
    op = records[0].problem.operation.name
    guesses = [
        Guess(us, load_variant(r.variant, op), r.config)
        for us, r in zip(sweep["guess"], records, strict=True)
    ]
    row = {"problem": f"{records[0].problem}, {records[0].precision}", "measured": len(sweep)}
    row |= {"chosen": records[0].variant, "over best": ratios.iloc[0], "at random": geometric_mean(ratios)}
    row |= {"best_us": sweep["time_us"].min(), "choose": partial(first_choice, prior, records[0])}
    if len(sweep) >= FULL_SWEEP:
        row["measurements"] = measurements(records, guesses)
        row["cold"] = measurements(records, guesses, cold=True)
    return row


def left_out(folds: int) -> Iterator[dict[str, Any]]:
    examples = all_examples()
    problems = {record.layer: record for record in examples["record"]}
    shapes = {
        layer: str([r.problem.settings[n] for n in r.problem.operation.sizes])
        for layer, r in problems.items()
    }
    fold_of = pd.factorize(examples["layer"].map(shapes), sort=True)[0] % folds
    for fold in range(folds):
        prior = learn(examples[fold_of != fold])
        swept = examples[(fold_of == fold) & [bool(record.source_hash) for record in examples["record"]]]
        yield from (judged(prior, sweep) for _, sweep in swept.groupby(SWEEP))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=6)
    parser.add_argument("--on-card", action="store_true")
    options = parser.parse_args()
    table = pd.DataFrame(left_out(options.folds))
    if options.on_card:
        with Judge("cuda") as judge:
            timings = [judge.measure(choose()).timing for choose in table["choose"]]
        table["over best"] = [timing.time_us for timing in timings] / table["best_us"]
    print(table.drop(columns="choose").sort_values("over best").round(2).to_string(index=False))
    for name, rows in (("All", table), ("Fully swept", table.dropna(subset="measurements"))):
        ratios = rows["over best"]
        print(
            f"{name}, {len(rows)} problems: {geometric_mean(ratios):.2f} times the best, "
            f"at most {ratios.max():.2f}, {(ratios > 2).sum()} over 2. "
            f"At random: {geometric_mean(rows['at random']):.2f}."
        )
    for name in ("measurements", "cold"):
        counts = table[name].dropna()
        print(f"To come within {NEAR - 1:.0%}, {name}: median {counts.median():g}, at most {counts.max():g}.")


if __name__ == "__main__":
    main()
