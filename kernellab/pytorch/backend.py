"""`torch.compile(model, backend="kernellab")`. PyTorch finds it through the package's entry point."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import Any

import torch
from torch._guards import CompileContext
from torch.utils.weak import WeakIdKeyDictionary

from kernellab.pytorch.compiled import CompiledGraph
from kernellab.pytorch.recurring import Recurring
from kernellab.pytorch.settings import NEEDS_GRADIENTS, Options, Unsupported, is_capturing
from variants import UserError

_frames_of = WeakIdKeyDictionary()  # the functions that have been compiled with a weight


def compile_graph(
    graph: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are keywords of `optimize`. Every `mode` gets the same: tuned kernels in a CUDA graph."""
    known = [option.name for option in fields(Options)]
    if unknown := set(options or ()).difference(known):
        raise UserError(f"The backend has no option {min(unknown)}. Choose from {', '.join(known)}.")
    # Dynamo builds its guards after this returns, and by default has none for a hook that is added later.
    torch._dynamo.config.skip_nnmodule_hook_guards = False
    compiled = CompiledGraph(graph, example_inputs, Options(**options or {}))
    warn = cache(
        lambda why: warnings.warn(f"kernellab runs the original model, because {why}.", stacklevel=1)
    )
    if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in example_inputs):
        warn(NEEDS_GRADIENTS)
        return graph.forward  # type: ignore[no-any-return]
    if not compiled.has_inputs:
        return graph.forward  # type: ignore[no-any-return]
    frame = getattr(CompileContext.current_compile_id(), "frame_id", None)
    is_first, recurring = _is_first(frame, example_inputs), _recurring(frame)

    def run(*arguments: Any) -> Any:
        nonlocal is_first
        if (outputs := compiled.run(arguments)) is not None:
            recurring.note_served()
            return outputs
        form = id(compiled), compiled.form(arguments)
        if not is_capturing() and (is_first or compiled.knows(arguments) or recurring.is_due(form)):
            is_first = False
            try:
                compiled.prepare(arguments)
            except Unsupported as reason:
                warn(str(reason))
            outputs = compiled.run(arguments)
        return graph(*arguments) if outputs is None else outputs

    return run


def _is_first(frame: int | None, example_inputs: Sequence[Any]) -> bool:
    """A model's later graphs for one function come of new shapes or state, and may never be called again."""
    weight = next((x for x in example_inputs if isinstance(x, torch.nn.Parameter)), None)
    if weight is None:
        return not getattr(CompileContext.current_compile_id(), "frame_compile_id", 0)
    is_first = frame not in (frames := _frames_of.setdefault(weight, set()))
    frames.add(frame)
    return is_first


@cache
def _recurring(frame: int | None) -> Recurring:
    """All graphs of one function count their calls together."""
    return Recurring()
