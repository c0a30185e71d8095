"""The gradient at a convolution's input is the transposed convolution of dy, with the same weights."""

from variants.borrowing import Rewrite
from variants.model.problem import Problem


def rewrite(problem: Problem) -> Rewrite:
    shape = problem.shape
    sizes = {"B": shape["B"], "C": shape["M"], "M": shape["C"], "GROUPS": shape["GROUPS"]}
    for side in "HW":
        settings = {f"{name}_{side}": shape[f"{name}_{side}"] for name in ("K", "STRIDE", "PAD", "DILATION")}
        taps, stride, pad, dilation = settings.values()
        unreached = (shape[side] + 2 * pad - dilation * (taps - 1) - 1) % stride
        sizes |= {side: shape[f"{side}_OUT"], f"OUTPUT_PAD_{side}": unreached, **settings}
    transposed = Problem.of(
        "conv_transpose", sizes, problem.precision.name, "", problem.dtype, problem.layout
    )
    names = {"y": "dx", "x": "dy", "bias": "no_bias"}
    return Rewrite(transposed, names, {"no_bias": shape["C"]}, zeroed=("no_bias",))
