"""Commands that list, write and check kernels."""

from collections.abc import Mapping
from pathlib import Path

from kernellab.api import RESULTS, File, Layer, Variants, command
from kernellab.result import Result


@command
def doctor() -> Result:
    """Say what was found (GPU, driver, NVRTC, C++ compiler, peers), and how to get what is missing."""
    from experiments.doctor import examine
    from kernellab.cli import listings

    return listings.show_doctor(examine())


@command
def layers() -> Result:
    """List the catalogue of layers."""
    from kernellab.cli import listings

    return listings.show_layers()


@command
def variants(
    layer: Layer = "", *, batch: int | None = None, precision: str = "", dtype: str = "", layout: str = "",
    arch: str = "",
) -> Result:  # fmt: skip
    """List the built-in variants; with a layer, say which apply to it."""
    from kernellab.cli import listings, options

    problem = options.problem(layer, batch, precision, dtype, layout) if layer else None
    return listings.show_variants(problem, options.target(arch))


@command
def new(name: File, parent: str = "naive", op: str = "conv") -> Result:
    """Write a working copy of a variant to start your own from or, with the op `own`, an operation too."""
    from kernellab.cli import listings
    from variants import load_variant
    from variants.starters import copy_variant, write_own_operation

    if op.lower() == "own" or Path(name).suffix.lower() == ".py":
        return listings.show_new_operation(*write_own_operation(Path(name)))
    return listings.show_new(copy_variant(original := load_variant(parent, op), Path(name)), original)


@command
def generate(
    layer: Layer = "", variant: Variants = (), *, config: str | Mapping[str, object] = "",
    batch: int | None = None, precision: str = "", dtype: str = "", layout: str = "", arch: str = "",
) -> Result:  # fmt: skip
    """Print the CUDA source of one configuration."""
    from kernellab.cli import listings, options

    problem = options.problem(layer, batch, precision, dtype, layout)
    return listings.show_source(options.source(problem, variant, config, arch))


@command
def check(
    layer: Layer = "", variant: Variants = (), *, config: str | Mapping[str, object] = "",
    batch: int | None = None, precision: str = "", dtype: str = "", layout: str = "", device: str = "",
    arch: str = "", timeout: float | None = None, sanitize: bool = False,
) -> Result:  # fmt: skip
    """Compile and validate, on several configurations and awkward shapes. Exits 1 unless all is right."""
    from experiments.course.checking import check_with_files
    from kernellab.cli import options, terminal

    problem = options.problem(layer, batch, precision, dtype, layout)
    chosen = options.variants(variant, problem)
    with options.judge(device, arch=arch, timeout=timeout) as judge:
        wanted = options.config(config, chosen, problem, judge.arch)
        return terminal.show_check(check_with_files(judge, problem, chosen, wanted, sanitize, bool(batch)))


@command
def export(
    layer: Layer = "", variant: Variants = (), *, out: File = "", batch: int | None = None,
    precision: str = "", dtype: str = "", layout: str = "", arch: str = "", results: File = RESULTS,
    prefix: str = "",
) -> Result:  # fmt: skip
    """Write a layer's winner as one CUDA file, with a C launcher and a self-check."""
    from kernellab.cli import listings, options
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
    return listings.show_export(text, problem, path)
