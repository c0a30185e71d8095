"""How close each sampler comes to the optimum of spaces that were measured exhaustively.

python benchmarks/search_quality.py SPACE.json.gz ... [--seeds 30] [--pending 16]
"""

import argparse
import time
from pathlib import Path

import numpy as np

from tuner.search import SAMPLERS, MeasuredSpace, read_space, replay

BUDGETS = (50, 100, 200)


def scores(measured: MeasuredSpace, sampler: str, seed: int, args: argparse.Namespace) -> list[float]:
    """The optimum's time over the best time found, at each budget; then the compilations."""
    optimum, compiled, budgets = min(filter(None, measured.times_us.values())), set[object](), args.budgets
    tried = replay(measured, max(budgets), seed, sampler, None, args.pending, compiled.add, args.early)
    times = [measured.times_us[config] or np.inf for config in tried]
    return [*(optimum / min(times[:budget]) for budget in budgets), len(compiled)]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spaces", type=Path, nargs="+")
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=["model", "tpe", "random"])
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--pending", type=int, default=1, help="configurations that are compiled at once")
    parser.add_argument("--early", action="store_true", help="choose each before it is compiled")
    parser.add_argument("--budgets", type=int, nargs="+", default=BUDGETS)
    args = parser.parse_args()
    spaces = {path.name.partition(".")[0]: read_space(path) for path in args.spaces}

    print_row("Sampler", "Space", *args.budgets, "Compiled", "ms a trial")
    print_row(*["---"] * (len(args.budgets) + 4))
    for sampler in args.samplers:
        by_space = []
        for name, measured in spaces.items():
            start = time.process_time()
            by_space.append([scores(measured, sampler, seed, args) for seed in range(args.seeds)])
            trials = args.seeds * min(max(args.budgets), len(measured.times_us))
            cost_ms = (time.process_time() - start) * 1000 / trials
            print_row(sampler, name, *(f"{x:.3f}" for x in np.mean(by_space[-1], axis=0)), f"{cost_ms:.1f}")
        by_seed = np.mean(by_space, axis=0)
        means, errors = by_seed.mean(axis=0), by_seed.std(axis=0) / np.sqrt(max(args.seeds - 1, 1))
        print_row(sampler, "mean", *(f"{m:.3f} ± {e:.3f}" for m, e in zip(means, errors, strict=True)), "")


if __name__ == "__main__":
    main()
