"""Builds CUDA source as C++ for the emulator.

The compiler's thread, bounds and alignment sanitizers make the kernel report each memory access.
Their runtimes are not linked: the emulator's own runtime takes the reports.
"""

import re
from functools import cache
from pathlib import Path

from tuner.compile import host
from variants import Source

FOLDER = Path(__file__).parent.parent / "devices" / "emulator"
COMMON = ["-fvisibility=hidden", "-fno-exceptions", "-U_FORTIFY_SOURCE"]
KERNEL_OPTIONS = [*COMMON, "-O1", "-g1", "-fno-strict-aliasing", "-fsanitize=thread,bounds,alignment"]
DYNAMIC_SHARED = re.compile(
    r"\bextern\s+((?:__align__\(\w+\)\s*|volatile\s+)*)__shared__\s+([^;\[]*?)(\w+)\s*\[\s*\]([^;]*);"
)


def compile_library(source: Source, text: str) -> Path:
    # An array of unknown size has no C++ spelling, so it becomes a pointer to the emulator's buffer.
    text = DYNAMIC_SHARED.sub(r"\1 \2 (*const \3)\4 = emulator::DynamicShared();", text)
    entries = [f"EMULATOR_KERNEL({index}, {name})" for index, name in enumerate(source.kernels)]
    entries += [f"EMULATOR_CONSTANT({name})" for name in source.constants]
    architecture = f"#define __CUDA_ARCH__ {source.arch.number}0\n"
    whole = _joined("interface.h", "builtins.h", "mathematics.h") + architecture + text + "\n".join(entries)
    return host.compile_library(whole, KERNEL_OPTIONS, [_runtime()])


@cache
def _runtime() -> Path:
    text = _joined("interface.h", "threads.h", "memory.h", "runtime.cpp")
    return host.compile_object(text, [*COMMON, "-O2"])


@cache
def _joined(*names: str) -> str:
    """One text, so that the cache sees every file that goes into a binary."""
    return "".join(f'#line 1 "{name}"\n{(FOLDER / name).read_text(encoding="utf-8")}' for name in names)
