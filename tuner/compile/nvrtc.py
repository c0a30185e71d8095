"""CUDA source to a cubin through NVRTC, which needs neither a GPU nor a driver."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tuner.compile import cuda12, includes
from tuner.compile.cache import building, cached_path, is_intact
from variants import UserError
from variants.cards import MAX_THREADS, Architecture
from variants.source import COMPILER_OPTIONS, FILE_NAME

GENERIC_LAMBDA = re.compile(r"\]\s*\([^()]*\bauto\b")
LOST_SPEED = re.compile(r"\(C75\d\d\).*\n")  # ptxas has serialized wgmma, or ignored setmaxnreg


class CompileError(Exception):
    """Its text is the compiler's log."""


@dataclass(frozen=True)
class Usage:
    """What one kernel needs."""

    registers: int
    shared_bytes: int
    spill_bytes: int
    max_threads: int  # by __launch_bounds__


@dataclass(frozen=True)
class Cubin:
    path: Path
    digest: str
    symbols: Mapping[str, str]  # from names in the source to names in the binary
    usage: Mapping[str, Usage]  # by name in the binary
    uses_tensor_cores: bool
    log: str  # the compiler's warnings

    @property
    def ptx(self) -> str:
        """It has `.loc` lines, if it was compiled with line numbers."""
        return self.path.with_suffix(".ptx").read_text(encoding="utf-8", errors="replace")


@cache
def version() -> tuple[int, int] | None:
    """None where NVRTC is not installed."""
    try:
        from cuda.bindings import nvrtc

        cuda12.load_nvrtc()
        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return None
    return major, minor


def architectures() -> list[int]:
    """The numbers of those that this NVRTC compiles for."""
    from cuda.bindings import nvrtc

    cuda12.load_nvrtc()
    return list(nvrtc.nvrtcGetSupportedArchs()[1])


def compile_cubin(
    text: str, arch: Architecture, names: Sequence[str] = (), extra: Sequence[str] = ()
) -> Cubin:
    """`names` are the kernels and symbols that will be looked up. The result is cached on disk."""
    target = f"{arch}a" if arch.number == 90 else str(arch)  # sm_90a adds Hopper's own instructions
    options = [f"--gpu-architecture={target}", "--ptxas-options=-v", *COMPILER_OPTIONS, *extra]
    if not (found := version()):
        raise UserError("NVRTC, CUDA's compiler, is not installed. It needs Linux. See `doctor`.")
    if found >= (12, 9):
        options.append("--no-cache")  # a hit in the driver's cache comes without the resource report
    if GENERIC_LAMBDA.search(text):  # NVRTC takes one for a host function, even within a kernel
        options.append("--device-as-default-execution-space")
    report_path = cached_path(".facts", text, names, options, version(), includes.stand_ins())
    # Not part of the name, so that a cache serves any installation of this version.
    options += [f"--include-path={folder}" for folder in includes.folders()]
    cubin_path, ptx_path = report_path.with_suffix(".cubin"), report_path.with_suffix(".ptx")
    paths = cubin_path, ptx_path, report_path
    if not all(map(is_intact, paths)):
        if arch.number not in (known := architectures()):
            choices = ", ".join(f"sm_{number}" for number in known)
            raise UserError(
                f"The installed NVRTC cannot compile for {arch}, only for {choices}. See `doctor`."
            )
        for path, content in zip(paths, _compile_like_nvcc(text, names, options), strict=True):
            with building(path) as draft:
                draft.write_bytes(content)
    report = json.loads(report_path.read_text())
    usage = {name: Usage(*numbers) for name, numbers in report["usage"].items()}
    return Cubin(cubin_path, **{**report, "usage": usage})


def _compile_like_nvcc(text: str, names: Sequence[str], options: Sequence[str]) -> tuple[bytes, bytes, bytes]:
    """nvcc includes the C library unasked. Here it comes second: a source may define `uint64_t` itself."""
    try:
        return _compile(text, names, options)
    except CompileError as error:
        if not re.search(r"is undefined|has no member|must be a class or namespace", str(error)):
            raise
    return _compile(text, names, [*options, f"--pre-include={includes.C_LIBRARY}"])


def _compile(text: str, names: Sequence[str], options: Sequence[str]) -> tuple[bytes, bytes, bytes]:
    """The cubin, the PTX and a report in JSON."""
    from cuda.bindings import nvrtc

    def fetch(part: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{part}Size")(program)
        getattr(nvrtc, f"nvrtcGet{part}")(program, content := bytes(size))
        return content

    headers = {name.encode(): content.encode() for name, content in includes.stand_ins().items()}
    _, program = nvrtc.nvrtcCreateProgram(
        text.encode(), FILE_NAME.encode(), len(headers), list(headers.values()), list(headers)
    )
    try:
        for name in names:
            nvrtc.nvrtcAddNameExpression(program, f"&{name}".encode())
        (result,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = fetch("ProgramLog").decode(errors="replace").rstrip("\0")
        if result == nvrtc.nvrtcResult.NVRTC_ERROR_BUILTIN_OPERATION_FAILURE:
            raise UserError(f"NVRTC is not installed whole. See `doctor`. {log}")
        if result != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(log)
        binary, ptx = fetch("CUBIN"), fetch("PTX").rstrip(b"\0")
        symbols = {
            name: nvrtc.nvrtcGetLoweredName(program, f"&{name}".encode())[1].decode() for name in names
        }
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    report = {
        "digest": hashlib.sha256(binary).hexdigest(),
        "symbols": symbols,
        "usage": _usage(log, ptx.decode(errors="replace")),
        "uses_tensor_cores": uses_tensor_cores(ptx),
        "log": log.partition("ptxas info")[0] + "".join(LOST_SPEED.findall(log)),
    }
    return binary, ptx, json.dumps(report).encode()


def uses_tensor_cores(ptx: bytes) -> bool:
    return bool(re.search(rb"\b(?:w|wg)?mma\.", ptx))


def _usage(log: str, ptx: str) -> dict[str, list[int]]:
    def number(pattern: str, text: str, default: int = 0) -> int:
        found = re.search(pattern, text)
        return int(found[1]) if found else default

    usage = {}
    for section in log.split("Compiling entry function '")[1:]:
        name = section.partition("'")[0]
        usage[name] = [
            number(r"Used (\d+) registers", section),
            number(r"(\d+) bytes smem", section),
            number(r"(\d+) bytes spill stores", section),
            number(rf"\.entry {re.escape(name)}\([^{{]*\.maxntid (\d+)", ptx, MAX_THREADS),
        ]
    return usage
