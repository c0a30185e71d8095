"""What lies between our layers: compiled by Inductor where there is any, and otherwise run as it is."""

import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import torch
import torch._inductor

from kernellab.pytorch.graph.capture import aten
from kernellab.pytorch.graph.layers import OPERATOR, OPERATOR_INTO
from kernellab.pytorch.settings import first_line

VIEWS = (aten.contiguous.default, aten.permute.default, aten.reshape.default, aten.t.default)
NO_WORK = (OPERATOR, OPERATOR_INTO, aten.empty.memory_format, *VIEWS)
INDUCTOR = {"layout_optimization": False}  # we have chosen the layout


class Forward:
    """A graph that is compiled in its first call. Pickling it keeps the compiled code."""

    def __init__(self, module: Any, place: Any) -> None:
        self._function = module
        has_work = any(n.op.startswith("call") and n.target not in NO_WORK for n in module.graph.nodes)
        self._is_due = has_work and can_compile(place)

    def __call__(self, *tensors: Any) -> Any:
        if self._is_due:
            self._is_due, self._function = False, _compiled(self._function, tensors)
        return self._function(*tensors)

    def __getstate__(self) -> Any:
        if isinstance(self._function, torch.fx.GraphModule):
            # Its own pickle would be traced again, which runs whatever depends on no input.
            code = self._function.graph.python_code("self")
            return code.src, cloudpickle.dumps(code.globals)
        with TemporaryDirectory() as folder:
            self._function.save(path=f"{folder}/code")
            return Path(folder, "code").read_bytes()

    def __setstate__(self, state: Any) -> None:
        self._is_due = False
        if isinstance(state, tuple):
            exec(state[0], names := cloudpickle.loads(state[1]))
            self._function = partial(names["forward"], None)
        else:
            with TemporaryDirectory() as folder:
                Path(folder, "code").write_bytes(state)
                self._function = torch._inductor.CompiledArtifact.load(path=f"{folder}/code")


def can_compile(place: Any) -> bool:
    from torch.utils._triton import has_triton

    return place.type == "cuda" and hasattr(torch._inductor, "standalone_compile") and has_triton()


def _compiled(module: Any, tensors: Any) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch._inductor.standalone_compile(
                module,
                list(tensors),
                dynamic_shapes="from_example_inputs",
                options={"config_patches": INDUCTOR},
            )
    except Exception as error:  # it may lack a C compiler, or a lowering
        warnings.warn(f"What lies between kernellab's layers is not fused: {first_line(error)}", stacklevel=1)
        return module
