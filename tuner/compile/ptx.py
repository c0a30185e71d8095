"""Reads single kernels out of a module of PTX."""

import re
from functools import lru_cache

START = re.compile(r"^(?:\.\w+[ \t]+)*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)", re.MULTILINE)
CLUSTER = re.compile(r"\.reqnctapercluster\s+([\d, ]+)")


@lru_cache(maxsize=4)
def code_of(ptx: str, kernels: tuple[str, ...]) -> str:
    """Returns the kernels with the functions that they call; or everything, if a kernel is unknown."""
    functions = _functions(ptx)
    if not kernels or not functions.keys() >= set(kernels):
        return ptx
    reached = list(kernels)
    for name in reached:
        reached += [other for other in functions if other not in reached and _names(functions[name], other)]
    return "".join(functions[name] for name in reached)


def cluster_of(ptx: str, kernel: str) -> tuple[int, ...]:
    """Returns the kernel's `__cluster_dims__`, or nothing."""
    found = CLUSTER.search(_functions(ptx).get(kernel, ""))
    return tuple(map(int, found[1].split(","))) if found else ()


@lru_cache(maxsize=4)
def _functions(ptx: str) -> dict[str, str]:
    """A definition comes after any declaration, and so replaces it."""
    _, *parts = START.split(ptx)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _names(code: str, symbol: str) -> bool:
    return symbol in code and bool(re.search(rf"(?<![\w$]){re.escape(symbol)}(?![\w$])", code))
