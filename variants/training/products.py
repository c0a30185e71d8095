"""`calc_grads` of a dense layer, y = x w + bias, with w as [K, N]."""

from collections.abc import Mapping
from typing import ClassVar

from variants.inference.activations import rows_of
from variants.operation import Array, Operation, Shape, Tensor
from variants.training.updates import RATES, descended


def matrix_of(shape: Shape) -> dict[str, int]:
    return {"row": shape["K"], "column": shape["N"]}


class _Backward(Operation):
    sizes = ("K", "N")
    example: ClassVar[Shape] = {"K": 44, "N": 68}

    def awkward_shapes(self, shape: Shape) -> list[Shape]:
        return [{**shape, **self.example, "B": 37}, {**shape, "B": 3, "K": 131, "N": 7}]


class GemmGradInput(_Backward):
    name = "gemm_grad_input"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        w = Tensor("w", "input", matrix_of(shape), scale=shape["N"] ** -0.5)
        return Tensor("dx", "output", rows_of(shape, "K")), Tensor("dy", "input", rows_of(shape)), w

    def terms(self, shape: Shape) -> int:
        return shape["N"]

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"dx": arrays["dy"] @ arrays["w"].T}


class GemmGradWeights(_Backward):
    name = "gemm_grad_weights"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        return (
            Tensor("dw", "output", matrix_of(shape)),
            Tensor("dbias", "output", {"column": shape["N"]}),
            Tensor("dy", "input", rows_of(shape), scale=shape["B"] ** -0.5),
            Tensor("x", "input", rows_of(shape, "K")),
        )

    def terms(self, shape: Shape) -> int:
        return shape["B"]

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {"dw": arrays["x"].T @ arrays["dy"], "dbias": arrays["dy"].sum(axis=0)}


class GemmDescend(GemmGradWeights):
    """The gradient of the weights and the step down it, fused, so that the gradient is never stored."""

    name = "gemm_descend"

    def tensors(self, shape: Shape) -> tuple[Tensor, ...]:
        dw, dbias, dy, x = super().tensors(shape)
        outputs = Tensor("new_w", "output", dw.axes), Tensor("new_bias", "output", dbias.axes)
        return *outputs, dy, x, Tensor("w", "input", dw.axes), Tensor("bias", "input", dbias.axes), RATES

    def reference(self, shape: Shape, arrays: Mapping[str, Array]) -> dict[str, Array]:
        grads = super().reference(shape, arrays)
        return {
            f"new_{name}": descended(arrays[name], grads[f"d{name}"], arrays["rates"])
            for name in ("w", "bias")
        }
