"""Builds the emulator's runtime, once for each machine."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count
from pathlib import Path

from tuner.compile import host
from tuner.compile.cache import scratch_folder

FOLDER = Path(__file__).parent.parent / "devices" / "emulator" / "runtime"
OPTIONS = [
    "-march=native",
    "-fvisibility=hidden",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
]
MARKED_BARRIER = """\
template <int kernellab_site> __device__ __forceinline__ void kernellab_barrier() {
  asm volatile("bar.sync 0;  // %0" ::"n"(kernellab_site) : "memory");
}
"""
VECTORIZED = {
    "counting", "floats", "integers", "matrices", "memory", "numbers", "races", "schedule", "warpgroups",
}  # fmt: skip


@cache
def runtime() -> Path:
    """The shared library behind emulator.h."""
    import fcntl  # which Windows lacks

    # A cache may be shared by machines whose processors differ.
    processor = host.run_compiler([str(host.compiler()), "-march=native", "-dM", "-E", "-"])

    def compile_part(path: Path) -> Path:
        speed = ["-O2", "-ftree-vectorize", "-fvect-cost-model=cheap"] if path.stem in VECTORIZED else ["-O1"]
        text = f"/* {sorted(processor.splitlines())} */\n{_with_includes(path, set())}"
        return host.compile_object(text, [*OPTIONS, *speed])

    with scratch_folder() as folder, (folder.parent / "runtime.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # every worker asks at once
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            parts = list(threads.map(compile_part, sorted(FOLDER.rglob("*.cpp"))))
        return host.compile_library("", [], parts)


def with_distinct_barriers(code: str) -> str:
    """The compiler would merge the barriers of two branches, and hide that they diverge."""
    sites = count()
    return MARKED_BARRIER + re.sub(
        r"\b__syncthreads(?=\(\))", lambda at: f"kernellab_barrier<{next(sites)}>", code
    )


def _with_includes(path: Path, seen: set[Path]) -> str:
    """One text, so that the cache sees every file that goes into it."""
    if path in seen:
        return ""
    seen.add(path)
    text = path.read_text(encoding="utf-8")
    return re.sub(
        r'#include "(.+)"', lambda include: _with_includes((path.parent / include[1]).resolve(), seen), text
    )
