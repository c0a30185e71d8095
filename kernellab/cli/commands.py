"""The command line: a task for each function of kernellab/api/, with a flag for each keyword."""

import json as json_text
import subprocess
import sys
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any

from invoke.collection import Collection
from invoke.context import Context
from invoke.tasks import Task

from kernellab.api import COMMANDS
from kernellab.cli import BRIEF
from kernellab.cli.parser import USAGE_ERROR, Kernellab
from kernellab.result import Result

HELP = {
    "layer": "A name from `layers`, a shape like conv:C=3,H=224,W=160,M=32,K=3, or an operation's .py file.",
    "variant": "A name from `variants`, or the path of your own .cu file. May be given several times.",
    "config": "Parameter values, like BLOCK_X=32,BLOCK_Y=8.",
    "param": "Values for a #define or a constant, like TILE_WIDTH=8,16,32. May be given several times.",
    "batch": "Images, or rows, in one call.",
    "precision": "fp32, fp64 or, with tensor cores, tf32x3, tf32, fp16 or bf16; by default, that of --dtype.",
    "dtype": "Of the tensors: float32, float16 or bfloat16.",
    "layout": "Of the tensors: nchw, or nhwc for channels last.",
    "device": "cuda, emulator or, for networks, cpu. By default the GPU, where there is one.",
    "arch": "The architecture to compile for without a GPU, like sm_75.",
    "gpu": "The card to predict for, like T4 or RTX4090. By default yours, if measured, or an H200.",
    "gpus": "The GPUs to use, like 0,1.",
    "timeout": "Seconds allowed for one compile, one kernel or one run of a program.",
    "sanitize": "Also run compute-sanitizer.",
    "trials": "Distinct legal configurations to try, for each variant.",
    "seconds": "Start no trial after this long.",
    "seed": "Seeds the random choices.",
    "sampler": "model, tpe, random or exhaustive.",
    "storage": "A postgresql:// URL or a journal file, to share the search with other machines.",
    "only": "Leave out every variant that --variant does not name.",
    "cold": "Do not start from the winners of other sweeps.",
    "t4": "Also write the trials to this T4 file.",
    "space": "A Kernel Tuner cache file or a T4 file.",
    "memory": "Any of pageable, pinned and streams; or managed, to add managed memory.",
    "results": "The folder of measurements.",
    "out": "Where to write.",
    "prefix": "What the launcher's function names start with.",
    "name": "The new variant's name or path.",
    "parent": "The variant to copy. By default, the simplest.",
    "op": "The parent's operation: conv, gemm, another from `variants`, or own for a new one.",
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
    "baseline": "The variant or file that the report compares yours with. By default, each one's parent.",
    "all": "Add every recorded table and figure, and the code of every rung.",
    "title": "The report's title.",
    "author": "Your name, for the report.",
    "counters": "Also read Nsight Compute's counters for each rung.",
    "part": "A layer or function of the network, like conv2.",
    "speedup": "How many times as fast the part would be.",
    "workload": "The layers or networks to measure, like conv1 or 'alexnet.*'.",
    "tune": "Run the sweeps again too.",
    "file": "The program's folder, or the .cu file with main().",
    "program": "A program's folder, or the .cu file with main(). For `report`, each version in turn.",
    "build": "The shell command that builds the program. By default, make or CMake.",
    "run": "The shell command that runs the program. By default, the executable that the build made.",
    "expect": "A regular expression that a right run prints. By default, the output must not change.",
    "objective": "What to tune for: time or energy.",
    "sample": "Emulate only a few blocks of each launch. The outputs are then not checked.",
    "keep_going": "Go on past a fault, to list the others.",
    "assignment": "A file with the build, and the cases with their points.",
    "gradescope": "Also write each student's results.json.",
    "autograder": "Also write the zip of a Gradescope autograder to this file.",
    "source": "Another file of the program. May be given several times.",
    "include": "A folder of headers. May be given several times.",
    "args": "The program's arguments, in quotes.",
    "folder": "The folder of the submissions.",
    "pattern": "Which files are submissions, like 'custom/new-forward.cu'. By default, every course file.",
    "unconfined": "Run the submissions with all your rights, where they cannot be confined.",
    "json": "Print one JSON object on stdout.",
    "verbose": "Print every row, configuration and reason.",
}
INTERRUPTED = 130
ROOT = Path(__file__).parents[2]

namespace = Collection()


def add_task(function: Callable[..., Result], has_json: bool = True) -> None:
    """Adds the function as a task, which exits with 1 if the result is not ok, and 2 at a user's mistake."""

    def run(_: Context, json: bool = False, verbose: bool = False, **options: Any) -> None:
        from kernellab.cli.printers import print_result
        from kernellab.cli.screen import showing_progress
        from variants import UserError
        from variants.files import protecting_inputs

        try:
            with protecting_inputs(), showing_progress(has_terminal=not json):
                result = function(**options)
        except UserError as error:
            print(error, file=sys.stderr)
            sys.exit(USAGE_ERROR)
        except KeyboardInterrupt:
            print("\nStopped. What was measured is stored, and a sweep goes on from there.", file=sys.stderr)
            sys.exit(INTERRUPTED)
        if json:
            print(json_text.dumps(result.data))
        elif has_json:
            print_result(function.__name__, result, sys.stdout, verbose)
        if not result.ok:
            sys.exit(result.data.get("exit_status", 1))

    defaults = {name: each.default for name, each in signature(function).parameters.items()}
    defaults |= {"json": False} if has_json else {}
    defaults |= {"verbose": False} if function.__name__ in BRIEF else {}
    flags = [Parameter(name, Parameter.KEYWORD_ONLY, default=_as_flag(d)) for name, d in defaults.items()]
    run.__signature__ = Signature([Parameter("_", Parameter.POSITIONAL_ONLY), *flags])  # type: ignore[attr-defined]
    run.__name__, run.__doc__ = function.__name__, function.__doc__
    positional = [name for name, default in defaults.items() if default is Parameter.empty]
    iterable = [name for name, default in defaults.items() if default == ()]
    help_texts = {name: _help_for(name, default) for name, default in defaults.items()}
    namespace.add_task(
        Task(run, positional=positional, iterable=iterable, help=help_texts, auto_shortflags=False)
    )


def _help_for(name: str, default: object) -> str:
    is_worth_saying = type(default) in (str, int, float) and default != ""
    return f"{HELP[name]} By default {default}." if is_worth_saying else HELP[name]


def _as_flag(default: object) -> object:
    """Numbers stay text, so that a mistake in one gets the command's own message."""
    if isinstance(default, bool) or default is Parameter.empty:
        return default
    return None if default == () else "" if default is None else str(default)


def test() -> Result:
    """Run the tests. Those marked gpu run where there is one."""
    return _run_tools(["pytest", "-q", "-n", "auto", "--maxprocesses", "6", "--dist", "worksteal"])


def lint() -> Result:
    """Run ruff on everything, and mypy and import-linter on the source."""
    return _run_tools(["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])


def _run_tools(*commands: list[str]) -> Result:
    from variants import UserError

    if not (ROOT / "conftest.py").exists():
        raise UserError(
            "The tests are not installed with kernellab. Run this in a checkout, with `uv run invoke`."
        )
    tools = Path(sys.executable).parent
    statuses = [subprocess.call([tools / name, *words], cwd=ROOT) for name, *words in commands]
    return Result({}, ok=not any(statuses))


for each in COMMANDS.values():
    add_task(each)
for each in (test, lint):
    add_task(each, has_json=False)
program = Kernellab(name="kernellab", namespace=namespace, version="0.2.0")
