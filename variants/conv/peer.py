"""cuDNN through PyTorch, in both layouts.

PyTorch reaches cuDNN's fused kernels only for an epilogue that ends in ReLU. cuDNN could fuse the others
too, so they are left out of its time.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

from variants import Problem
from variants.model.peer import Form, Tensors, epilogue, has_epilogue


def layouts(problem: Problem) -> list[str]:
    """If both sides have one channel, the two layouts are the same."""
    return ["NCHW"] if problem.shape["C"] == problem.shape["M"] == 1 else ["NCHW", "NHWC"]


def forms(problem: Problem) -> list[Form]:
    shape, found = problem.shape, []
    for layout in layouts(problem):
        call = Call(problem, layout)
        if shape["RELU"]:
            ways = {"fused epilogue": call.fused, "separate epilogue": call.separate}
            finish = call.to_our_layout
        else:
            ways = {"epilogue not timed" if has_epilogue(shape) else "no epilogue": call.convolve}
            finish = call.finish
            if layout == "NCHW" and shape["GROUPS"] == shape["C"] > 1:
                # There, conv2d prefers a depthwise kernel of PyTorch's own.
                ways["cuDNN forced"] = call.convolve_by_cudnn
        found += [Form("cuDNN", f"{layout}, {way}", run, call.arrange, finish) for way, run in ways.items()]
    return found


def gradient_forms(problem: Problem, at: str) -> list[Form]:
    """Returns the ways to get the gradient at "x" or at "w" alone."""
    shape = problem.shape
    sizes = {
        "x": (shape["B"], shape["C"], shape["H"], shape["W"]),
        "w": (shape["M"], shape["C"] // shape["GROUPS"], shape["K_H"], shape["K_W"]),
    }

    def run(call: Call, tensors: Tensors) -> Any:
        import torch

        # PyTorch wants the tensor that the gradient is taken at, though only for its shape and layout.
        dy, mask = tensors["dy"], (at == "x", at == "w", False)
        unread = torch.empty(sizes[at], dtype=dy.dtype, device=dy.device, memory_format=call.order)
        x, w = (unread, tensors["w"]) if at == "x" else (tensors["x"], unread)
        given = {"bias_sizes": None, "transposed": False, "output_padding": (0, 0), **call.geometry}
        return torch.ops.aten.convolution_backward(dy, x, w, output_mask=mask, **given)[mask.index(True)]

    def finish(call: Call, gradient: Any, tensors: Tensors) -> Any:
        if at == "x":
            return call.to_our_layout(gradient, tensors)
        return gradient, tensors["dy"].sum((0, 2, 3))

    calls = [Call(problem, layout) for layout in layouts(problem)]
    return [Form("cuDNN", c.layout, partial(run, c), c.arrange, partial(finish, c)) for c in calls]


@dataclass(frozen=True)
class Call:
    problem: Problem
    layout: str

    @property
    def order(self) -> Any:
        import torch

        return torch.channels_last if self.layout == "NHWC" else torch.contiguous_format

    def arrange(self, tensors: Tensors) -> Tensors:
        import torch

        arranged = dict(tensors)
        for name in tensors.keys() - {"bias"}:
            is_nhwc = self.problem.layout == "nhwc" and name != "w"
            logical = tensors[name].permute(0, 3, 1, 2) if is_nhwc else tensors[name]
            # Unlike `contiguous`, this also sets the strides of axes of length 1, by which PyTorch chooses.
            arranged[name] = torch.empty_like(logical, memory_format=self.order).copy_(logical)
        return arranged

    def convolve(self, tensors: Tensors) -> Any:
        import torch

        return torch.conv2d(tensors["x"], tensors["w"], None, **self.geometry)

    def convolve_by_cudnn(self, tensors: Tensors) -> Any:
        import torch

        settings = {"benchmark": True, "deterministic": False, "allow_tf32": torch.backends.cudnn.allow_tf32}
        return torch.cudnn_convolution(tensors["x"], tensors["w"], **self.geometry, **settings)

    def fused(self, tensors: Tensors) -> Any:
        import torch

        x, w, bias = tensors["x"], tensors["w"], tensors["bias"]
        if "residual" in tensors:
            return torch.cudnn_convolution_add_relu(x, w, tensors["residual"], 1, bias, **self.geometry)
        return torch.cudnn_convolution_relu(x, w, bias, **self.geometry)

    def separate(self, tensors: Tensors) -> Any:
        return self._epilogue(self.convolve(tensors), tensors)

    def finish(self, y: Any, tensors: Tensors) -> Any:
        return self.to_our_layout(self._epilogue(y, tensors), tensors)

    def to_our_layout(self, y: Any, tensors: Tensors) -> Any:
        return y.permute(0, 2, 3, 1) if self.problem.layout == "nhwc" else y

    def _epilogue(self, y: Any, tensors: Tensors) -> Any:
        return epilogue(self.problem.shape, y, tensors["bias"][:, None, None], tensors.get("residual"))

    @property
    def geometry(self) -> dict[str, Any]:
        shape = self.problem.shape
        pairs = {"stride": "STRIDE", "padding": "PAD", "dilation": "DILATION"}
        sides = {key: (shape[f"{name}_H"], shape[f"{name}_W"]) for key, name in pairs.items()}
        return {**sides, "groups": shape["GROUPS"]}
