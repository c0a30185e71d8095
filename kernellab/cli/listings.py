"""What the commands that measure nothing print."""

import itertools
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.layers import CATALOGUE, find_problem
from kernellab.cli.console import console, print_table, say
from kernellab.result import Result
from reports.table import Column, Table, three_digits
from tuner.installation import program
from variants import Config, Problem, Source, Variant
from variants.cards import HOPPER, Architecture
from variants.library import variants_of
from variants.model.operations import OPERATIONS

if TYPE_CHECKING:
    from experiments.doctor import Part
    from tuner.search import MeasuredSpace

LAYER_COLUMNS = (
    Column("name", "Layer"),
    Column("shape", "Shape"),
    Column("batches", "Batches"),
    Column("mflop", "MFLOP", "number"),
)
VARIANT_COLUMNS = (
    Column("op", "Op"),
    Column("name", "Variant"),
    Column("parent", "Parent"),
    Column("idea", "Idea"),
    Column("configurations", "Configs", "count"),
    Column("why_not", "Does not apply"),
)


def show_doctor(parts: Sequence["Part"]) -> Result:
    for part in parts:  # not a table, which would break a command over several lines
        say(f"{part.name:19}{part.found or f'Missing. {part.advice}'}", "" if part.found else "yellow")
    data = {p.name: {"found": p.found, "advice": None if p.found else p.advice} for p in parts}
    return Result(data, [{"part": name, **state} for name, state in data.items()])


def show_layers() -> Result:
    rows = [{**asdict(layer), "flops": find_problem(layer.name).flops} for layer in CATALOGUE]
    shown = [
        row | {"batches": ", ".join(map(str, row["batches"])), "mflop": row["flops"] / 1e6} for row in rows
    ]
    title = "Layers. The first batch is the default, and the one that MFLOP is for."
    print_table(Table("", title, LAYER_COLUMNS, shown))
    return Result({"layers": rows}, rows)


def show_variants(problem: Problem | None, arch: Architecture) -> Result:
    def describe(variant: Variant) -> dict[str, Any]:
        row = {key: getattr(variant, key) for key in ("op", "name", "parent", "idea", "params")}
        if problem:
            row["why_not"] = reason = variant.why_not(problem, arch)
            row["configurations"] = None if reason else len(variant.space(problem, arch).candidates)
        return row

    operations = [problem.operation] if problem else OPERATIONS.values()
    rows = [describe(variant) for operation in operations for variant in variants_of(operation)]
    title = f"Variants for {problem} on {arch}" if problem else "Variants"
    print_table(Table("", title, VARIANT_COLUMNS, rows))
    return Result({"variants": rows}, rows)


def show_new(path: Path, parent: Variant) -> Result:
    """Suggests the first layer of the catalogue, dtype and layout that the parent applies to."""
    example = Problem.of(parent.operation, parent.operation.example)
    layers = [layer.name for layer in CATALOGUE if layer.shape.startswith(f"{parent.op}:")] or [example.layer]
    layout = parent.layouts[0] if parent.layouts[0] != "nchw" else None
    suited = (
        (layer, {"precision": precision, "dtype": dtype, "layout": layout})
        for dtype, layer in itertools.product(parent.dtypes, layers)
        for precision in [parent.precisions[0] if dtype == "float32" else None]
        if not parent.why_not(find_problem(layer, None, precision, dtype, layout), HOPPER)
    )
    layer, options = next(suited, (example.layer, {}))
    command = [program(), "check", "--layer", layer, "--variant", str(path)]
    for option, value in options.items():
        command += [f"--{option}", value] if value and value not in ("fp32", "float32") else []
    say(f"Wrote {path}, a copy of {parent.name}. Change it, and then try it with")
    say("  " + shlex.join(command))
    return Result({"files": [str(path)]})


def show_new_operation(operation: Path, kernel: Path) -> Result:
    say(f"Wrote {operation}, which says what is right, and {kernel}. Change both, and then try them with")
    say("  " + shlex.join([program(), "check", "--layer", str(operation), "--variant", str(kernel)]))
    return Result({"files": [str(operation), str(kernel)]})


def show_export(text: str, problem: Problem, path: Path) -> Result:
    say(f"Wrote {path}, for {problem}. Its first lines say how to build it.")
    return Result({"file": str(path), "source": text})


def show_source(source: Source) -> Result:
    launches = (*source.prepare, *source.launches)
    console().file.write(source.text + "\n")  # as it is, tabs included
    for launch in launches:
        sizes, args = f"dim3{launch.grid}, dim3{launch.block}, {launch.shared}", map(str, launch.args)
        once = "  once, for the weights" * (launch in source.prepare)
        chevrons = "" if source.host else f"<<<{sizes}>>>"
        say(f"// {launch.kernel}{chevrons}({', '.join(args)});{once}")
    described = list(map(asdict, launches))
    return Result({"source": source.text, "launches": described, "source_hash": source.digest}, described)


def show_replay(measured: "MeasuredSpace", tried: Sequence[Config]) -> Result:
    optimum_us = min(filter(None, measured.times_us.values()), default=None)
    timed = {config: time_us for config in tried if (time_us := measured.times_us[config])}
    best = min(timed, key=timed.__getitem__, default=None)
    best_us = min(timed.values(), default=None)
    score = optimum_us / best_us if optimum_us and best_us else 0.0
    failed = len(tried) - len(timed)
    say(f"Tried {len(tried):,} of {len(measured.times_us):,} configurations, of which {failed:,} had failed.")
    if best_us and optimum_us:
        card = f" on the {measured.gpu}" if measured.gpu else ""
        say(f"Best: {best}, {three_digits(best_us)} µs as recorded{card}.")
        say(f"The optimum is {three_digits(optimum_us)} µs: a score of {score:.3f}.")
    found = {"best": best and dict(best), "best_us": best_us, "optimum_us": optimum_us, "score": score}
    rows = [{**config, "time_us": measured.times_us[config]} for config in tried]
    return Result({"tried": list(map(dict, tried)), "gpu": measured.gpu, **found}, rows)
