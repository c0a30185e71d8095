"""Commands that list, write and check kernels."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from kernellab.api import RESULTS, File, Layer, Params, Settings, Variants, command
from kernellab.result import Result


@command
def doctor() -> Result:
    """Say what was found (GPU, driver, NVRTC, C++ compiler, peers), and how to get what is missing."""
    from experiments.doctor import examine

    data = {p.name: {"found": p.found, "advice": None if p.found else p.advice} for p in examine()}
    return Result(data, [{"part": name, **state} for name, state in data.items()])


@command
def layers() -> Result:
    """List the catalogue of layers."""
    from experiments.layers import CATALOGUE, find_problem

    rows = [{**asdict(layer), "flops": find_problem(layer.name).flops} for layer in CATALOGUE]
    return Result({"layers": rows}, rows)


@command
def variants(
    layer: Layer = "", *, batch: int | None = None, precision: str = "", dtype: str = "", layout: str = "",
    arch: str = "",
) -> Result:  # fmt: skip
    """List the built-in variants; with a layer, say which apply to it."""
    from kernellab.api import options
    from variants import Variant
    from variants.borrowing import Borrowed
    from variants.library import variants_of
    from variants.model.operations import OPERATIONS

    def describe(variant: Variant) -> dict[str, Any]:
        row = {key: getattr(variant, key) for key in ("op", "name", "parent", "idea", "params")}
        if problem:
            row["why_not"] = reason = variant.why_not(problem, target)
            row["configurations"] = None if reason else len(variant.space(problem, target).candidates)
        return row

    problem = options.problem(layer, batch, precision, dtype, layout) if layer else None
    target = options.target(arch)
    if problem:
        listed = list(variants_of(problem.operation))
    else:
        listed = [v for op in OPERATIONS.values() for v in variants_of(op) if not isinstance(v, Borrowed)]
    rows = list(map(describe, listed))
    return Result({"variants": rows}, rows, outcome=[f"for {problem} on {target}"] if problem else [])


@command
def new(name: File, parent: str = "", op: str = "conv") -> Result:
    """Write a working copy of a variant to start your own from or, with the op `own`, an operation too."""
    from experiments.winners import example_for
    from variants import load_variant
    from variants.library import variants_of
    from variants.model.operations import known_operation
    from variants.starters import copy_variant, write_own_operation

    if op.lower() == "own" or Path(name).suffix.lower() == ".py":
        files = list(map(str, write_own_operation(Path(name))))
        return Result({"files": files}, outcome=("", ["--layer", files[0]]))
    first = (variant.name for variant in variants_of(known_operation(op)))
    wanted = load_variant(parent or next(first, "naive"), op)
    path = copy_variant(wanted.origin, Path(name))
    return Result({"files": [str(path)]}, outcome=(wanted.name, example_for(wanted)))


@command
def generate(
    layer: Layer = "", variant: Variants = (), *, config: Settings = "",
    batch: int | None = None, precision: str = "", dtype: str = "", layout: str = "", arch: str = "",
) -> Result:  # fmt: skip
    """Print the CUDA source of one configuration."""
    from kernellab.api import options
    from variants import render

    problem = options.problem(layer, batch, precision, dtype, layout)
    chosen, target = options.one_variant(variant, problem), options.target(arch)
    source = render(chosen, problem, options.config(config, [chosen], problem, target), target)
    launches = list(map(asdict, (*source.prepare, *source.launches)))
    data = {"source": source.text, "launches": launches, "source_hash": source.digest}
    return Result(data, launches, outcome=source)


@command
def check(
    layer: Layer = "", variant: Variants = (), *, config: Settings = "",
    batch: int | None = None, precision: str = "", dtype: str = "", layout: str = "", device: str = "",
    arch: str = "", timeout: float | None = None, sanitize: bool = False, param: Params = (),
) -> Result:  # fmt: skip
    """Compile and validate, on several configurations and awkward shapes. Exits 1 unless all is right."""
    from experiments.course.checking import check_with_files
    from kernellab.api import layer_data, options

    problem = options.problem(layer, batch, precision, dtype, layout)
    chosen = options.with_params(options.variants(variant, problem), param)
    with options.judge(device, arch=arch, timeout=timeout) as judge:
        wanted = options.config(config, chosen, problem, judge.arch)
        return layer_data.of_check(check_with_files(judge, problem, chosen, wanted, sanitize, bool(batch)))


@command
def export(
    layer: Layer = "", variant: Variants = (), *, out: File = "", batch: int | None = None,
    precision: str = "", dtype: str = "", layout: str = "", arch: str = "", results: File = RESULTS,
    prefix: str = "",
) -> Result:  # fmt: skip
    """Write a layer's winner as one CUDA file, with a C launcher and a self-check."""
    from kernellab.api import options
    from kernellab.export.cuda_file import c_name, export_source, is_unedited_export
    from reports.table import slug
    from variants.errors import UserError, option
    from variants.files import write_output

    problem = options.problem(layer, batch, precision, dtype, layout)
    chosen = options.one_variant(variant, problem) if variant else None
    options.refuse_course_files([chosen] if chosen else [], "export")
    path = Path(out or f"{slug(problem.workload)}.cu").expanduser()
    if prefix and not (prefix.isidentifier() and prefix.isascii()):
        raise UserError(f"{option('prefix')} must be a name in C, and {prefix!r} is none.")
    text = export_source(
        problem, Path(results), chosen, options.architecture(arch), prefix or c_name(problem, path)
    )
    if path.is_file() and not is_unedited_export(path):
        raise UserError(f"{path} exists, and is no unedited export. Give {option('out')} another file.")
    write_output(path, text.encode())
    return Result({"file": str(path), "source": text}, outcome=problem)
