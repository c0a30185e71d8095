"""The front door: what a program needs to take a tuned kernel out of the lab."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernellab.export.cuda_file import export_source
    from kernellab.export.layer import TunedLayer, tuned_layer
    from kernellab.pytorch.conv2d import replace_conv2d
    from variants import Operation, Tensor, UserError
    from variants.operation import operation

__all__ = [
    "Operation",
    "Tensor",
    "TunedLayer",
    "UserError",
    "export_source",
    "operation",
    "replace_conv2d",
    "tuned_layer",
]

# Imported on first use, so that `kernellab --help` does not wait for NumPy.
_MODULES = {
    "Operation": "variants",
    "Tensor": "variants",
    "operation": "variants.operation",
    "TunedLayer": "kernellab.export.layer",
    "UserError": "variants",
    "export_source": "kernellab.export.cuda_file",
    "replace_conv2d": "kernellab.pytorch.conv2d",
    "tuned_layer": "kernellab.export.layer",
}


def _refuse_hidden_packages() -> None:
    for name in ("variants", "tuner", "experiments", "reports"):
        found, ours = find_spec(name), Path(__file__).parents[1] / name / "__init__.py"
        if found and found.origin and not ours.samefile(found.origin):
            error = SystemExit if Path(sys.argv[0]).stem == "kernellab" else ImportError
            raise error(
                f"{found.origin} hides kernellab's package `{name}`. Rename yours, or work elsewhere."
            )


_refuse_hidden_packages()


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'kernellab' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
