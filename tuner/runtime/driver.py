"""Calls to CUDA's driver, and the stream that our work is queued on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")

STREAM: ContextVar[int | None] = ContextVar("stream", default=None)  # in place of CuPy's current one


class CudaError(RuntimeError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@cache
def api() -> Any:
    """Imports the bindings on first use, since only Linux has them."""
    return import_module("cuda.bindings.driver")


def call(name: str, *args: Any, in_cuda_12: str = "") -> Any:
    """Returns a driver function's results, or raises. `in_cuda_12` is the suffix that it has there."""
    status, *results = (getattr(api(), name + in_cuda_12, None) or getattr(api(), name))(*args)
    if status:
        raise CudaError(f"{name}: {status.name}", int(status))
    return results[0] if len(results) == 1 else results


@cache
def _cupy() -> Any:
    return import_module("cupy")


def current_stream() -> int:
    stream = STREAM.get()
    return int(_cupy().cuda.get_current_stream().ptr) if stream is None else stream


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def as_first_card(index: int) -> dict[str, str]:
    """Returns the environment in which a program that takes the first card gets this one."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {"CUDA_VISIBLE_DEVICES": visible.split(",")[index] if visible else str(index)} if index else {}
