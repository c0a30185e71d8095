"""What the commands that measure nothing print."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.layers import CATALOGUE, find_problem
from reports.console import print_json, print_table, say
from reports.table import Column, Table, three_digits
from variants import Config, Problem, Source, Variant, built_in_variants
from variants.cards import HOPPER
from variants.problem import OPERATIONS

if TYPE_CHECKING:
    from experiments.doctor import Part
    from tuner.search import MeasuredSpace


def show_doctor(parts: Sequence["Part"], as_json: bool) -> None:
    if as_json:
        return print_json(
            {
                part.name: {"found": part.found, "advice": None if part.found else part.advice}
                for part in parts
            }
        )
    rows = [{"name": part.name, "found": part.found or f"Missing. {part.advice}"} for part in parts]
    return print_table(Table("", "This machine", [Column("name", "Part"), Column("found", "Found")], rows))


def show_layers(as_json: bool) -> None:
    rows = [{**asdict(layer), "flops": find_problem(layer.name).flops} for layer in CATALOGUE]
    if as_json:
        return print_json({"layers": rows})
    columns = [
        Column("name", "Layer"),
        Column("shape", "Shape"),
        Column("batches", "Batches"),
        Column("flops", "MFLOP", "number"),
    ]
    rows = [
        {**row, "batches": ", ".join(map(str, row["batches"])), "flops": row["flops"] / 1e6} for row in rows
    ]
    return print_table(
        Table("", "Layers. The first batch is the default, and the one that MFLOP is for.", columns, rows)
    )


def show_variants(problem: Problem | None, as_json: bool) -> None:
    def describe(variant: Variant) -> dict[str, Any]:
        row = {
            "op": variant.op,
            "name": variant.name,
            "parent": variant.parent,
            "idea": variant.idea,
            "params": variant.params,
        }
        if problem is None:
            return row
        reason = variant.why_not(problem, HOPPER)
        return row | {
            "why_not": reason,
            "configurations": None if reason else len(variant.space(problem, HOPPER).candidates),
        }

    ops = [problem.operation.name] if problem else OPERATIONS
    rows = [describe(variant) for op in ops for variant in built_in_variants(op)]
    if as_json:
        return print_json({"variants": rows})
    columns = [
        Column("op", "Op"),
        Column("name", "Variant"),
        Column("parent", "Parent"),
        Column("idea", "Idea"),
    ]
    columns += [Column("configurations", "Configs", "count"), Column("why_not", "Does not apply")]
    return print_table(
        Table("", f"Variants for {problem} on {HOPPER}" if problem else "Variants", columns, rows)
    )


def show_new(path: Path, parent: Variant) -> None:
    layer = next(layer.name for layer in CATALOGUE if not parent.why_not(find_problem(layer.name), HOPPER))
    say(f"Wrote {path}, a copy of {parent.name}. Change it, and then run:")
    say(f"  check --layer {layer} --variant {shlex.quote(str(path))}")


def show_source(source: Source, as_json: bool) -> None:
    launches = [asdict(launch) for launch in (*source.prepare, *source.launches)]
    if as_json:
        return print_json({"source": source.text, "launches": launches, "source_hash": source.digest})
    print(source.text)
    for launch in (*source.prepare, *source.launches):
        args = ", ".join(map(str, launch.args))
        once = "  once, for the weights" * (launch in source.prepare)
        print(
            f"// {launch.kernel}<<<dim3{launch.grid}, dim3{launch.block}, {launch.shared}>>>({args});{once}"
        )
    return None


def show_replay(measured: "MeasuredSpace", tried: Sequence[Config], as_json: bool) -> None:
    times_us = measured.times_us
    optimum_us = min(filter(None, times_us.values()), default=None)
    best = min(
        (config for config in tried if times_us[config]),
        key=lambda config: times_us[config] or 0,
        default=None,
    )
    best_us = None if best is None else times_us[best]
    score = optimum_us / best_us if optimum_us and best_us else 0.0
    if as_json:
        found = {
            "best": None if best is None else dict(best),
            "best_us": best_us,
            "optimum_us": optimum_us,
            "score": score,
        }
        return print_json({"tried": [dict(config) for config in tried], "gpu": measured.gpu, **found})
    failed = sum(times_us[config] is None for config in tried)
    say(f"Tried {len(tried):,} of {len(times_us):,} configurations, of which {failed:,} had failed.")
    if best_us and optimum_us:
        say(f"Best: {best}")
        card = f" on the {measured.gpu}" if measured.gpu else ""
        say(
            f"{three_digits(best_us)} µs as recorded{card}. The optimum is {three_digits(optimum_us)} µs: a score of {score:.3f}."
        )
    return None
