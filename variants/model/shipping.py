"""Takes a user's functions to the workers, which cannot import what a notebook or a script defines."""

import inspect
import io
import linecache
import mmap
import os
import pickle
import secrets
import sys
import threading
from functools import cached_property
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryFile
from types import BuiltinFunctionType, ModuleType
from typing import IO, Any
from weakref import WeakValueDictionary

from variants.errors import UserError
from variants.model.fingerprint import is_users_own

MAPPED_BYTES = 2**26  # workers share an array this large, read-only, and do not each load a copy
Spans = list[tuple[int, int]]  # where a file has each such array, and last the pickle

_known: WeakValueDictionary[str, "Shipped"] = WeakValueDictionary()
_last_received: list["Shipped"] = []
_writing = threading.RLock()  # a second thread's file would replace, and so close, one that is on its way


class Shipped:
    """Pickling it writes the value once, with any arrays that it holds, and each worker reads it once."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        with _writing:
            return _received, self._written[1:]

    @cached_property
    def _written(self) -> tuple[IO[bytes] | None, str, Spans, str, list[str]]:
        """Writes the value to a file that has no name, so that not even a kill leaves it behind."""
        import cloudpickle

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, value: Any) -> Any:
                return _rebuilt(value) or super().reducer_override(value)

        file, spans = TemporaryFile(), Spans()  # noqa: SIM115  it lives as long as the value

        def append(data: memoryview) -> None:
            start = file.seek(-file.tell() % mmap.PAGESIZE, os.SEEK_CUR)
            spans.append((start, start + file.write(data)))

        def stays_in_pickle(array: pickle.PickleBuffer) -> bool:
            if not (is_small := array.raw().nbytes < MAPPED_BYTES):
                append(array.raw())
            return is_small

        try:
            Pickler(rest := io.BytesIO(), 5, stays_in_pickle).dump(self.value)
        except (TypeError, pickle.PicklingError) as error:
            raise UserError(
                f"Your function runs in another process, and cannot be sent there: {error}."
            ) from None
        append(rest.getbuffer())
        file.flush()
        _known[key := secrets.token_hex()] = self
        return file, f"/proc/{os.getpid()}/fd/{file.fileno()}", spans, key, sys.path


def _received(file: str, spans: Spans, key: str, paths: list[str]) -> Shipped:
    if not (found := _known.get(key)):
        sys.path += [path for path in paths if path not in sys.path]
        found = _known[key] = _Received(file, spans, key, paths)
        _last_received[:] = [*_last_received[-3:], found]
    return found


class _Received(Shipped):
    """Reads the value only when it is asked for, so that a compiler's process does not import PyTorch."""

    def __init__(self, file: str, spans: Spans, key: str, paths: list[str]) -> None:
        self._written = None, file, spans, key, paths

    @cached_property
    def value(self) -> Any:
        _, path, spans, *_ = self._written
        with Path(path).open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        *arrays, rest = (content[start:end] for start, end in spans)
        return pickle.loads(rest, buffers=arrays)


def _rebuilt(value: Any) -> tuple[Any, ...] | None:
    """Says how to make again what cannot be pickled: Triton's kernels, and what `load_inline` has built."""
    if type(value).__name__ == "JITFunction":
        file = value.fn.__code__.co_filename
        return _triton_kernel, (value.fn, file, inspect.findsource(value.fn)[0])
    if isinstance(value, BuiltinFunctionType) and (
        module := _own_extension(sys.modules.get(value.__module__))
    ):
        return getattr, (module, value.__name__)
    if isinstance(value, ModuleType) and _own_extension(value):
        return _extension, (value.__name__, value.__file__)
    return None


def _own_extension(module: ModuleType | None) -> ModuleType | None:
    is_compiled = str(getattr(module, "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES))
    return module if is_compiled and is_users_own(module) else None


def _triton_kernel(function: Any, file: str, lines: list[str]) -> Any:
    import triton

    linecache.cache[file] = len(lines), None, lines, file  # Triton reads its source, and a cell has no file
    return triton.jit(function)


def _extension(name: str, file: str) -> ModuleType:
    import torch  # noqa: F401  which has the libraries that it needs

    spec = spec_from_file_location(name, file)
    assert spec
    return module_from_spec(spec)
