"""The module that `replace_conv2d` returns."""

import warnings
from typing import Any

import torch

from kernellab.export.layer import TunedLayer
from kernellab.pytorch.kernels import aligned
from kernellab.pytorch.settings import NEEDS_GRADIENTS


class TunedConv2d(torch.nn.Module):  # type: ignore[misc]
    """It shares the parameters of `module`, and prepares them in each call. With none it is frozen."""

    def __init__(self, layer: TunedLayer, module: Any = None) -> None:
        super().__init__()
        self.__dict__.update(layer=layer, _module=module, training=False)  # no submodule, so the keys stay
        if module is not None:
            self._parameters, self._modules = module._parameters, module._modules

    def forward(self, x: Any) -> Any:
        weights = {}
        if (module := self._module) is not None:
            named = {"w": module.weight, "bias": module.bias}
            weights = {name: weight for name, weight in named.items() if weight is not None}
            if torch.is_grad_enabled() and any(each.requires_grad for each in (x, *weights.values())):
                warnings.warn(f"kernellab runs the original module, because {NEEDS_GRADIENTS}.", stacklevel=1)
                return module.forward(x)
            weights = {name: aligned(weight.detach()) for name, weight in weights.items()}
        if self.layer.problem.layout == "nchw" or x.dim() != 4:
            return self.layer.with_weights(x.contiguous(), weights)
        return self.layer.with_weights(x.permute(0, 2, 3, 1).contiguous(), weights).permute(0, 3, 1, 2)

    def extra_repr(self) -> str:
        return repr(self.layer)
