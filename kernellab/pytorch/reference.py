"""`compare`: a PyTorch function or module is the reference, as in a KernelBench task."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from inspect import Parameter, Signature, signature
from typing import Any

import numpy as np
import torch

from kernellab.api import kernels, tuning
from kernellab.arrays import to_numpy
from kernellab.front_door import for_python
from kernellab.result import Result
from variants import Operation, Tensor, UserError
from variants.function import name_of
from variants.model.operation import operation
from variants.model.precision import DTYPES

STARRED = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
Function = Any  # or a module


def compare(
    reference: Function, variant: Function, inputs: Sequence[Any], sweep: bool = False, **options: Any
) -> Result:
    """Checks `variant` against `reference`, which are both called with arguments like `inputs`.

    With `sweep` it is tuned and timed beside the reference. Other keywords go to `check` or `sweep`.
    """
    inputs = [inputs] if torch.is_tensor(inputs) else list(inputs)
    reference, variant = (
        deepcopy(each) if isinstance(each, torch.nn.Module) else each for each in (reference, variant)
    )
    if _weight_shapes(reference) and _weight_shapes(reference) == _weight_shapes(variant):
        variant.load_state_dict(reference.state_dict())
    arguments = [
        _Slot(f"input_{n}", each) if torch.is_tensor(each) else each for n, each in enumerate(inputs, 1)
    ]
    examples = {
        slot.name: slot.stored(x) for slot, x in zip(arguments, inputs, strict=True) if torch.is_tensor(x)
    }
    layer = _operation(_Positional(reference, arguments), examples)
    command = for_python(tuning.sweep) if sweep else for_python(kernels.check)
    return command(layer, _Positional(variant, arguments), **options)


def _weight_shapes(function: Any) -> dict[str, Any]:
    weights = function.state_dict() if isinstance(function, torch.nn.Module) else {}
    return {name: values.shape for name, values in weights.items()}


class _Slot:
    """A tensor argument. It is stored in the order of its memory, and a mask as bytes."""

    def __init__(self, name: str, example: Any) -> None:
        self.name, self._is_mask = name, example.dtype == torch.bool
        self._order = sorted(range(example.dim()), key=lambda axis: -example.stride(axis))
        self._back = [self._order.index(axis) for axis in range(example.dim())]
        if not example.permute(self._order).is_contiguous():
            raise UserError(f"{name} has gaps or repeats in memory. Give its .contiguous(), or slice inside.")

    def stored(self, tensor: Any) -> Any:
        return _without_bool(tensor.permute(self._order))

    def as_given(self, stored: Any) -> Any:
        tensor = stored.view(torch.bool) if self._is_mask else stored
        return tensor.permute(self._back) if self._back else tensor.reshape(())


def _without_bool(value: Any) -> Any:
    return value.view(torch.uint8) if getattr(value, "dtype", None) == torch.bool else value


class _Positional:
    """Gets tensors by name, and calls the function as its author does."""

    def __init__(self, function: Function, arguments: Sequence[Any]) -> None:
        self.__wrapped__ = function.eval() if isinstance(function, torch.nn.Module) else function
        self.__name__, self._arguments, self._place = name_of(function), arguments, None
        own = signature(function.forward if hasattr(function, "forward") else function).parameters.values()
        tuned = [p.replace(kind=p.KEYWORD_ONLY) for p in list(own)[len(arguments) :] if p.kind not in STARRED]
        tensors = [Parameter(a.name, Parameter.KEYWORD_ONLY) for a in arguments if isinstance(a, _Slot)]
        self.__signature__ = Signature([*tensors, *tuned])

    def __call__(self, **given: Any) -> Any:
        args = [a.as_given(given.pop(a.name)) if isinstance(a, _Slot) else a for a in self._arguments]
        place = next((each.device for each in args if torch.is_tensor(each)), None)
        if place != self._place and isinstance(self.__wrapped__, torch.nn.Module):
            self.__wrapped__.to(place)
        self._place = place
        result = self.__wrapped__(*args, **given)
        return tuple(map(_without_bool, result if isinstance(result, tuple | list) else [result]))


def _operation(call: _Positional, examples: Mapping[str, Any]) -> Operation:
    with torch.no_grad():
        results = call(**{name: values.clone() for name, values in examples.items()})
    if not all(map(torch.is_tensor, results)):
        raise UserError("The reference must return a tensor, or a tuple of them.")

    def reference(**known: Any) -> tuple[Any, ...]:
        """It is run in the type of the arrays that it gets, which is float64 for the answer."""
        tensors = {name: torch.from_numpy(_in_a_numpy_type(known[name])) for name in examples}
        dtype = next((each.dtype for each in tensors.values() if each.is_floating_point()), torch.float64)
        own = deepcopy(call)
        if isinstance(own.__wrapped__, torch.nn.Module):
            own.__wrapped__.to(dtype)
        place = "cuda" if torch.cuda.is_available() else "cpu"
        with torch.no_grad():
            return tuple(map(to_numpy, own(**{name: each.to(place) for name, each in tensors.items()})))

    def peer(**known: Any) -> Any:
        return call(**{name: known[name] for name in examples})

    reference.__name__ = f"like_{call.__name__}"
    return operation(
        inputs={name: _like(values, is_input=True) for name, values in examples.items()},
        outputs={f"output_{at + 1}": _like(values) for at, values in enumerate(results)},
        peer=peer,
    )(reference)


def _in_a_numpy_type(values: Any) -> Any:
    return values.astype(np.float32) if values.dtype.name == "bfloat16" else values


def _like(example: Any, is_input: bool = False) -> Tensor:
    """Integers keep to the example's range, and so do floats if none of them is negative."""
    dtype = str(example.dtype).removeprefix("torch.")
    bounds: tuple[float, float] | None = None
    if is_input and dtype not in DTYPES:
        bounds = int(example.min()), int(example.max()) + 1
    elif is_input and example.min() >= 0 < example.max():
        bounds = float(example.min()), float(example.max())
    return Tensor(tuple(example.shape), dtype=dtype, values=bounds)
