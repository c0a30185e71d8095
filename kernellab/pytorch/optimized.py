"""The module that `optimize` returns, and its reasons to hand a call to the original model."""

import warnings
from itertools import chain
from operator import attrgetter
from typing import Any

import pandas as pd
import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from kernellab.pytorch.replay import Replay
from kernellab.pytorch.settings import allows_tf32
from reports.models import layers_table
from tuner import Record


class _Saving(torch.autograd.Function):  # type: ignore[misc]
    """Autograd refuses to hand back saved tensors once one has been written. It checks faster than Python."""

    @staticmethod
    def forward(context: Any, x: Any, tensors: list[Any]) -> Any:
        context.save_for_backward(*tensors)
        return x.clone()


class Weights:
    """Notices when a model's tensors, modules or modes change."""

    def __init__(self, model: Any) -> None:
        self._modules = list(model.modules())
        self._tables = [t for m in self._modules for t in (m._modules, m._parameters, m._buffers) if t]
        self._copies = [table.copy() for table in self._tables]
        members = (member for table in self._tables for member in table.values())
        attributes = (value for module in self._modules for value in vars(module).values())
        self._tensors = [each for each in chain(members, attributes) if isinstance(each, torch.Tensor)]
        counted = [tensor for tensor in self._tensors if not tensor.is_inference()]
        with torch.enable_grad():
            self._saved = _Saving.apply(torch.zeros((), requires_grad=True), counted)
        self._state = self._now()

    def have_changed(self) -> bool:
        try:
            _ = self._saved.grad_fn.saved_tensors
            return self._tables != self._copies or self._now() != self._state
        except RuntimeError:  # or two tensors that are not the same object were compared, which most refuse
            return True

    def need_gradients(self) -> bool:
        return any(tensor.requires_grad for tensor in self._tensors)

    def _now(self) -> tuple[list[bool], list[int]]:
        modes = list(map(attrgetter("training"), self._modules))
        return modes, list(map(torch.Tensor.data_ptr, self._tensors))


def flattened(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """The leaves of a call's arguments, and all about them that a graph is built for."""
    if not keywords and all(isinstance(x, torch.Tensor) for x in args):  # the usual call, in far less time
        return list(args), [(x.shape, x.dtype, x.device) for x in args]
    leaves, structure = tree_flatten((args, dict(sorted(keywords.items()))))
    described = [
        (x.shape, x.dtype, x.device) if isinstance(x, torch.Tensor) else (type(x), x) for x in leaves
    ]
    return leaves, [structure, *described]


def settings() -> tuple[bool, ...]:
    return (
        allows_tf32("conv"),
        allows_tf32("gemm"),
        torch.is_autocast_enabled(),
        torch.is_autocast_enabled("cpu"),
    )


class Optimized(torch.nn.Module):  # type: ignore[misc]
    """`table` lists its layers. Until `adopt`, and in a copy, every call goes to `original`."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.original, self.training = original, original.training
        self.record: Record | None = None
        self._replay: Replay | None = None
        self._warned: set[str] = set()

    def adopt(self, replay: Replay, form: list[Any], result_spec: Any) -> None:
        self._replay, self._form, self._result_spec = replay, form, result_spec
        self._weights, self._settings = Weights(self.original), settings()

    def abandon(self) -> None:
        if self._replay and self._replay.is_on_gpu:
            torch.cuda.synchronize()  # before its buffers are freed
        self._replay = None

    @property
    def is_optimized(self) -> bool:
        return self._replay is not None

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(layers_table(self.record).rows if self.record else [])

    def forward(self, *args: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling() or not (replay := self._replay):
            return self.original(*args, **keywords)
        inputs, form = flattened(args, keywords)
        if not (reason := self._obstacle(inputs, form)):
            is_captured = replay.is_on_gpu and torch.cuda.is_current_stream_capturing()
            outputs = replay.queue(inputs) if is_captured else replay(inputs)
            if not self._weights.have_changed():  # asked only now, while the GPU works
                return (
                    outputs[0] if self._result_spec.is_leaf() else tree_unflatten(outputs, self._result_spec)
                )
            reason = "its weights or its mode have changed. Optimize it again"
            if not is_captured:
                self.abandon()
        if reason not in self._warned:
            self._warned.add(reason)
            warnings.warn(f"kernellab runs the original model, because {reason}.", stacklevel=4)
        return self.original(*args, **keywords)

    def __getstate__(self) -> dict[str, Any]:
        if self._replay:
            warnings.warn(
                "A copy of an optimized model runs the original. Optimize the copy again.", stacklevel=2
            )
        kept = {
            name: value
            for name, value in vars(self).items()
            if name not in ("_weights", "_form", "_result_spec")
        }
        return kept | {"_replay": None}

    def _obstacle(self, inputs: list[Any], form: list[Any]) -> str | None:
        if torch.jit.is_tracing():
            return "torch.jit.trace cannot record its kernels"
        if form != self._form:
            return "the inputs differ from the example in shape, dtype or device. Optimize it for these too"
        if torch.is_grad_enabled() and (
            self._weights.need_gradients() or any(getattr(x, "requires_grad", False) for x in inputs)
        ):
            return "the call needs gradients. For inference, call it under torch.no_grad()"
        if settings() != self._settings:
            return "the settings for TF32 or autocast have changed. Optimize it again"
        return None
