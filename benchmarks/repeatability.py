"""How far sweeps and times agree: `python benchmarks/repeatability.py`.

Five default sweeps of conv1, each with its own seed, an empty results folder and no earlier winners to
start from. Their winners are then timed side by side, and the first once more in each of five new workers.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from experiments import find_problem, tune
from tuner import Judge, Plan, Record, Store
from variants import load_variant, render

PROBLEM = find_problem("conv1")
REPEATS = 5


def winner_of_sweep(seed: int) -> Record:
    with tempfile.TemporaryDirectory() as folder, Judge("cuda") as judge:
        winner = tune(judge, Store(folder), PROBLEM, plan=Plan(seed=seed, cold=True)).standings.winner
    assert winner
    return winner.record


def report(title: str, times_us: list[float]) -> None:
    listed = ", ".join(f"{time_us:.2f}" for time_us in times_us)
    print(
        f"{title}: {listed} µs; the slowest is {max(times_us) / min(times_us) - 1:.1%} over the fastest",
        flush=True,
    )


def main() -> None:
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        winners = list(pool.map(winner_of_sweep, range(1, REPEATS + 1)))
    for winner in winners:
        print(winner.gpu, winner.variant, winner.config)
    sources = [render(load_variant(winner.variant), PROBLEM, winner.config) for winner in winners]
    contests = []
    for _ in range(REPEATS):
        with Judge("cuda") as judge:
            contests.append([verdict.timing.time_us for verdict in judge.contest(sources)])
    report("The winners, side by side", contests[0])
    report("One kernel, in new workers", [times_us[0] for times_us in contests])


if __name__ == "__main__":
    main()
