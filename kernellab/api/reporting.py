"""Commands that only read results."""

import os
import shlex
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kernellab.api import RESULTS, File, Layer, Variants, command, programs, results_option
from kernellab.result import Result

if TYPE_CHECKING:
    from variants import Variant


@command
def estimate(
    net: str = "", *, part: str = "", speedup: float | None = None, stage: str = "", batch: int | None = None,
    results: File = RESULTS, program: File = "", build: str = "", run: str = "",
) -> Result:  # fmt: skip
    """Say by Amdahl's law what a program or a network would gain if one part were faster."""
    from kernellab.api import options
    from reports.estimates.questions import what_if
    from reports.programs import gains_table
    from variants.errors import UserError, option, suggestion

    options.refuse_beside("program", program, net=net, stage=stage, batch=batch)
    if program:
        record = programs.latest_profile(programs.program_of(program, build, run), results)
        table = gains_table(record, speedup=options.positive_number(speedup, "speedup"))
        if not (rows := [row for row in table.data if part in ("", row["name"])]):
            raise UserError(f"It has no part {part}. {suggestion(part, [row['name'] for row in table.rows])}")
        data = {"program": record.workload, "predicted": record.details["predicted"], "parts": rows}
        return Result(data, rows, outcome=replace(table, rows=rows))
    factor = options.positive_number(options.required(speedup, option("speedup")), "speedup") or 1
    names = options.required(net, option("net")), options.required(part, option("part"))
    answer = what_if(Path(results), *names, factor, stage, options.whole_number(batch, "batch"))
    return Result(asdict(answer), outcome=answer)


@command
def report(
    out: File = "report", *, layer: Layer = "", net: str = "", variant: Variants = (), baseline: File = "",
    title: str = "", author: str = "", notes: File = "", results: File = RESULTS, all: bool = False,
    program: programs.Files = (), build: str = "", run: str = "",
) -> Result:  # fmt: skip
    """Write the lab report: on the kernels or programs that you name, or on what you have measured."""
    from experiments import predicting
    from kernellab.api import cuda_text, network_options, options
    from reports import programs as program_report
    from reports.report import publish, write_report
    from tuner import Store, installation
    from tuner.results.freshness import Freshness
    from variants.borrowing import Borrowed
    from variants.function import FunctionVariant
    from variants.headerless import Headerless

    def load(given: Variants) -> "list[Variant]":
        if layer:
            return options.variants(given, options.problem(layer, None, ""), results)
        if any(map(cuda_text.is_cuda_text, options.listed(given))):  # text need not name its `op`
            texts = [r for r in store.read(["trial", "prediction"]) if r.relative_path.startswith("kernels/")]
            if texts:
                return options.variants(given, texts[-1].problem, results)
        return network_options.variants([as_judged(each) or each for each in options.listed(given)], results)

    def as_judged(given: object) -> "Variant | None":
        """Loads a file that may serve another operation as a variant of the one it was last judged on."""
        path = os.path.realpath(given) if isinstance(given, str | Path) else ""
        records = [
            record for record in store.read(["trial", "final", "prediction"]) if record.path == path != ""
        ]
        found = Freshness().variant_of(records[-1]) if records else None
        is_from_python = found and found.operation.has_no_file
        return found if is_from_python or type(found) in (Headerless, FunctionVariant, Borrowed) else None

    options.refuse_beside("program", program, layer=layer, net=net, variant=variant, baseline=baseline)
    store, folder, own_text = Store(results), Path(out).expanduser(), options.path(notes)
    if named := [programs.program_of(path, build, run) for path in programs.paths(program)]:
        versions = programs.versions(named, results)
        written = publish(folder, partial(program_report.compose, versions), own_text, title, author)
        written = replace(written, warnings=[*(v.failure for v in versions if v.failure), *written.warnings])
    else:
        name = str(getattr(layer, "name", layer) if callable(layer) else layer)
        kernels, baselines = load(variant), load(baseline or ())[:1]
        if not net:
            predicting.complete(store, [*kernels, *baselines], name)
        first = next(iter(baselines), None)
        written = write_report(folder, store.folder, name, net, own_text, kernels, first, title, author, all)
    commands = list(written.commands)
    profiled = dict.fromkeys(record.path for record in store.read(["program"]) if Path(record.path).exists())
    if profiled and not named:
        flags = [f"--program={os.path.relpath(path)}" for path in profiled]
        commands.append(shlex.join([installation.program(), "report", *flags]))
    commands = [f"{each} {shlex.join(results_option(results))}".rstrip() for each in commands]
    advice = {"warnings": list(written.warnings), "commands": commands}
    return Result({"recorded": written.is_recorded, "files": list(map(str, written.files)), **advice})
