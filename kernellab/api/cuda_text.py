"""A variant that is given as text or as a function. It is saved as a file, for records and reports."""

import json
import os
import re
from collections.abc import Callable, Collection
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from kernellab.api import File
from variants import Operation, UserError, function
from variants.course import SIGNS
from variants.files import write_output
from variants.header.text import HEADER
from variants.solution import entry_of


def is_cuda_text(variant: object) -> bool:
    return isinstance(variant, str) and ("\n" in variant or "__global__" in variant)


def save(text: str, operation: Operation, results: File | None, taken: Collection[Path]) -> Path:
    """Writes the text to a file named after its kernel, and returns the path. Its header may omit `op`."""
    if not (header := HEADER.search(text)):
        if not (SIGNS.search(text) or entry_of(text)):
            raise UserError("The CUDA text has no /* kernellab ... */ header. `kernellab.tune` needs none.")
        path = _folder(results) / f"{'solution' if entry_of(text) else 'course'}_{len(taken) + 1}.cu"
        write_output(path, text.encode())
        return path
    kernels = re.findall(r"""(?m)^\s*(?:kernel|host)\s*=\s*["']\s*(?:\w+::)*(\w+)""", header[1]) or ["kernel"]
    path = _free_path(kernels[0], ".cu", operation, results, taken)
    op = os.path.relpath(operation.path, path.parent.resolve()) if operation.path else operation.name
    named = re.compile(r"(?m)^[ \t]*op\s*=.*")
    if not (operation.is_built_in and named.search(header[1])):
        # On the header's first line, which keeps the numbers of the others.
        first = f" op = {json.dumps(op)}" + ("" if re.match(r"\s*\n", header[1]) else "\n")
        text = text[: header.start(1)] + first + named.sub("", header[1]) + text[header.end(1) :]
    write_output(path, text.encode())
    return path


def save_listing(
    given: Callable[..., object], operation: Operation, results: File | None, taken: Collection[Path]
) -> Path:
    path = _free_path(function.name_of(given), function.SUFFIX, operation, results, taken)
    write_output(path, function.listing_of(given).encode())
    return path


def _free_path(
    name: str, suffix: str, operation: Operation, results: File | None, taken: Collection[Path]
) -> Path:
    folder = _folder(results) / operation.function.__name__
    paths = (folder / f"{name}{f'_{number}' if number > 1 else ''}{suffix}" for number in count(1))
    return next(path for path in paths if path not in taken)


def _folder(results: File | None) -> Path:
    return Path(_scratch().name) if results is None else Path(results).expanduser() / "kernels"


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="kernellab-")
