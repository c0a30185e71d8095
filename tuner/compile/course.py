"""A course file, or a stranger's `solve`, built by nvcc into one program with our harness."""

import re
from pathlib import Path

from tuner import confine
from tuner.compile import for_emulator, host, includes, nvcc, nvrtc, stand_in
from tuner.compile.cache import building, cached_path, is_intact
from tuner.compile.errors import rejection
from tuner.compile.nvrtc import CompileError, Cubin
from tuner.installation import install_command
from tuner.verdict import Rejected, Status
from variants import Source
from variants.course import INTERFACE
from variants.header.tokens import without_comments
from variants.source import FILE_NAME

HARNESS = Path(__file__).with_name("harness.cpp")
SOLUTION_MAIN = Path(__file__).with_name("solution_main.h")
COMPILER_MEMORY = 4 * 2**30
OPTIONS = ["-O2", "-Xptxas=-v", "-Xcompiler=-fno-optimize-sibling-calls"]  # a tail call would lose its line
LAUNCHES = "cudaLaunchKernel", "__cudaLaunchKernel", "cudaLaunchCooperativeKernel", "cudaLaunchKernelExC"
WATCHED = [f"-Xlinker=--wrap={name}" for name in LAUNCHES]
CUBLAS_HEADER = re.compile(r'#\s*include\s*[<"]cublas\w*\.h[>"]')
CLASSES = {"bf16": r"\.bf16(x2)?\b", "fp16": r"\.f16(x2)?\b", "tf32": r"\.tf32\b"}  # by PTX's types
CUBLAS_CLASSES = {"fp16": r"cublasHgemm|_16F\b", "tf32": r"CUBLAS_\w*(TF32|TENSOR_OP)"}


def calls_cublas(source: Source) -> bool:
    return bool(re.search(r"\bcublas[A-Z]", without_comments(source.text)))


def precision_of(source: Source, ptx: str) -> str:
    """The class of the narrowest numbers in the PTX, or that it asks of cuBLAS."""
    found = [name for name, sign in CLASSES.items() if re.search(sign, ptx)]
    code = without_comments(source.text)
    return [*found, *(name for name, sign in CUBLAS_CLASSES.items() if re.search(sign, code)), "fp32"][0]


def toolkit(emulated: bool) -> Path:
    return Path(nvcc.program(emulated)).resolve().parents[1]


def tool_folders(emulated: bool) -> list[Path]:
    """What a confined build may read, besides the system."""
    compiler = Path(str(host.compiler())).resolve().parents[1]
    return [toolkit(emulated), compiler, includes.FOLDER, stand_in.FOLDER]


def libraries(source: Source, emulated: bool) -> list[Path]:
    """What the program loads."""
    if emulated:
        return [stand_in.library(source.arch), for_emulator.runtime()]
    return [toolkit(emulated) / name for name in ("lib", "lib64")]


def compile_program(source: Source, emulated: bool) -> Cubin:
    """Its `path` is the program. Raises Rejected."""
    # The unused main() of a file that was once tried alone gives way to the harness's.
    code = f'#define main kernellab_unused_main\n#line 1 "{FILE_NAME}"\n{source.text}'
    if not source.course:
        main = (
            f"#undef main\nint main(int, char** words) {{ return kernellab_run(&{source.host}, words); }}\n"
        )
        code = f'#line 1 "prelude"\n{SOLUTION_MAIN.read_text()}{code}{main}'
    options = [*(WATCHED if source.course else ()), *(stand_in.link_options(source.arch) if emulated else [])]
    if not calls_cublas(source):
        code = CUBLAS_HEADER.sub("", code)
    elif emulated:
        raise Rejected(Status.NOT_CHECKED, "It calls cuBLAS, which the emulator does not have. Use a GPU.")
    else:
        options += _cublas(libraries(source, emulated))
    code = for_emulator.with_distinct_barriers(code) if emulated else code
    text = HARNESS.read_text().replace(f"#include <{INTERFACE.name}>", INTERFACE.read_text())
    harness = host.compile_object(text, ["-O1", f"-I{toolkit(emulated) / 'include'}"])
    compiling = [*(stand_in.compile_options() if emulated else []), *OPTIONS]
    tools = compiling, options, nvcc.OPTIONS, nvcc.version(emulated)
    program = cached_path(".program", code, source.arch, source.confined, harness, tools)
    ptx_path, log_path = program.with_suffix(".ptx"), program.with_suffix(".log")
    if not all(map(is_intact, (program, ptx_path, log_path))):
        with building(program) as draft, building(ptx_path) as ptx, building(log_path) as log:
            readable = [*tool_folders(emulated), *libraries(source, emulated), harness]
            prefix = confine.prefix(draft.parent, readable, COMPILER_MEMORY, builds=True) * source.confined
            (file := draft.with_suffix(".cu")).write_text(code, encoding="utf-8")
            try:
                logs = nvcc.compile_objects([file], draft.parent, source.arch, emulated, compiling, prefix)
                nvcc.link([*logs, harness] if source.course else [*logs], draft, emulated, options, prefix)
            except CompileError as error:
                raise _explained(source, str(error), emulated) from None
            modules = re.findall(rb"\.version \d[^\0]*", next(iter(logs)).read_bytes())
            ptx.write_bytes(max(modules, key=len, default=b""))
            log.write_text("".join(logs.values()), encoding="utf-8")
    uses_tensor_cores = nvrtc.uses_tensor_cores(ptx_path.read_bytes())
    return Cubin(program, source.digest, {}, {}, uses_tensor_cores, log_path.read_text(encoding="utf-8"))


def _cublas(folders: list[Path]) -> list[str]:
    for library in (path for folder in folders for path in sorted(folder.glob("libcublas.so.*"))):
        return [f"-Xlinker={library}", f"-Xlinker=-rpath={library.parent}"]
    advice = f"`{install_command('peers')}` brings it, and so does the CUDA Toolkit."
    raise Rejected(Status.NOT_CHECKED, f"It calls cuBLAS, which is not installed beside nvcc. {advice}")


def _explained(source: Source, log: str, emulated: bool) -> Rejected:
    if emulated and (refusal := stand_in.refusal(log)):
        return Rejected(Status.NOT_CHECKED, refusal)
    if undefined := dict.fromkeys(re.findall(r"undefined reference to [`']([^'(]+)", log)):
        advice = "A header's .cu file is built too, if it lies beside that header under the same name."
        return Rejected(Status.COMPILE_ERROR, f"Nothing defines {', '.join(undefined)}. {advice}")
    return rejection(source, log)
