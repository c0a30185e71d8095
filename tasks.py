"""kernellab's commands. Each parses its options, calls the lab and prints; heavy imports wait until then."""

import sys
from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any

from invoke.collection import Collection
from invoke.context import Context
from invoke.program import Program
from invoke.tasks import Task

HELP = {
    "layer": "A name from `layers`, or a shape like conv:C=3,H=224,W=160,M=32,K=3 or gemm:K=4096,N=1000.",
    "variant": "A name from `variants`, or the path of your own .cu file. May be given several times.",
    "config": "Parameter values, like BLOCK_X=32,BLOCK_Y=8.",
    "batch": "Images, or rows, in one call.",
    "precision": "fp32 or fp64.",
    "device": "cuda or emulator. By default the GPU, where there is one.",
    "arch": "The architecture to compile for without a GPU, like sm_75.",
    "gpus": "The GPUs to use, like 0,1.",
    "timeout": "Seconds allowed for one compile or one kernel.",
    "sanitize": "Also run compute-sanitizer.",
    "trials": "Distinct legal configurations to try, for each variant.",
    "seconds": "Start no trial after this long.",
    "seed": "Seeds the random choices.",
    "sampler": "model, tpe, random or exhaustive.",
    "storage": "A postgresql:// URL or a journal file, to share the search with other machines.",
    "cold": "Do not start from the winners of other sweeps.",
    "t4": "Also write the trials to this T4 file.",
    "space": "A Kernel Tuner cache file or a T4 file.",
    "memory": "Any of pageable, pinned and streams; or managed, to add managed memory.",
    "results": "The folder of measurements.",
    "out": "The folder to write to.",
    "name": "The new variant's name or path.",
    "parent": "The variant to copy.",
    "op": "conv or gemm.",
    "json": "Print one JSON object on stdout.",
}
USAGE_ERROR, INTERRUPTED = 2, 130
RESULTS = "results"
ROOT = Path(__file__).parent

namespace = Collection()


def command(function: Callable[..., bool | None]) -> Callable[..., bool | None]:
    """Makes a task that exits with 1 if the function returns False, and with 2 at a user's mistake."""

    @wraps(function)
    def run(*args: Any, **options: Any) -> None:
        from variants import UserError

        try:
            if function(*args, **options) is False:
                sys.exit(1)
        except UserError as error:
            print(error, file=sys.stderr)
            sys.exit(USAGE_ERROR)
        except KeyboardInterrupt:
            print(
                "\nStopped. What was measured is stored, and the same command goes on from there.",
                file=sys.stderr,
            )
            sys.exit(INTERRUPTED)

    names = list(signature(function).parameters)[1:]
    positional = [name for name in names if name == "name"]
    iterable = [name for name in names if name == "variant"]
    help_texts = {name: HELP[name] for name in names}
    namespace.add_task(
        Task(run, positional=positional, iterable=iterable, help=help_texts, auto_shortflags=False)
    )
    return function


@command
def doctor(_: Context, json: bool = False) -> None:
    """Say what was found (GPU, driver, NVRTC, C++ compiler, peers), and how to get what is missing."""
    from experiments.doctor import examine
    from reports import listings

    listings.show_doctor(examine(), json)


@command
def layers(_: Context, json: bool = False) -> None:
    """List the catalogue of layers."""
    from reports import listings

    listings.show_layers(json)


@command
def variants(
    _: Context, layer: str = "", batch: str = "", precision: str = "fp32", json: bool = False
) -> None:
    """List the built-in variants; with --layer, say which apply to it."""
    from reports import listings, options

    listings.show_variants(options.problem(layer, batch, precision) if layer else None, json)


@command
def new(_: Context, name: str, parent: str = "naive", op: str = "conv") -> None:
    """Write a working copy of a variant, to start your own from."""
    from reports import listings
    from variants.library import copy_variant, load_variant

    listings.show_new(copy_variant(original := load_variant(parent, op), Path(name)), original)


@command
def generate(
    _: Context, layer: str = "", variant: Any = None, config: str = "", batch: str = "", precision: str = "fp32",
    arch: str = "", json: bool = False,
) -> None:  # fmt: skip
    """Print the CUDA source of one configuration."""
    from reports import listings, options

    listings.show_source(
        options.source(options.problem(layer, batch, precision), variant, config, arch), json
    )


@command
def check(
    _: Context, layer: str = "", variant: Any = None, batch: str = "", config: str = "", precision: str = "fp32",
    device: str = "", arch: str = "", timeout: str = "", sanitize: bool = False, json: bool = False,
) -> bool:  # fmt: skip
    """Compile and validate, on several configurations and awkward shapes. Exits with 1 unless all is right."""
    from experiments.checking import check_layer
    from reports import options, terminal

    problem = options.problem(layer, batch, precision)
    chosen = options.variants(variant, problem)
    with options.judge(device, arch=arch, timeout=timeout) as judge:
        wanted = options.config(config, chosen, problem, judge.arch)
        return terminal.show_check(
            check_layer(judge, problem, chosen, wanted, sanitize, keep_batch=bool(batch)), json
        )


@command
def sweep(
    _: Context, layer: str = "", variant: Any = None, batch: str = "", precision: str = "fp32", trials: str = "",
    seconds: str = "", seed: str = "0", sampler: str = "model", storage: str = "", cold: bool = False,
    device: str = "", gpus: str = "0", timeout: str = "", results: str = RESULTS, t4: str = "", json: bool = False,
) -> bool:  # fmt: skip
    """Tune a layer. Without a GPU, search the recorded measurements and validate on the emulator."""
    from experiments.tuning import tune, write_trials
    from reports import options, terminal
    from tuner import Store

    problem, plan = (
        options.problem(layer, batch, precision),
        options.plan(trials, seconds, seed, sampler, storage, cold),
    )
    chosen = options.variants(variant, problem)
    with (
        options.judge(device, gpus, timeout=timeout) as judge,
        terminal.SweepDisplay(judge, problem) as display,
    ):
        result = tune(judge, Store(results), problem, chosen, plan, display.update, display.waiting)
    if t4:
        write_trials(Path(t4), result)
    return terminal.show_results([result], json)


@command
def bench(
    _: Context, layer: str = "", variant: Any = None, batch: str = "", precision: str = "fp32", device: str = "",
    gpus: str = "0", timeout: str = "", results: str = RESULTS, json: bool = False,
) -> bool:  # fmt: skip
    """Time the winners again, beside the vendor's library and the floor. By default, of every layer swept."""
    from experiments.tuning import bench, swept_problems
    from reports import options, terminal
    from tuner import Store

    store = Store(results)
    problems = (
        [options.problem(layer, batch, precision)] if layer or variant or batch else swept_problems(store)
    )
    with options.judge(device, gpus, timeout=timeout) as judge:
        return terminal.show_results(
            (bench(judge, store, p, options.variants(variant, p)) for p in problems), json
        )


@command
def replay(
    _: Context, space: str = "", trials: str = "100", seed: str = "0", sampler: str = "model", storage: str = "",
    t4: str = "", json: bool = False,
) -> None:  # fmt: skip
    """Run the search over a space that is already measured."""
    from reports import listings, options
    from tuner import search

    plan = options.plan(trials, "", seed, sampler, storage)
    measured = search.read_space(Path(options.required(space, "--space FILE")))
    tried = search.replay(measured, plan.trials or 0, plan.seed, plan.sampler, plan.storage)
    if t4:
        search.write_t4(Path(t4), [search.Outcome(config, measured.times_us[config]) for config in tried])
    listings.show_replay(measured, tried, json)


@command
def profile(
    _: Context, layer: str = "", batch: str = "", precision: str = "fp32", memory: str = "", device: str = "",
    results: str = RESULTS, json: bool = False,
) -> None:  # fmt: skip
    """Split a layer's host-to-host time into allocation, upload, kernel and download."""
    from experiments import transfers
    from reports import options, terminal
    from tuner import Store

    problem, modes = options.problem(layer, batch, precision), transfers.memory_modes(memory)
    with options.judge(device) as judge:
        terminal.show_transfers(
            transfers.profile_transfers(judge, Store(results), problem, modes), not judge.card, json
        )


@command
def report(_: Context, out: str = "report", results: str = RESULTS, json: bool = False) -> None:
    """Write report.html, figures/ and tables/ from your results or, if you have none, the recorded ones."""
    from reports import terminal, write_report

    terminal.show_report(write_report(Path(out), Path(results)), json)


@command
def test(_: Context) -> bool:
    """Run the tests. Those marked gpu run where there is one."""
    return _run_tools(["pytest", "-q", "-n", "auto", "--maxprocesses", "6", "--dist", "worksteal"])


@command
def lint(_: Context) -> bool:
    """Run ruff on everything, and mypy on the source."""
    return _run_tools(["ruff", "check"], ["ruff", "format", "--check"], ["mypy"])


def _run_tools(*commands: list[str]) -> bool:
    from subprocess import call

    from variants import UserError

    if not (ROOT / "conftest.py").exists():
        raise UserError(
            "The tests are not installed with kernellab. Run this in a checkout, with `uv run invoke`."
        )
    return not any([call([sys.executable, "-m", *arguments], cwd=ROOT) for arguments in commands])  # noqa: C419


program = Program(name="kernellab", binary="kernellab", namespace=namespace, version="0.1.0")
