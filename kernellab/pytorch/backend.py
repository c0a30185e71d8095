"""`torch.compile(model, backend="kernellab")`. PyTorch finds it through the package's entry point."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any

import torch

from kernellab.pytorch.model import optimize


class _Bound(torch.nn.Module):  # type: ignore[misc]
    """Dynamo passes a model's weights to its graph as arguments. Here they are a module's again."""

    def __init__(self, graph: Any, arguments: Sequence[Any], is_weight: Sequence[bool]) -> None:
        super().__init__()
        self.graph, self.is_weight, self.training = graph, is_weight, False
        for index, argument in enumerate(arguments):
            if is_weight[index]:
                register = (
                    self.register_parameter
                    if isinstance(argument, torch.nn.Parameter)
                    else self.register_buffer
                )
                register(f"weight_{index}", argument)

    def forward(self, *inputs: Any) -> Any:
        rest = iter(inputs)
        return self.graph(
            *(
                getattr(self, f"weight_{i}") if is_one else next(rest)
                for i, is_one in enumerate(self.is_weight)
            )
        )


def compile_graph(
    graph: Any, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """`options` are the keywords of `optimize`, which runs in the first call."""
    is_weight = [
        isinstance(x, torch.nn.Parameter) or hasattr(x, "_dynamo_static_input_type") for x in example_inputs
    ]
    if any(isinstance(x, torch.SymInt) for x in example_inputs):
        return _left_to_pytorch(
            graph, "its inputs change their shape. With dynamic=False, each shape is optimized"
        )
    if torch.is_grad_enabled() and any(x.requires_grad for x in example_inputs):
        return _left_to_pytorch(
            graph, "the call needs gradients. For inference, call it under torch.no_grad()"
        )
    if all(is_weight):
        return graph.forward  # type: ignore[no-any-return]
    optimized: dict[tuple[int, ...], Any] = {}  # models of one class share a graph

    def run(*arguments: Any) -> Any:
        inputs = tuple(compress(arguments, is_input))
        if (weights := tuple(map(id, compress(arguments, is_weight)))) not in optimized:
            optimized[weights] = optimize(
                _Bound(graph, arguments, is_weight), inputs, **{"name": "compiled", **(options or {})}
            )
        return optimized[weights](*inputs)

    is_input = [not each for each in is_weight]
    return run


def _left_to_pytorch(graph: Any, reason: str) -> Callable[..., Any]:
    warnings.warn(f"kernellab runs the original model, because {reason}.", stacklevel=2)
    return graph.forward  # type: ignore[no-any-return]
