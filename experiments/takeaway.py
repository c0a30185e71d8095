"""Released names that now belong to `kernellab`. Looking them up on first use keeps imports one way."""

from importlib import import_module
from typing import Any

__all__ = ["TunedLayer", "export_source", "replace_conv2d", "tuned_layer"]  # noqa: F822


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("kernellab"), name)
