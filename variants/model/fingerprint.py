"""What identifies a user's reference, so that editing it makes its verdicts stale."""

import ast
import dis
import hashlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    *(str(Path(__file__).parents[2] / package) + os.sep for package in ("variants", "kernellab")),
)
PLAIN = int | float | complex | str | bytes | np.generic | np.dtype | range | slice | PurePath
HELD = "func", "args", "keywords", "__func__", "__self__", "fget", "code"  # by a partial, method or property
WRAPPED = "__wrapped__", "pyfunc", "function", "fn", "py_func"  # where a decorator keeps its function
READING = re.compile(r"open$|load|read_|fromfile|genfromtxt|memmap|imread")
CODE = ".py", ".ipynb", ".cu", ".cuh", ".h", ".md"
LARGEST_DATA_FILE = 2**26  # of a larger one, only the size and the date count


def fingerprint(value: Any) -> str:
    """Hashes data and functions, with all of the user's own that they can reach, but not comments."""
    return hashlib.sha256("\0".join(_parts(value, {})).encode()).hexdigest()[:16]


def is_users_own(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":  # a file that was only run, or a notebook
        return True
    file = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), "")
    return bool(file) and not str(file).startswith(LIBRARIES)


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if isinstance(value, PLAIN):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    elif type(value) in (tuple, list, dict) and id(value) not in seen:
        seen[id(value)] = value
        for item in value.items() if isinstance(value, dict) else value:
            yield from _parts(item, seen)
        del seen[id(value)]  # it counts each time that it is used, unless it holds itself
    elif value is not None and id(value) not in seen:
        seen[id(value)] = value  # kept, so that no other object gets its id
        yield from _parts(_contents(value), seen)


def _contents(value: Any) -> Any:
    """Returns what decides how an object behaves."""
    if isinstance(value, FunctionType):
        return _function(value)
    if isinstance(value, ModuleType):
        return _module(value) if is_users_own(value) else None
    if isinstance(value, type):
        own = is_users_own(sys.modules.get(value.__module__))
        return [value.__bases__, _public(vars(value))] if own else None
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, np.ufunc | BuiltinFunctionType):
        return value.__name__
    attributes = vars(value) if hasattr(value, "__dict__") else {}
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    if is_users_own(sys.modules.get(type(value).__module__)) or isinstance(value, SimpleNamespace):
        return [type(value), attributes, slots]
    if hasattr(value, "__array__"):
        with suppress(TypeError, ValueError):
            return np.asarray(value.detach().double().cpu() if hasattr(value, "detach") else value)
    if hasattr(value, "named_parameters"):  # one of PyTorch's own modules
        return [repr(value), value.state_dict()]
    held = [getattr(value, name, None) for name in HELD if hasattr(type(value), name)]
    return [*held, *(attributes.get(name) for name in WRAPPED)]


def _function(function: FunctionType) -> Any:
    if function.__code__.co_filename.startswith(LIBRARIES):
        return getattr(function, "__wrapped__", None)
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = function.__defaults__, function.__kwdefaults__
    read = list(map(file_summary, files_read(function)))
    return [_definition(function.__code__), _globals_used(function), cells, *defaults, read]


def files_read(function: Any) -> list[Path]:
    """Returns the modules and the data that a function may read only when it is called."""
    code, folder = function.__code__, Path(function.__code__.co_filename).parent
    texts = [*(each for inner in _nested(code) for each in inner.co_consts), *_globals_used(function)]
    files = [folder / f"{name.replace('.', '/')}.py" for name in _imported(code)]
    files += [start / each for each in texts if isinstance(each, str | Path) for start in (folder, Path())]
    files = [path for path in files if os.path.isfile(path)]  # noqa: PTH113  a name may be too long
    if any(map(READING.match, _names(code))) and all(path.suffix == ".py" for path in files):
        # It works out its file's name, so any data beside it may be the one.
        files += [path for path in sorted(folder.glob("[!.]*")) if path.is_file() and path.suffix not in CODE]
    return files


def _names(code: CodeType) -> list[str]:
    return [name for inner in _nested(code) for name in inner.co_names]


def _globals_used(function: FunctionType) -> list[Any]:
    values = map(function.__globals__.get, _names(function.__code__))
    return [value for value in values if value is not None]


def _module(module: ModuleType) -> Any:
    """Its file counts as well as its values, since it may have been edited after it was imported."""
    file = getattr(module, "__file__", None)
    return [file_summary(Path(file)) if file and Path(file).is_file() else None, _public(vars(module))]


def _public(names: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what Python itself keeps there, which holds paths and line numbers."""
    return {n: v for n, v in names.items() if not n.startswith("__") or isinstance(v, FunctionType)}


def _imported(code: CodeType) -> list[str]:
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner))
    return [step.argval for step in steps if step.opname == "IMPORT_NAME"]


def file_summary(path: Path) -> str:
    if (stat := path.stat()).st_size > LARGEST_DATA_FILE:
        return f"{stat.st_size} {stat.st_mtime_ns}"
    if path.suffix == ".py":
        with suppress(SyntaxError, ValueError):
            return ast.unparse(ast.parse(path.read_bytes()))
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _definition(code: CodeType) -> str:
    """Returns its syntax if it has a file, and else its bytecode, which changes with Python's version."""
    if (path := Path(code.co_filename)).is_file():
        place = code.co_name, code.co_firstlineno
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef) and (node.name, _first_line(node)) == place:
                body = node.body[1:] if ast.get_docstring(node) else node.body
                return "\n".join(map(ast.unparse, [node.args, *body]))
    return repr(
        [
            (c.co_code, c.co_names, [k for k in c.co_consts if not isinstance(k, CodeType)])
            for c in _nested(code)
        ]
    )


def _first_line(node: ast.FunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno
