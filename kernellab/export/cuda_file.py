"""A winner as one CUDA file that needs nothing but nvcc."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kernellab.export.choice import choose
from kernellab.export.plain import plain_cuda
from tuner.devices.cuda.card import local_architecture
from variants import Problem, Source, Variant, render
from variants.cards import Architecture
from variants.source import COMPILER_OPTIONS, Launch

MACRO = re.compile(r"^\s*#\s*define\s+(\w+)", re.MULTILINE)


def export_source(
    problem: Problem, results: Path, variant: Variant | None = None, arch: Architecture | None = None
) -> str:
    """The kernel, a C launcher and a self-check. By default for the card or, without one, for Hopper."""
    arch = arch or local_architecture()
    choice = choose(problem, results, arch, variant)
    source = render(choice.variant, problem, choice.config, arch)
    code = plain_cuda(source.text).strip()
    text = (
        _templates()
        .get_template("file.cu.j2")
        .render(
            name=_c_name(problem),
            problem=problem,
            choice=choice,
            source=source,
            code=code,
            macros=dict.fromkeys(MACRO.findall(code)),
            arrays=["w", "bias", *source.workspaces],
            shared=_shared_bytes(source),
            options=_nvcc_options(arch),
        )
    )
    return plain_cuda(text)


def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"array": _c_array, "arguments": _c_arguments, "assignments": _assignments}
    return environment


def _c_name(problem: Problem) -> str:
    """What the launcher's names start with: alexnet_conv3 or, for a bare shape, conv."""
    return re.sub(r"\W", "_", problem.workload.partition(":")[0])


def _c_array(name: str) -> str:
    return name if name in ("x", "y") else f"layer->{name}"


def _c_arguments(launch: Launch) -> str:
    return ", ".join(_c_array(arg) if isinstance(arg, str) else str(arg) for arg in launch.args)


def _assignments(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _shared_bytes(source: Source) -> dict[str, int]:
    """The most dynamic shared memory that each kernel is launched with."""
    launches = sorted((*source.prepare, *source.launches), key=lambda launch: launch.shared)
    return {launch.kernel: launch.shared for launch in launches if launch.shared}


def _nvcc_options(arch: Architecture) -> str:
    number = "90a" if arch.number == 90 else arch.number  # the target that the kernel was tuned for
    return " ".join([*COMPILER_OPTIONS, "-O2", f"-gencode arch=compute_{number},code=sm_{number}"])
