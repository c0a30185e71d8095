"""Records the dense layers on tensor cores: `python benchmarks/record_tensor_cores.py FOLDER`.

In place of a search, each rung tries a short list of tiles, and enters its best in a final beside the peer.
Copy FOLDER's files into experiments/recorded. Run again, it skips the layers that FOLDER has.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from experiments import find_problem
from experiments.peers import peers_for
from kernellab.cli.terminal import summary
from tuner import Judge, Store
from tuner.results.freshness import Freshness
from tuner.results.standings import ranked, standings_of
from tuner.sweep.finals import Finalists, run_final
from tuner.sweep.recorder import Recorder
from tuner.sweep.trials import LiveTrials
from variants import Config, Problem, render
from variants.cards import Architecture
from variants.library import variants_of

DEEP = [f"alexnet.conv{number}" for number in range(2, 6)]
PROBLEMS = [
    find_problem("alexnet.fc7", 128, dtype="float16"),
    *(find_problem(name, 128, dtype="float16", layout="nhwc") for name in [*DEEP, "alexnet.conv1"]),
    *(find_problem(name, dtype="float16", layout="nhwc") for name in ["deeplab.dilated", "inception.1x7"]),
    *(find_problem(name, 128, "tf32", layout="nhwc") for name in DEEP),
    find_problem("alexnet.conv3", 1, dtype="float16", layout="nhwc"),
    find_problem("alexnet.conv3", 128, dtype="bfloat16", layout="nhwc"),
]
LARGE_FLOPS = 10**10

# Values in the order of each header's parameters.
LARGE_TILES = [(128, 256, 1, 1), (256, 192, 2, 1), (256, 128, 2, 1), (128, 128, 1, 2)]
SMALL_TILES = [(128, 128, 1, 1), (64, 192, 1, 1), (64, 64, 1, 1), (64, 32, 1, 1)]
LARGE = {
    "ldmatrix": [(128, 128, 4, 8, 64, 3), (128, 128, 4, 8, 128, 3), (128, 128, 4, 4, 64, 4)],
    "wgmma": [(128, 128, 1, 2), (128, 192, 1, 2), (64, 128, 1, 3)],
    "wgmma_pipelined": LARGE_TILES,
    "wgmma_producer": LARGE_TILES,
    "stem": [(2, 2, 8), (4, 2, 8)],
    "wgmma_stem": [(4, 128), (3, 128)],
}
SMALL = {
    "ldmatrix": [(128, 64, 2, 4, 128, 3), (64, 64, 2, 2, 128, 4), (32, 32, 2, 2, 128, 4)],
    "wgmma": SMALL_TILES,
    "wgmma_pipelined": SMALL_TILES,
    "wgmma_producer": SMALL_TILES,
    "wgmma_split": [(64, 128, 1, 1, 2), (128, 128, 1, 1, 3), (64, 64, 1, 1, 4), (64, 32, 1, 1, 3)],
}


def shortlist(problem: Problem, arch: Architecture) -> Finalists:
    tiles, found = LARGE if problem.flops > LARGE_FLOPS else SMALL, {}
    for variant in variants_of(problem.operation):
        configs = (Config(dict(zip(variant.params, t, strict=True))) for t in tiles.get(variant.name, []))
        found[variant] = [config for config in configs if not variant.why_not(problem, arch, config)]
    return found


def record(recorder: Recorder, problem: Problem, candidates: Finalists) -> None:
    trials = LiveTrials(recorder, problem)
    started = {v: [trials.start(v, config, lambda: None) for config in candidates[v]] for v in candidates}
    best = {v: ranked([future.result() for future in started[v]])[:1] for v in candidates}
    finalists = {v: [v.in_order(trial.config) for trial in best[v]] for v in candidates}
    run_final(recorder, problem, finalists, peers_for(problem), again=True, baseline=False)
    standings = standings_of(recorder.store.read(), problem, recorder.judge.name, Freshness())
    print(f"{problem}, {problem.precision.name}: {summary(standings)}", flush=True)


def main(folder: str) -> None:
    store = Store(folder)
    done = {final.problem for final in store.read(["final"])}
    with Judge("cuda") as judge, ThreadPoolExecutor(judge.depth) as threads:
        waiting = {problem: shortlist(problem, judge.arch) for problem in PROBLEMS if problem not in done}
        for problem, candidates in waiting.items():  # compiled into the cache while the first layers run
            for variant, config in ((v, config) for v in candidates for config in candidates[v]):
                threads.submit(judge.compile, render(variant, problem, config, judge.arch))
        recorder = Recorder(judge, store)
        print(recorder.ceilings)
        for problem, candidates in waiting.items():
            record(recorder, problem, candidates)


if __name__ == "__main__":
    main(sys.argv[1])
