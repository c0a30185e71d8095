"""CUDA source to a cubin through NVRTC, which needs neither a GPU nor a driver."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tuner.compile.cache import building, cached_path
from variants.cards import MAX_THREADS, Architecture
from variants.source import COMPILER_OPTIONS, FILE_NAME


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


@cache
def version() -> tuple[int, int] | None:
    """None where NVRTC is not installed."""
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return None
    return major, minor


def compile_cubin(
    text: str, arch: Architecture, names: Sequence[str] = (), extra: Sequence[str] = ()
) -> Cubin:
    """`names` are the kernels and symbols that will be looked up. The result is cached on disk."""
    target = f"{arch}a" if arch.number == 90 else str(arch)  # sm_90a adds Hopper's own instructions
    options = [f"--gpu-architecture={target}", "--ptxas-options=-v", *COMPILER_OPTIONS, *extra]
    if (version() or (0, 0)) >= (12, 9):
        options.append("--no-cache")  # a hit in the driver's cache comes without the resource report
    report_path = cached_path(".json", text, names, options, version())
    cubin_path = report_path.with_suffix(".cubin")
    if not (report_path.exists() and cubin_path.exists()):
        binary, report = _compile(text, names, options)
        with building(cubin_path) as draft:
            draft.write_bytes(binary)
        with building(report_path) as draft:
            draft.write_text(json.dumps(report))
    report = json.loads(report_path.read_text())
    usage = {name: Usage(*numbers) for name, numbers in report["usage"].items()}
    return Cubin(cubin_path, report["digest"], report["symbols"], usage, report["tensor_cores"])


def _compile(text: str, names: Sequence[str], options: Sequence[str]) -> tuple[bytes, dict[str, Any]]:
    from cuda.bindings import nvrtc

    def fetch(part: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{part}Size")(program)
        getattr(nvrtc, f"nvrtcGet{part}")(program, content := bytes(size))
        return content

    _, program = nvrtc.nvrtcCreateProgram(text.encode(), FILE_NAME.encode(), 0, [], [])
    try:
        for name in names:
            nvrtc.nvrtcAddNameExpression(program, f"&{name}".encode())
        (result,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = fetch("ProgramLog").decode(errors="replace").rstrip("\0")
        if result != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(log)
        binary, ptx = fetch("CUBIN"), fetch("PTX").decode(errors="replace")
        symbols = {
            name: nvrtc.nvrtcGetLoweredName(program, f"&{name}".encode())[1].decode() for name in names
        }
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return binary, {
        "digest": hashlib.sha256(binary).hexdigest(),
        "symbols": symbols,
        "usage": _usage(log, ptx),
        "tensor_cores": bool(re.search(r"\b(?:w|wg)?mma\.", ptx)),
    }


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
