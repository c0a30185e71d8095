"""The front door: every command as a function, operations of your own, and tuned kernels to take away."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kernellab.export  # noqa: F401  now, since importing it later would replace the function `export`
from kernellab.api import grading, kernels, networks, programs, reporting, tuning
from kernellab.front_door import for_python
from kernellab.result import Result

if TYPE_CHECKING:
    from kernellab.export.cuda_file import export_source
    from kernellab.export.layer import TunedLayer, tuned_layer
    from kernellab.notebook import load_ipython_extension
    from kernellab.one_call import tune
    from kernellab.pytorch.conv2d import replace_conv2d
    from kernellab.pytorch.model import load, optimize
    from kernellab.pytorch.reference import compare
    from variants import Operation, Tensor, UserError
    from variants.model.operation import operation

__all__ = [
    "Operation", "Result", "Tensor", "TunedLayer", "UserError", "bench", "calibrate", "check", "compare",
    "doctor", "emulate", "estimate", "export", "export_source", "generate", "grade", "infer", "layers",
    "load", "load_ipython_extension", "new", "operation", "optimize", "predict", "profile",
    "replace_conv2d", "replay", "report", "reproduce", "sweep", "train", "tune", "tuned_layer",
    "variants",
]  # fmt: skip

bench = for_python(tuning.bench)
calibrate = for_python(tuning.calibrate)
check = for_python(kernels.check)
doctor = for_python(kernels.doctor)
emulate = for_python(programs.emulate)
estimate = for_python(reporting.estimate)
export = for_python(kernels.export)
generate = for_python(kernels.generate)
grade = for_python(grading.grade)
infer = for_python(networks.infer)
layers = for_python(kernels.layers)
new = for_python(kernels.new)
predict = for_python(tuning.predict)
profile = for_python(tuning.profile)
replay = for_python(tuning.replay)
report = for_python(reporting.report)
reproduce = for_python(tuning.reproduce)
sweep = for_python(tuning.sweep)
train = for_python(networks.train)
variants = for_python(kernels.variants)

# Imported on first use, so that `kernellab --help` does not wait for NumPy.
_MODULES = {
    "Operation": "variants",
    "Tensor": "variants",
    "TunedLayer": "kernellab.export.layer",
    "UserError": "variants",
    "compare": "kernellab.pytorch.reference",
    "export_source": "kernellab.export.cuda_file",
    "load": "kernellab.pytorch.model",
    "load_ipython_extension": "kernellab.notebook",
    "operation": "variants.model.operation",
    "optimize": "kernellab.pytorch.model",
    "replace_conv2d": "kernellab.pytorch.conv2d",
    "tune": "kernellab.one_call",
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
