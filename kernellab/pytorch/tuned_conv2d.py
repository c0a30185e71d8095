"""The module that `replace_conv2d` returns, and its three passes."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from kernellab.export.layer import TunedLayer
from kernellab.pytorch.kernels import aligned
from variants import Problem

FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT = "conv", "conv_grad_input", "conv_grad_weights"

Pass = Callable[..., Any]  # takes the tensors that its operation names, with PyTorch's order of axes


class TunedPass:
    def __init__(self, layer: TunedLayer) -> None:
        self.layer = layer
        self._names = [tensor.name for tensor in layer.problem.with_role("input", "weight")]
        self._is_nhwc = layer.problem.layout == "nhwc"

    def __call__(self, **tensors: Any) -> Any:
        given = {n: self._laid_out(n, tensors[n]) for n in self._names if tensors.get(n) is not None}
        result = self.layer.with_weights(given)
        return result.permute(0, 3, 1, 2) if self._is_nhwc and not isinstance(result, tuple) else result

    def _laid_out(self, name: str, tensor: Any) -> Any:
        is_image = self._is_nhwc and name in ("x", "dy") and tensor.dim() == 4
        return aligned(tensor.permute(0, 2, 3, 1) if is_image else tensor)


def pytorch_passes(problem: Problem) -> dict[str, Pass]:
    shape = problem.shape
    geometry = [(shape[f"{name}_H"], shape[f"{name}_W"]) for name in ("STRIDE", "PAD", "DILATION")]
    settings = [shape["M"]], *geometry, False, (0, 0), shape["GROUPS"]
    backward, has_bias = torch.ops.aten.convolution_backward, bool(shape["BIAS"])
    return {
        FORWARD: lambda x, w, bias, **_: torch.conv2d(x, w, bias, *geometry, shape["GROUPS"]),
        INPUT_GRADIENT: lambda dy, x, w, **_: backward(dy, x, w, *settings, (True, False, False))[0],
        WEIGHT_GRADIENT: lambda dy, x, w, **_: backward(dy, x, w, *settings, (False, True, has_bias))[1:],
    }


class _Convolution(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Any, w: Any, bias: Any, module: "TunedConv2d") -> Any:
        context.save_for_backward(x, w)
        context.module = module
        # Detached, since autograd forbids changing a view in place, as a ReLU that follows may.
        return module.passes[FORWARD](x=x, w=w, bias=bias).detach()

    @staticmethod
    def backward(context: Any, dy: Any) -> tuple[Any, ...]:
        (x, w), (wants_x, wants_w, wants_bias, _) = context.saved_tensors, context.needs_input_grad
        # Only PyTorch's own passes can be differentiated again, or take a batch of gradients.
        is_plain = torch._C._has_storage(dy) and not torch.is_grad_enabled()
        passes = context.module.passes if is_plain else context.module.original_passes
        dx = passes[INPUT_GRADIENT](dy=dy, x=x, w=w) if wants_x else None
        dw, dbias = passes[WEIGHT_GRADIENT](dy=dy, x=x, w=w) if wants_w or wants_bias else (None, None)
        return dx, dw, dbias if wants_bias else None, None


def _is_transformed() -> bool:
    """Says whether autocast, a tracer or one of `torch.func`'s transforms needs PyTorch's own operation."""
    transforms = torch.is_autocast_enabled, torch.jit.is_tracing, torch._C._are_functorch_transforms_active
    return any(is_active() for is_active in transforms)


class TunedConv2d(torch.nn.Module):  # type: ignore[misc]
    """It shares the parameters of `module`, and prepares them in each call. With none it is frozen."""

    def __init__(self, problem: Problem, tuned: Mapping[str, TunedPass], module: Any = None) -> None:
        super().__init__()
        self.original_passes = pytorch_passes(problem)
        self.passes = self.original_passes | dict(tuned)
        self.layers = {op: each.layer for op, each in tuned.items()}
        self._form = tuple(problem.shape[size] for size in "BCHW"), getattr(torch, problem.dtype)
        self.__dict__["_module"] = module  # no submodule, so that the keys of state_dict stay
        if module is not None:
            self._parameters, self._modules = module._parameters, module._modules

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Any) -> Any:
        if (module := self._module) is None:
            return self.passes[FORWARD](x=input)
        if "weight" in vars(self):  # pruning, say, has put a computed one in the parameter's place
            return module._conv_forward(input, self.weight, self.bias)
        w, bias = module.weight, module.bias
        if (input.shape, input.dtype) != self._form or _is_transformed():
            return module.forward(input)
        if torch.is_grad_enabled():
            return _Convolution.apply(input, w, bias, self)
        return self.passes[FORWARD](x=input, w=w, bias=bias)

    def __getattr__(self, name: str) -> Any:
        if name in torch.nn.Conv2d.__constants__ and self._module is not None:
            return getattr(self._module, name)
        return super().__getattr__(name)

    def extra_repr(self) -> str:
        return "\n".join(map(repr, self.layers.values()))
