"""Runs a model through Dynamo, whose guards notice any change in Python that could change its result."""

import builtins
import inspect
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from itertools import chain
from types import FunctionType
from typing import Any

import torch
from torch.nn.modules import module as hooks

from kernellab.pytorch.compiled import CompiledGraph
from kernellab.pytorch.graph.flat import split
from kernellab.pytorch.recurring import MOST_SHAPES, Recurring
from kernellab.pytorch.settings import NEEDS_GRADIENTS, Options, Unsupported, first_line, is_capturing
from tuner import Record
from tuner.runtime.driver import setting

# By default Dynamo saves time by not looking at hooks, nor at tensors whose dictionary is unchanged.
EVERY_GUARD = {
    "skip_nnmodule_hook_guards": False,
    "skip_tensor_guards_with_matching_dict_tags": False,
    "use_recursive_dict_tags_for_guards": False,
    "suppress_errors": False,
    "allow_rnn": True,
    "recompile_limit": 2**10,  # the limit is ours
}
CHANGED = "the model, its inputs or PyTorch's settings differ from what was optimized"

_wants_gradients = ContextVar("wants_gradients", default=False)


class _Unprepared(Exception):
    """Stops a call at its graph. Dynamo sets a model's attributes only afterwards, so none has changed."""


def _entry(model: Any, args: Any, keywords: Any) -> Any:
    """Python itself runs this only where no compiled form passes its guards."""
    return (model(*args, **keywords),) if torch.compiler.is_dynamo_compiling() else None


class Follower:
    def __init__(self, model: Any, options: Options) -> None:
        self._model, self._options, self._recurring = model, options, Recurring()
        self._graphs: list[CompiledGraph] = []
        self._traces_left = MOST_SHAPES
        self._methods: dict[tuple[type, str], object] = {}
        # Dynamo keeps what it compiles with the function's code and globals, so this model gets its own.
        names = {"torch": torch, "__name__": __name__, "__builtins__": builtins}
        self._entry = FunctionType(_entry.__code__.replace(), names)
        self._run_compiled = torch._dynamo.run(self._entry)

    @property
    def is_optimized(self) -> bool:
        return any(graph.is_optimized for graph in self._graphs)

    @property
    def record(self) -> Record | None:
        return next((graph.record for graph in self._graphs if graph.record), None)

    def add(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Optimizes the model as it is now, for such a call. The model's state stays as it is."""
        self._traces_left += 1  # the limit is for shapes that nobody has asked for
        graph, arguments = self._trace(args, keywords)
        graph.prepare(arguments)

    def __call__(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Raises Unsupported if the call is left to the model itself."""
        self._check_what_no_guard_does()
        try:
            if result := self._call(self._run_compiled, args, keywords):
                self._recurring.note_served()
                return result[0]
        except _Unprepared as stop:
            graph, arguments = stop.args
        else:
            self._trace_if_due(args, keywords)
            raise Unsupported(CHANGED)
        form = graph, graph.form(arguments)
        if is_capturing() or not (graph.knows(arguments) or self._recurring.is_due(form)):
            raise Unsupported(CHANGED)
        graph.prepare(arguments)
        with suppress(_Unprepared):
            if result := self._call(self._run_compiled, args, keywords):
                return result[0]
        raise Unsupported(
            "its weights have moved, and are followed from their second call on. "
            "A NumPy attribute moves in every call, so make that a float or a tensor"
        )

    def _check_what_no_guard_does(self) -> None:
        if hooks._global_forward_hooks or hooks._global_forward_pre_hooks:
            raise Unsupported("a hook is registered for all modules")
        for (kind, name), method in self._methods.items():
            if getattr(kind, name, None) is not method:
                raise Unsupported(f"{kind.__name__}.{name} has been replaced. Optimize it again")

    def _trace_if_due(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """The graph must then recur as well, which that of a model with a counter never does."""
        tensors, form = split(args, keywords)
        if torch.is_grad_enabled() and any(x.requires_grad for x in chain(tensors, self._model.parameters())):
            raise Unsupported(NEEDS_GRADIENTS)
        if not self._traces_left:
            raise Unsupported(f"it has changed, or met a new shape, {MOST_SHAPES} times. Optimize it again")
        if not is_capturing() and self._recurring.is_due(form):
            self._trace(args, keywords)

    def _trace(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[CompiledGraph, Sequence[Any]]:
        # Dynamo keeps the backend, which must not keep the model.
        graphs, options = self._graphs, self._options

        def backend(graph: Any, example: Sequence[Any]) -> Any:
            graphs.append(compiled := CompiledGraph(graph, example, options))
            return _runner(compiled, any(getattr(x, "requires_grad", False) for x in example))

        self._traces_left -= 1
        self._methods = _methods_of(self._model) | self._methods
        config = {name: value for name, value in EVERY_GUARD.items() if hasattr(torch._dynamo.config, name)}
        try:
            with torch._dynamo.config.patch(config), torch.no_grad():
                compiled = torch.compile(self._entry, backend=backend, fullgraph=True, dynamic=False)
                self._call(compiled, args, keywords)
        except _Unprepared as stop:
            if stop.args[0].has_inputs:
                return stop.args
        except torch._dynamo.exc.TorchDynamoException as error:
            advice = 'torch.compile with backend="kernellab" takes it in parts'
            raise Unsupported(f"Dynamo cannot capture it whole ({first_line(error)}). {advice}") from None
        raise Unsupported("it computes nothing from its inputs")

    def _call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Below autograd, the guards see no difference between no_grad and inference_mode."""
        with (
            setting(_wants_gradients, torch.is_grad_enabled()),
            torch.no_grad(),
            torch._C._AutoDispatchBelowADInplaceOrView(),
        ):
            return function(self._model, args, keywords)


def _methods_of(model: Any) -> dict[tuple[type, str], object]:
    """Returns the methods that the classes of its modules have added to nn.Module's, and `forward`."""
    return {
        (kind, name): method
        for kind in set(map(type, model.modules()))
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if name == "forward" or not hasattr(torch.nn.Module, name)
    }


def _runner(graph: CompiledGraph, has_gradients: bool) -> Any:
    def run(*arguments: Any) -> Any:
        if has_gradients and _wants_gradients.get():
            raise Unsupported(NEEDS_GRADIENTS)
        if (outputs := graph.run(arguments)) is None:
            raise _Unprepared(graph, arguments)
        return outputs

    return run
