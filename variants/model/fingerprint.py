"""What identifies a user's reference, so that editing it makes its verdicts stale."""

import ast
import hashlib
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib"))


def fingerprint(value: Any) -> str:
    """Of data and functions, with the user's own data and functions that they use, but not comments."""
    return hashlib.sha256("\0".join(_parts(value, set())).encode()).hexdigest()[:16]


def _parts(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    if isinstance(value, FunctionType):
        if value not in seen and not value.__code__.co_filename.startswith(LIBRARIES):
            seen.add(value)
            yield _definition(value.__code__)
            used = [value.__globals__.get(name) for code in _nested(value.__code__) for name in code.co_names]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            yield from _parts([*filter(lambda used: used is not None, used), cells, value.__defaults__], seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _parts(item, seen)
    elif isinstance(value, int | float | str | np.generic):
        yield repr(value)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _definition(code: CodeType) -> str:
    """Its syntax where it has a file, since bytecode changes with the version of Python."""
    if (path := Path(code.co_filename)).is_file():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef) and (node.name, _first_line(node)) == (
                code.co_name,
                code.co_firstlineno,
            ):
                return "\n".join(map(ast.unparse, [node.args, *node.body[bool(ast.get_docstring(node)) :]]))
    return repr(
        [
            (c.co_code, c.co_names, [k for k in c.co_consts if not isinstance(k, CodeType)])
            for c in _nested(code)
        ]
    )


def _first_line(node: ast.FunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno
