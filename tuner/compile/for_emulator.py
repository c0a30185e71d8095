"""Builds CUDA source as C++ for the emulator.

The compiler's sanitizers make the kernel report each memory access and each undefined operation.
Their runtimes are not linked: the emulator's own runtime takes the reports.
"""

import re
from functools import cache
from pathlib import Path

from tuner.compile import host
from tuner.compile.includes import NOT_CODE
from variants import Source

FOLDER = Path(__file__).parent.parent / "devices" / "emulator"
COMMON = ["-fvisibility=hidden", "-fno-exceptions", "-U_FORTIFY_SOURCE"]
SANITIZERS = "-fsanitize=thread,bounds,alignment,integer-divide-by-zero,return"
LINE_NUMBERS = ["-gdwarf-4", "-g1"]  # addr2line mistakes the file's name in DWARF 5
AS_LENIENT_AS_NVRTC = ["-fno-strict-aliasing", "-fpermissive", "-Wno-narrowing"]
KERNEL_OPTIONS = [*COMMON, SANITIZERS, "-O1", *LINE_NUMBERS, *AS_LENIENT_AS_NVRTC]
POISON_LOCALS = "-ftrivial-auto-var-init=pattern"  # new in g++ 12
KEYWORDS = re.compile(r"\b(?:extern|__shared__)\b")
DYNAMIC_SHARED = re.compile(
    rf"{NOT_CODE.pattern}|(?P<type>{KEYWORDS.pattern}[^;{{\[]*?)(?P<name>\w+)\s*\[\s*\](?P<rows>[^;]*);",
    re.DOTALL,
)


def compile_library(source: Source, text: str) -> Path:
    parts = [
        _joined("interface.h", "builtins.h", "mathematics.h", "tensor_cores.h"),
        f"#define __CUDA_ARCH__ {source.arch.number}0",
        DYNAMIC_SHARED.sub(_as_reference, text),
        *(f"EMULATOR_KERNEL({index}, {name})" for index, name in enumerate(source.kernels)),
        *(f"EMULATOR_CONSTANT({name})" for name in source.constants),
    ]
    options = [*KERNEL_OPTIONS, POISON_LOCALS] if host.accepts(POISON_LOCALS) else KERNEL_OPTIONS
    return host.compile_library("\n".join(parts), options, [runtime()])


def runtime() -> Path:
    text = _joined("interface.h", "threads.h", "memory.h", "runtime.cpp")
    return host.compile_object(text, [*COMMON, "-O2"])


def dynamic_shared_name(source: Source) -> str:
    """What the source calls its `extern __shared__` memory."""
    arrays = filter(_is_dynamic_shared, DYNAMIC_SHARED.finditer(source.text))
    return " or ".join(dict.fromkeys(array["name"] for array in arrays)) or "dynamic shared memory"


def _is_dynamic_shared(array: re.Match[str]) -> bool:
    return len(KEYWORDS.findall(array["type"] or "")) == 2


def _as_reference(array: re.Match[str]) -> str:
    """An `extern __shared__` array has no C++ spelling, so it becomes a name for the emulator's buffer."""
    if not _is_dynamic_shared(array):
        return array[0]
    element, name, rows = KEYWORDS.sub("", array["type"]), array["name"], array["rows"]
    return f"static {element} (&{name})[]{rows} = (decltype({name}))emulator_shared[EMULATOR_GAP];"


@cache
def _joined(*names: str) -> str:
    """One text, so that the cache sees every file that goes into a binary."""
    return "".join(f'#line 1 "{name}"\n{(FOLDER / name).read_text(encoding="utf-8")}' for name in names)
