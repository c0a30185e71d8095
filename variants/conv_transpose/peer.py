"""cuDNN through PyTorch, in both layouts. PyTorch reaches no fused form, so the epilogue is not timed."""

from functools import partial
from typing import Any

from variants import Problem
from variants.conv.peer import Call, layouts
from variants.model.peer import Form, Tensors, has_epilogue


def forms(problem: Problem) -> list[Form]:
    def run(call: Call, tensors: Tensors) -> Any:
        import torch

        extra = problem.shape["OUTPUT_PAD_H"], problem.shape["OUTPUT_PAD_W"]
        return torch.conv_transpose2d(tensors["x"], tensors["w"], output_padding=extra, **call.geometry)

    way = "epilogue not timed" if has_epilogue(problem.shape) else "no epilogue"
    calls = [Call(problem, layout) for layout in layouts(problem)]
    return [
        Form("cuDNN", f"{call.layout}, {way}", partial(run, call), call.arrange, call.finish)
        for call in calls
    ]
