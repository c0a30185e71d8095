"""A variant that is given as text. It is saved as a file, so that records and reports can refer to it."""

import json
import os
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from variants import Operation, UserError
from variants.course import SIGNS
from variants.files import write_output
from variants.header.text import HEADER


def is_cuda_text(variant: object) -> bool:
    return isinstance(variant, str) and ("\n" in variant or "__global__" in variant)


def save(text: str, operation: Operation, results: Path | None, taken: Collection[Path]) -> Path:
    """Named after its kernel, in the results folder if there is one. Its header may leave out `op`."""
    if not (header := HEADER.search(text)):
        if SIGNS.search(text):
            path = (results / "kernels" if results else Path(_scratch().name)) / f"course_{len(taken) + 1}.cu"
            write_output(path, text.encode())
            return path
        raise UserError("The CUDA text has no /* kernellab ... */ header. `kernellab.tune` needs none.")
    kernels = re.findall(r"""(?m)^\s*(?:kernel|host)\s*=\s*["']\s*(\w+)""", header[1]) or ["kernel"]
    folder = (results / "kernels" if results else Path(_scratch().name)) / operation.function.__name__
    names = (f"{kernels[0]}{f'_{number}' * (number > 1)}.cu" for number in range(1, len(taken) + 2))
    path = next(folder / name for name in names if folder / name not in taken)
    op = os.path.relpath(operation.path, folder.resolve()) if operation.path else operation.name
    named = re.compile(r"(?m)^[ \t]*op\s*=.*")
    if not (operation.is_built_in and named.search(header[1])):
        # On the header's first line, which keeps the numbers of the others.
        first = f" op = {json.dumps(op)}" + "\n" * (not re.match(r"\s*\n", header[1]))
        text = text[: header.start(1)] + first + named.sub("", header[1]) + text[header.end(1) :]
    write_output(path, text.encode())
    return path


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="kernellab-")
