"""What the commands that measure nothing print."""

import shlex
from collections.abc import Iterator

from kernellab.cli.screen import Shown, Verbatim, caution
from kernellab.result import Result
from reports.table import Column, Table, three_digits
from tuner.installation import program
from variants import Config, Source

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


def doctor(result: Result, _: bool) -> Iterator[Shown]:
    for row in result.rows:  # not a table, which would break a command over several lines
        name = f"{row['part']:19}"
        yield name + row["found"] if row["found"] else caution(f"{name}Missing. {row['advice']}")


def layers(result: Result, _: bool) -> Iterator[Shown]:
    rows = [
        r | {"batches": ", ".join(map(str, r["batches"])), "mflop": r["flops"] / 1e6} for r in result.rows
    ]
    title = "Layers. The first batch is the default, and the one that MFLOP is for."
    yield Table("", title, LAYER_COLUMNS, rows)
    yield "\nAdd .dgrad or .wgrad to a convolution's name for the gradient at its input or its weights."


def variants(result: Result, _: bool) -> Iterator[Shown]:
    yield Table("", " ".join(["Variants", *result.outcome]), VARIANT_COLUMNS, result.rows)


def new(result: Result, _: bool) -> Iterator[Shown]:
    *operation, kernel = result["files"]
    parent, options = result.outcome
    if operation:
        yield f"Wrote {operation[0]}, which says what is right, and {kernel}. Change both, and try them with"
    else:
        yield f"Wrote {kernel}, a copy of {parent}. Change it, and then try it with"
    yield "  " + shlex.join([program(), "check", *options[:2], "--variant", kernel, *options[2:]])


def export(result: Result, _: bool) -> Iterator[Shown]:
    yield f"Wrote {result['file']}, for {result.outcome}. Its first lines say how to build it."


def source(result: Result, _: bool) -> Iterator[Shown]:
    rendered: Source = result.outcome
    yield Verbatim(rendered.text + "\n")
    for launch in (*rendered.prepare, *rendered.launches):
        chevrons = "" if rendered.host else f"<<<dim3{launch.grid}, dim3{launch.block}, {launch.shared}>>>"
        call = f"// {launch.kernel}{chevrons}({', '.join(map(str, launch.args))});"
        yield f"{call}  once, for the weights" if launch in rendered.prepare else call


def replay(result: Result, _: bool) -> Iterator[Shown]:
    failed = sum(not row["time_us"] for row in result.rows)
    yield f"Tried {len(result.rows):,} of {result.outcome:,} configurations, of which {failed:,} had failed."
    if result["best_us"]:
        card = f" on the {result['gpu']}" if result["gpu"] else ""
        yield f"Best: {Config(result['best'])}, {three_digits(result['best_us'])} µs as recorded{card}."
        yield f"The optimum is {three_digits(result['optimum_us'])} µs: a score of {result['score']:.3f}."
