"""cuBLAS through PyTorch, with the weights in both layouts.

PyTorch reaches cuBLASLt's fused kernels for a bias and for ReLU. Other epilogues are left out of its time.
"""

from typing import Any

from variants import Problem
from variants.model.peer import Form, Tensors, epilogue, has_epilogue


def forms(problem: Problem) -> list[Form]:
    shape = problem.shape

    def multiply(tensors: Tensors) -> Any:
        return tensors["x"] @ tensors["w"]

    def finish(y: Any, tensors: Tensors) -> Any:
        return epilogue(shape, y, tensors["bias"], tensors.get("residual"))

    def fused(tensors: Tensors) -> Any:
        import torch

        addmm = torch._addmm_activation if shape["RELU"] else torch.addmm
        return addmm(tensors["bias"], tensors["x"], tensors["w"])

    def separate(tensors: Tensors) -> Any:
        return finish(multiply(tensors), tensors)

    def transposed(tensors: Tensors) -> Tensors:
        return tensors | {"w": tensors["w"].t().contiguous().t()}

    can_fuse = has_epilogue(shape) and not shape["RESIDUAL"] and (shape["RELU"] or not shape["ACTIVATION"])
    found = []
    for layout, arrange in (("weights [K, N]", Form.arrange), ("weights [N, K]", transposed)):
        if can_fuse:
            found.append(Form("cuBLAS", f"{layout}, fused epilogue", fused, arrange))
            found.append(Form("cuBLAS", f"{layout}, separate epilogue", separate, arrange))
        else:
            way = "epilogue not timed" if has_epilogue(shape) else "no epilogue"
            found.append(Form("cuBLAS", f"{layout}, {way}", multiply, arrange, finish))
    return found
