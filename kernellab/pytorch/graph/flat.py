"""A model as a function from tensors to tensors, and outputs that are laid out as the model's were."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from kernellab.pytorch.settings import Unsupported

PLAIN = (type(None), int, float, complex, str, bytes, Enum, torch.dtype, torch.device, torch.Size)


def split(args: Sequence[Any], keywords: dict[str, Any]) -> tuple[list[Any], tuple[Any, ...]]:
    """Returns a call's tensors, and its form: all else about it that a graph is built for."""
    if not keywords and all(isinstance(x, torch.Tensor) for x in args):  # the usual call, in far less time
        return list(args), tuple((x.shape, x.dtype, x.device) for x in args)
    leaves, structure = tree_flatten((tuple(args), dict(sorted(keywords.items()))))
    described = (
        (x.shape, x.dtype, x.device) if isinstance(x, torch.Tensor) else (type(x), isinstance(x, PLAIN) and x)
        for x in leaves
    )
    return [x for x in leaves if isinstance(x, torch.Tensor)], (repr(structure), *described)


class Template:
    """Nested arguments or results, with gaps where their tensors were."""

    def __init__(self, tree: Any) -> None:
        leaves, self._structure = tree_flatten(tree)
        self._leaves = [... if isinstance(x, torch.Tensor) else x for x in leaves]
        for leaf in self._leaves:
            if leaf is not ... and not isinstance(leaf, PLAIN):
                raise Unsupported(f"it takes or gives a {type(leaf).__name__}, which may hide tensors")

    def filled(self, tensors: Sequence[Any]) -> Any:
        rest = iter(tensors)
        return tree_unflatten([next(rest) if x is ... else x for x in self._leaves], self._structure)

    def __reduce__(self) -> tuple[Any, ...]:
        return Template, (self.filled([...] * len(self._leaves)),)


class Flat(torch.nn.Module):  # type: ignore[misc]
    """Calls a module with other tensors in the place of the example's, and returns the result's tensors."""

    def __init__(self, module: Any, args: Sequence[Any], keywords: dict[str, Any]) -> None:
        super().__init__()
        self.module, self._arguments = module, Template((tuple(args), dict(sorted(keywords.items()))))

    def forward(self, *tensors: Any) -> list[Any]:
        args, keywords = self._arguments.filled(tensors)
        result = self.module(*args, **keywords)
        self.result = Template(result)
        return [y for y in tree_flatten(result)[0] if isinstance(y, torch.Tensor)]


class Outputs:
    """Makes the caller's own copies, with the model's strides. Those that shared memory still do."""

    def __init__(self, original: Any, tensors: Sequence[Any], may_alias: bool) -> None:
        """If `may_alias` is set, a view of an argument stays one, so strides must not change."""
        apart = [torch.from_dlpack(x.detach()) for x in tensors]  # even if the example's share their memory
        expected, arguments = original(*apart), apart if may_alias else []
        owners = {x.untyped_storage()._cdata: index for index, x in enumerate(arguments)}
        self._given, self._sizes, self._views = len(arguments), [], []
        bases = [(x.dtype, x.storage_offset()) for x in arguments]
        for y in expected:
            storage = y.untyped_storage()
            if (owner := owners.setdefault(storage._cdata, len(bases))) == len(bases):
                self._sizes.append((storage.nbytes() // y.itemsize, y.dtype, y.device))
                bases.append((y.dtype, 0))
            if y.dtype != bases[owner][0] or y.is_conj() or y.is_neg():
                raise Unsupported("one of its outputs is a view that reinterprets its memory")
            self._views.append((owner, y.shape, y.stride(), y.storage_offset() - bases[owner][1]))

    def to_be_copied(self, values: Sequence[Any]) -> list[Any]:
        """Leaves out the views of arguments, which would keep those alive."""
        return [y if view[0] >= self._given else None for y, view in zip(values, self._views, strict=True)]

    def of(self, values: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
        fresh = [torch.empty(size, dtype=dtype, device=device) for size, dtype, device in self._sizes]
        outputs = []
        for value, (owner, shape, strides, offset) in zip(values, self._views, strict=True):
            base = arguments[owner] if owner < self._given else fresh[owner - self._given]
            outputs.append(y := base.as_strided(shape, strides, base.storage_offset() + offset))
            if owner >= self._given:
                if 0 in strides:  # an expanded axis is written once
                    once = tuple(slice(None if stride else 1) for stride in strides)
                    y, value = y[once], value[once]
                y.copy_(value)
        return outputs
