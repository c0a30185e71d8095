"""Files with host code, built by nvcc into a program or a shared library."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from tuner.compile import host, includes, nvrtc
from variants import UserError
from variants.cards import Architecture

# The stand-in runtime reads the PTX out of the binary, and faults are reported by line.
OPTIONS = ["--std=c++17", "--extended-lambda", "--expt-relaxed-constexpr", "--generate-line-info"]
OPTIONS += ["-Xfatbin=-compress=false", f"-Xcompiler=-fPIC,-gdwarf-4,-g1,-idirafter,{includes.FOLDER}"]
REMOVED_CALLS = includes.FOLDER / "removed_calls.h"
# A function that lacks its `return` works unoptimized. With these, g++ lets it return when it optimizes too.
MAY_LACK_RETURN = ["-fsanitize=unreachable", "-fsanitize-undefined-trap-on-error"]
OPTIONS += [f"--pre-include={REMOVED_CALLS}", f"-Xcompiler={','.join(MAY_LACK_RETURN)}"]
NO_RUNTIME = ["--cudart=none", "--cudadevrt=none"]
# All else is local, so that two libraries in one process may use the same names.
EXPORTS = "{ global: kernellab_*; local: *; };"


@cache
def program(emulated: bool) -> str:
    """NVIDIA's wheel has nvcc for CUDA 13 alone, so a card that runs on CUDA 12 needs the system's."""
    from cuda.pathfinder import find_nvidia_binary_utility

    on_cuda_12 = not emulated and (nvrtc.version() or (0, 0))[0] == 12
    found: str | None = shutil.which("nvcc") if on_cuda_12 else find_nvidia_binary_utility("nvcc")
    if not found:
        raise UserError(
            "Host code needs nvcc. With CUDA 12, install the CUDA Toolkit; otherwise see `doctor`."
        )
    return found


def headers() -> Path:
    """Returns the headers that go with the emulator's nvcc."""
    return Path(program(emulated=True)).parents[1] / "include"


@cache
def version(emulated: bool) -> str:
    return (
        subprocess.check_output([program(emulated), "--version"], text=True)
        + host.version()
        + REMOVED_CALLS.read_text()
    )


def compile_objects(
    sources: Sequence[Path],
    folder: Path,
    arch: Architecture,
    emulated: bool,
    options: Sequence[str] = (),
    prefix: Sequence[str] = (),
) -> dict[Path, str]:
    """Each object file, with what the compiler printed. `prefix` is a command that runs the compiler."""
    start = [*prefix, *command(emulated), target(arch)]
    objects = [folder / f"{index}.o" for index in range(len(sources))]

    def compile_one(source: Path, output: Path) -> str:
        return host.run_compiler([*start, *OPTIONS, *options, "-c", str(source), "-o", str(output)])

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(objects, pool.map(compile_one, sources, objects), strict=True))


def link(
    objects: Sequence[Path],
    output: Path,
    emulated: bool,
    options: Sequence[str] = (),
    prefix: Sequence[str] = (),
) -> None:
    """For the emulator, CUDA's runtime is left out: `options` name its stand-in."""
    (exports := objects[0].with_name("exports")).write_text(EXPORTS)
    libraries = Path(program(emulated)).parents[1] / "lib"
    runtime = NO_RUNTIME if emulated else [f"-L{libraries}"]
    linker = ["--no-device-link", "-Xlinker=--no-undefined", f"-Xlinker=--version-script={exports}"]
    host.run_compiler(
        [*prefix, *command(emulated), *runtime, *linker, *map(str, objects), *options, "-o", str(output)]
    )


def target(arch: Architecture) -> str:
    number = "90a" if arch.number == 90 else arch.number
    return f"-gencode=arch=compute_{number},code=[sm_{number},compute_{number}]"


def command(emulated: bool) -> list[str]:
    host.version()  # says so, if there is no C++ compiler
    return [program(emulated), f"--compiler-bindir={host.compiler()}", "--allow-unsupported-compiler"]
