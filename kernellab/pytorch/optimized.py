"""The module that `optimize` returns. Its attributes, submodules and state_dict are the model's."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch._guards import detect_fake_mode

from kernellab.pytorch import saving
from kernellab.pytorch.following import Follower
from kernellab.pytorch.frozen import Frozen
from kernellab.pytorch.settings import Unsupported
from reports.models import layers_table
from tuner import Record
from variants import UserError

SHARED = ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set")


class Optimized(torch.nn.Module):  # type: ignore[misc]
    """If it has no engine, every call goes to `original`. A model that was loaded has no original."""

    def __init__(self, original: Any, engine: Follower | Frozen | None = None) -> None:
        super().__init__()
        self.__dict__.update(original=original, _engine=engine, _warned=set(), training=False)
        if original is not None:
            self.__dict__.update({name: vars(original)[name] for name in SHARED})
            del self.__dict__["training"]

    @property
    def is_optimized(self) -> bool:
        return bool(self._engine and self._engine.is_optimized)

    @property
    def record(self) -> Record | None:
        return self._engine.record if self._engine else None

    @property
    def table(self) -> pd.DataFrame:
        """Each layer, its kernel, and its time before and after."""
        return pd.DataFrame(layers_table(self.record).rows if self.record else [])

    def save(self, path: str | Path) -> None:
        """Writes a frozen model to a file, for `kernellab.load`."""
        if not isinstance(self._engine, Frozen):
            raise UserError("Only a model that has been optimized with frozen=True can be saved.")
        saving.save(self._engine, Path(path))

    def forward(self, *args: Any, **keywords: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting():
            return torch.compiler.disable(Optimized.forward)(self, *args, **keywords)  # it stays as it is
        if not self._engine:
            return self.original(*args, **keywords)
        try:
            # The flag alone would also be set while another thread exports.
            is_exported = torch.compiler.is_exporting() and detect_fake_mode((args, keywords))
            if is_exported or torch.jit.is_tracing():
                raise Unsupported(
                    "torch.export and torch.jit.trace cannot record our kernels, as `save` does"
                )
            return self._engine(args, keywords)
        except Unsupported as unsupported:
            reason = str(unsupported)
        if self.original is None:
            raise UserError(f"A model that was loaded from a file cannot serve this call, because {reason}.")
        if reason not in self._warned:
            self._warned.add(reason)
            warnings.warn(f"kernellab runs the original model, because {reason}.", stacklevel=4)
        return self.original(*args, **keywords)

    def train(self, mode: bool = True) -> "Optimized":
        if mode != self.training or not isinstance(self._engine, Frozen):
            self._changeable().train(mode)
        return self

    def state_dict(self, *args: Any, **keywords: Any) -> Any:
        owner: Any = super() if self.original is None else self.original
        return owner.state_dict(*args, **keywords)

    def load_state_dict(self, *args: Any, **keywords: Any) -> Any:
        return self._changeable().load_state_dict(*args, **keywords)

    def _load_from_state_dict(self, *args: Any) -> None:
        """A parent module's `load_state_dict` comes here."""
        self._changeable()._load_from_state_dict(*args)

    def _apply(self, function: Any, recurse: bool = True) -> "Optimized":
        """Serves `to`, `half` and the like."""
        is_frozen = isinstance(self._engine, Frozen)
        if not is_frozen or any(function(weight) is not weight for weight in self.parameters()):
            self._changeable()._apply(function, recurse)
        return self

    def __getattr__(self, name: str) -> Any:
        if (original := self.__dict__.get("original")) is None:
            return super().__getattr__(name)
        return getattr(original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__ or hasattr(torch.nn.Module, name):  # such as hooks, which wrap this module
            super().__setattr__(name, value)
        else:
            setattr(self._changeable(), name, value)

    def __getstate__(self) -> dict[str, Any]:
        if self.original is None:
            raise UserError("A model that was loaded from a file cannot be copied. Load it again.")
        if self._engine:
            warnings.warn("A copy of an optimized model runs the original. Optimize it again.", stacklevel=2)
        return {"_modules": {"original": self.original}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Optimized.__init__(self, state["_modules"]["original"])

    def _changeable(self) -> Any:
        if isinstance(self._engine, Frozen):
            raise UserError("A frozen model cannot be changed. Change the model, and optimize it again.")
        return self.original
