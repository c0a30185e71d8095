"""kernellab's commands. Each parses its options, calls the lab and prints; heavy imports wait until then."""

import sys
import time
from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any

from invoke.collection import Collection
from invoke.context import Context
from invoke.exceptions import Exit, ParseError
from invoke.program import Program
from invoke.tasks import Task

HELP = {
    "layer": "A name from `layers`, or a shape like conv:C=3,H=224,W=160,M=32,K=3 or gemm:K=4096,N=1000.",
    "variant": "A name from `variants`, or the path of your own .cu file. May be given several times.",
    "config": "Parameter values, like BLOCK_X=32,BLOCK_Y=8.",
    "batch": "Images, or rows, in one call.",
    "precision": "fp32, fp64 or, with tensor cores, tf32x3, tf32, fp16 or bf16; by default, that of --dtype.",
    "dtype": "Of the tensors: float32, float16 or bfloat16.",
    "layout": "Of the tensors: nchw, or nhwc for channels last.",
    "device": "cuda, emulator or, for networks, cpu. By default the GPU, where there is one.",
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
    "out": "Where to write.",
    "name": "The new variant's name or path.",
    "parent": "The variant to copy.",
    "op": "The parent's operation: conv by default, gemm, or another from `variants`.",
    "net": "lenet86, lenet5, simple-cnn or mlp.",
    "data": "The data set's folder. By default it is downloaded.",
    "weights": "A file of weights: safetensors, .npz, values.txt or weights-86.bin.",
    "count": "How many images to use.",
    "offset": "The first image to use.",
    "image": "A picture to classify.",
    "stage": "cpu, naive, tuned, graph, fused, whole or persistent. By default the fastest.",
    "save_images": "A folder to write the images to, as BMP files.",
    "compare": "A folder of activation dumps to hold each layer to.",
    "epochs": "Passes over the training images.",
    "lr": "The learning rate.",
    "notes": "A file with your own text for the report.",
    "counters": "Also read Nsight Compute's counters for each rung.",
    "part": "A layer or function of the network, like conv2.",
    "speedup": "How many times as fast the part would be.",
    "tune": "Run the sweeps again too.",
    "json": "Print one JSON object on stdout.",
}
USAGE_ERROR, INTERRUPTED = 2, 130
RESULTS = "results"
ROOT = Path(__file__).parents[2]
BEGAN = time.perf_counter()

namespace = Collection()


def command(function: Callable[..., bool | None]) -> Callable[..., bool | None]:
    """Makes a task that exits with 1 if the function returns False, and with 2 at a user's mistake."""

    @wraps(function)
    def run(*args: Any, **options: Any) -> None:
        from variants import UserError
        from variants.files import protecting_inputs

        try:
            with protecting_inputs():
                if function(*args, **options) is False:
                    sys.exit(1)
        except UserError as error:
            print(error, file=sys.stderr)
            sys.exit(USAGE_ERROR)
        except KeyboardInterrupt:
            print(
                "\nStopped. What was measured is stored, and a sweep goes on from there.",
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
    from kernellab.cli import listings

    listings.show_doctor(examine(), json)


@command
def layers(_: Context, json: bool = False) -> None:
    """List the catalogue of layers."""
    from kernellab.cli import listings

    listings.show_layers(json)


@command
def variants(
    _: Context, layer: str = "", batch: str = "", precision: str = "", json: bool = False, arch: str = "",
    dtype: str = "", layout: str = "",
) -> None:  # fmt: skip
    """List the built-in variants; with --layer, say which apply to it."""
    from kernellab.cli import listings, options

    problem = options.problem(layer, batch, precision, dtype, layout) if layer else None
    listings.show_variants(problem, options.target(arch), json)


@command
def new(_: Context, name: str, parent: str = "naive", op: str = "conv") -> None:
    """Write a working copy of a variant, to start your own from."""
    from kernellab.cli import listings
    from variants.library import copy_variant, load_variant

    listings.show_new(copy_variant(original := load_variant(parent, op), Path(name)), original)


@command
def generate(
    _: Context, layer: str = "", variant: Any = None, config: str = "", batch: str = "", precision: str = "",
    arch: str = "", json: bool = False, dtype: str = "", layout: str = "",
) -> None:  # fmt: skip
    """Print the CUDA source of one configuration."""
    from kernellab.cli import listings, options

    listings.show_source(
        options.source(options.problem(layer, batch, precision, dtype, layout), variant, config, arch), json
    )


@command
def check(
    _: Context, layer: str = "", variant: Any = None, batch: str = "", config: str = "", precision: str = "",
    device: str = "", arch: str = "", timeout: str = "", sanitize: bool = False, json: bool = False,
    dtype: str = "", layout: str = "",
) -> bool:  # fmt: skip
    """Compile and validate, on several configurations and awkward shapes. Exits 1 unless all is right."""
    from experiments.checking import check_layer
    from kernellab.cli import options, terminal

    problem = options.problem(layer, batch, precision, dtype, layout)
    chosen = options.variants(variant, problem)
    with options.judge(device, arch=arch, timeout=timeout) as judge:
        wanted = options.config(config, chosen, problem, judge.arch)
        return terminal.show_check(
            check_layer(judge, problem, chosen, wanted, sanitize, keep_batch=bool(batch)), json
        )


@command
def sweep(
    _: Context, layer: str = "", net: str = "", variant: Any = None, batch: str = "", precision: str = "",
    trials: str = "", seconds: str = "", seed: str = "0", sampler: str = "model", storage: str = "",
    cold: bool = False, device: str = "", gpus: str = "0", timeout: str = "", results: str = RESULTS,
    t4: str = "", json: bool = False, dtype: str = "", layout: str = "",
) -> bool:  # fmt: skip
    """Tune a layer, or each kernel of a network. Without a GPU, use recorded times and the emulator."""
    from experiments.tuning import Result, tune, write_trials
    from kernellab.cli import network_options, options, terminal
    from tuner import Store
    from variants import Problem

    plan, store = options.plan(trials, seconds, seed, sampler, storage, cold), Store(results)
    network_options.refuse_beside_net(net, layer=layer, variant=variant, t4=t4)
    problems = network_options.problems(net, batch, precision, dtype, layout) or [
        options.problem(layer, batch, precision, dtype, layout)
    ]

    def tuned(problem: Problem) -> Result:
        chosen = options.variants(variant, problem)
        with terminal.SweepDisplay(judge, problem) as display:
            result = tune(judge, store, problem, chosen, plan, display.update, display.waiting)
        if t4:
            write_trials(Path(t4), result)
        return result

    with options.judge(device, gpus, timeout=timeout) as judge:
        return terminal.show_results(map(tuned, problems), json)


@command
def bench(
    _: Context, layer: str = "", variant: Any = None, batch: str = "", precision: str = "", device: str = "",
    gpus: str = "0", timeout: str = "", results: str = RESULTS, json: bool = False, dtype: str = "",
    layout: str = "",
) -> bool:  # fmt: skip
    """Time the winners again, beside the vendor's library and the floor; by default, for all swept."""
    from experiments.tuning import bench, swept_problems
    from kernellab.cli import options, terminal
    from tuner import Store

    store = Store(results)
    problems = (
        [options.problem(layer, batch, precision, dtype, layout)]
        if layer or variant or batch
        else swept_problems(store)
    )
    with options.judge(device, gpus, timeout=timeout) as judge:
        return terminal.show_results(
            (bench(judge, store, p, options.variants(variant, p)) for p in problems), json
        )


@command
def replay(
    _: Context, space: str = "", trials: str = "100", seed: str = "0", sampler: str = "model",
    storage: str = "", t4: str = "", json: bool = False,
) -> None:  # fmt: skip
    """Run the search over a space that is already measured."""
    from kernellab.cli import listings, options
    from tuner import search

    plan = options.plan(trials, "", seed, sampler, storage)
    measured = search.read_space(Path(options.required(space, "--space FILE")))
    tried = search.replay(measured, plan.trials or 0, plan.seed, plan.sampler, plan.storage)
    if t4:
        search.write_t4(Path(t4), [search.Outcome(config, measured.times_us[config]) for config in tried])
    listings.show_replay(measured, tried, json)


@command
def infer(
    _: Context, net: str = "", data: str = "", weights: str = "", count: str = "", offset: str = "0",
    batch: str = "", image: str = "", stage: str = "", variant: Any = None, precision: str = "fp32",
    device: str = "", save_images: str = "", compare: str = "", results: str = RESULTS, json: bool = False,
) -> bool:  # fmt: skip
    """Classify a network's test images, or one picture. Exits with 1 if --compare finds a difference."""
    from experiments.networks import inference
    from kernellab.cli import network_options, network_output

    request = network_options.request(data, offset, count, batch, image, save_images, compare)
    with network_options.runner(net, weights, stage, variant, precision, device, results, request) as runner:
        return network_output.show_inference(inference.infer(runner, request), json)


@command
def train(
    _: Context, net: str = "", data: str = "", weights: str = "", epochs: str = "", count: str = "",
    seed: str = "0", lr: str = "", batch: str = "", stage: str = "", device: str = "", out: str = "",
    results: str = RESULTS, json: bool = False,
) -> None:  # fmt: skip
    """Train a network, test it, and save its weights: to --out, or in the results folder."""
    from experiments.networks.train_and_test import train_and_test
    from kernellab.cli import network_options, network_output

    network, course = (
        network_options.network(net),
        network_options.course(data, count, epochs, batch, lr, seed),
    )
    files = Path(out or Path(results) / f"{network.name}.safetensors"), network_options.path(weights)
    with (
        network_options.backend(results, device, stage) as backend,
        network_output.training_progress() as progress,
    ):
        chosen = backend.stage_for(network, stage.lower(), training=True)
        trained = train_and_test(backend, network, chosen, course, *files, BEGAN, progress)
    network_output.show_training(trained, json)


@command
def profile(
    _: Context, layer: str = "", net: str = "", batch: str = "", precision: str = "", memory: str = "",
    counters: bool = False, device: str = "", results: str = RESULTS, json: bool = False, dtype: str = "",
    layout: str = "",
) -> None:  # fmt: skip
    """Record where the time goes: in a layer's trip from host to host, or in each stage of a network."""
    from experiments import transfers
    from experiments.counters import profile_counters
    from experiments.networks.profile import measured_or_recorded_profiles
    from kernellab.cli import network_options, network_output, options, profile_output
    from tuner import Store

    network_options.refuse_beside_net(net, layer=layer, memory=memory, counters=counters)
    if net:
        workloads = network_options.workloads(net, batch, precision, dtype, layout)
        with network_options.backend(results, device) as backend:
            return network_output.show_profiles(
                measured_or_recorded_profiles(backend, workloads), not backend.card, json
            )
    problem, modes = options.problem(layer, batch, precision, dtype, layout), transfers.memory_modes(memory)
    with options.judge(device) as judge:
        trips = transfers.profile_transfers(judge, Store(results), problem, modes)
        counted = profile_counters(judge, Store(results), problem) if counters else []
        return profile_output.show_profile(trips, counted, not judge.card, json)


@command
def estimate(
    _: Context, net: str = "", part: str = "", speedup: str = "", stage: str = "", batch: str = "",
    results: str = RESULTS, json: bool = False,
) -> None:  # fmt: skip
    """Say by Amdahl's law what a network would gain if one part were so many times as fast."""
    from kernellab.cli import estimate_output, options
    from reports import estimates

    factor = options.positive_number(options.required(speedup, "--speedup N"), "--speedup") or 1
    names = options.required(net, "--net NAME"), options.required(part, "--part NAME")
    answer = estimates.what_if(Path(results), *names, factor, stage, options.whole_number(batch, "--batch"))
    estimate_output.show_what_if(answer, json)


@command
def reproduce(_: Context, tune: bool = False, results: str = RESULTS, json: bool = False) -> None:
    """Measure every recorded headline row again on this GPU, and print recorded beside new."""
    from experiments.reproduce import reproduce
    from kernellab.cli import network_options, profile_output

    with network_options.backend(results, "") as backend:
        profile_output.show_comparisons(reproduce(backend, tune), json)


@command
def report(
    _: Context, out: str = "report", layer: str = "", net: str = "", notes: str = "", results: str = RESULTS,
    json: bool = False,
) -> None:  # fmt: skip
    """Write the lab report from your results or, if you have none, the recorded ones."""
    from kernellab.cli import terminal
    from reports import write_report

    terminal.show_report(
        write_report(Path(out), Path(results), layer, net, Path(notes) if notes else None), json
    )


@command
def export(
    _: Context, layer: str = "", variant: Any = None, batch: str = "", precision: str = "", arch: str = "",
    out: str = "", results: str = RESULTS, dtype: str = "", layout: str = "",
) -> None:  # fmt: skip
    """Write a layer's winner as one CUDA file, with a C launcher and a self-check."""
    from kernellab import export_source
    from kernellab.cli import listings, options

    problem = options.problem(layer, batch, precision, dtype, layout)
    chosen = options.one_variant(variant, problem) if variant else None
    listings.save_export(
        export_source(problem, Path(results), chosen, options.architecture(arch)), problem, out
    )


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
    statuses = [call([sys.executable, "-m", *arguments], cwd=ROOT) for arguments in commands]
    return not any(statuses)


class Kernellab(Program):
    def parse_tasks(self) -> None:
        """An unknown command or option is a mistake like any other, where invoke would exit with 1."""
        try:
            super().parse_tasks()
        except ParseError as error:
            raise Exit(f"{error} See `kernellab --help`.", USAGE_ERROR) from None


program = Kernellab(name="kernellab", binary="kernellab", namespace=namespace, version="0.1.0")
