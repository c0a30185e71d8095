"""`optimize` and `load`: a whole PyTorch model on our kernels."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernellab.pytorch.settings import Options, Unsupported
from variants import UserError

if TYPE_CHECKING:
    from kernellab.pytorch.optimized import Optimized


def optimize(
    model: Any, example_inputs: Any, seconds: float | None = None, *, frozen: bool = False,
    batches: Sequence[int] = (), results: str | Path = "results", storage: str | None = None,
    name: str | None = None, device: str | None = None,
) -> "Optimized":  # fmt: skip
    """Returns a module for inference on inputs like these: a tensor, a tuple, or a dict of keywords.

    It always gives what the model would, unless `frozen` makes it an independent copy. `batches` are further
    batch sizes, and `seconds` is the budget for tuning each. `device="emulator"` runs a small model's
    kernels on the CPU. Where nothing is gained it warns, and the module calls the model.
    """
    import torch

    from kernellab.pytorch.following import Follower
    from kernellab.pytorch.frozen import Frozen, copy_of
    from kernellab.pytorch.optimized import Optimized

    model = model.original if isinstance(model, Optimized) else model
    if not isinstance(model, torch.nn.Module):
        raise UserError(f"optimize takes an nn.Module, not a {type(model).__name__}.")
    options = Options(name or type(model).__name__, seconds, results, storage, device)
    calls = _calls(example_inputs, batches)
    model = copy_of(model) if frozen else model
    engine = Frozen(model, options) if frozen else Follower(model, options)
    for args, keywords in calls:
        try:
            engine.add(args, keywords)
        except Unsupported as reason:
            warnings.warn(f"kernellab leaves {options.name} to PyTorch, because {reason}.", stacklevel=2)
    return Optimized(model, engine if engine.is_optimized else None)


def load(path: str | Path) -> "Optimized":
    """Restores what a frozen model's `save` wrote. The file is a pickle, so load only one that you trust."""
    from kernellab.pytorch import saving
    from kernellab.pytorch.optimized import Optimized

    return Optimized(None, saving.load(Path(path)))


def _calls(example: Any, batches: Sequence[int]) -> list[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Returns the example as arguments and keywords, and then the same at each other batch size."""
    import torch
    from torch.utils._pytree import tree_leaves, tree_map_only

    if isinstance(example, Mapping):
        call: Any = (), dict(example)
    else:
        call = tuple(example) if isinstance(example, tuple | list) else (example,), {}
    if not (tensors := [x for x in tree_leaves(call) if isinstance(x, torch.Tensor)]):
        raise UserError("The example inputs hold no tensor. Pass those that the model is called with.")
    if not isinstance(batches, Sequence) or not all(isinstance(size, int) and size > 0 for size in batches):
        raise UserError(f"batches cannot be {batches!r}. Give a list of sizes from 1 on.")
    batch = tensors[0].shape[:1]
    if batches and not any(batch):
        raise UserError("The first input has no batch to vary. Leave out batches.")

    def at_batch(size: int) -> Any:
        def resized(x: Any) -> Any:
            return x[torch.arange(size, device=x.device) % len(x)] if x.shape[:1] == batch else x

        return tree_map_only(torch.Tensor, resized, call)

    return [call, *(at_batch(size) for size in dict.fromkeys(batches) if (size,) != batch)]
