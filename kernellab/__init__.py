"""The front door: what a program needs to take a tuned kernel out of the lab."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernellab.export.cuda_file import export_source
    from kernellab.export.layer import TunedLayer, tuned_layer
    from kernellab.pytorch.conv2d import replace_conv2d
    from variants import UserError

__all__ = ["TunedLayer", "UserError", "export_source", "replace_conv2d", "tuned_layer"]

# Imported on first use, so that `kernellab --help` does not wait for NumPy.
_MODULES = {
    "TunedLayer": "kernellab.export.layer",
    "UserError": "variants",
    "export_source": "kernellab.export.cuda_file",
    "replace_conv2d": "kernellab.pytorch.conv2d",
    "tuned_layer": "kernellab.export.layer",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'kernellab' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
