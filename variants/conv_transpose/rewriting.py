"""A transposed convolution as a plain one.

Output o gets tap p of pixel i where o + PAD = i * STRIDE + p * DILATION. The outputs with one remainder of
(o + PAD) / STRIDE, called a phase, therefore use the same taps, and are a convolution of x at stride 1. All
phases are done at once, as further output channels, and then interleaved. At stride 1 there is one phase,
and only the weights have to be rearranged.
"""

from pathlib import Path
from typing import NamedTuple

from variants.borrowing import Rewrite
from variants.errors import UserError
from variants.model.epilogue import FLAGS
from variants.model.problem import Problem
from variants.source import Launch

THREADS = 256
BITS = {2: "unsigned short", 4: "unsigned", 8: "unsigned long long"}


class Axis(NamedTuple):
    """The plain convolution along the rows, or along the columns."""

    taps: int
    dilation: int
    pad: int
    skipped: int  # its interleaved outputs that come before the first of y


def axis_of(problem: Problem, side: str) -> Axis:
    shape = problem.shape
    taps, stride, pad, dilation = (shape[f"{name}_{side}"] for name in ("K", "STRIDE", "PAD", "DILATION"))
    reach = (taps - 1) * dilation // stride
    first, last = pad // stride, (shape[f"{side}_OUT"] - 1 + pad) // stride
    # Padding is the same on both sides, so the one that needs less gets outputs that nobody wants.
    padding = max(0, reach - first, last + 1 - shape[side])
    skipped = pad + (padding - reach) * stride
    return Axis(taps, dilation, padding, skipped) if stride == 1 else Axis(reach + 1, 1, padding, skipped)


def rewrite(problem: Problem) -> Rewrite:
    shape, rows, columns = problem.shape, axis_of(problem, "H"), axis_of(problem, "W")
    if shape["GAP"]:
        raise UserError("The convolution's kernels cannot leave a GAP in a transposed one.")
    sizes = {name: shape[name] for name in ("B", "C", "H", "W", "GROUPS", *FLAGS)}
    sizes["M"] = shape["M"] * shape["STRIDE_H"] * shape["STRIDE_W"]
    for side, axis in ("H", rows), ("W", columns):
        sizes |= {f"K_{side}": axis.taps, f"DILATION_{side}": axis.dilation, f"PAD_{side}": axis.pad}
    plain = Problem.of("conv", sizes, problem.precision.name, "", problem.dtype, problem.layout)

    def along(side: str, axis: Axis) -> str:
        given = (shape[f"{side}_OUT"], *(shape[f"{name}_{side}"] for name in ("K", "STRIDE", "DILATION")))
        numbers = (*given, axis.taps, plain.shape[f"{side}_OUT"], axis.skipped)
        return f"phases::Axis<{', '.join(map(str, numbers))}>"

    types = f"{BITS[problem.real.itemsize]}, {along('H', rows)}, {along('W', columns)}"
    names = {"w": "phase_w", "bias": "phase_bias"}
    channels = shape["M"] // shape["GROUPS"], shape["C"] // shape["GROUPS"]
    weights = plain.tensors["w"].size
    arrange = _launch(f"arrange<{types}>", weights, "phase_w", "phase_bias", "w", "bias", *channels, weights)
    before: tuple[Launch, ...] = ()
    after: tuple[Launch, ...] = ()
    if plain.tensors["y"].shape != problem.tensors["y"].shape:
        names["y"], layer = "phase_y", f"{types}, {shape['M']}, {int(problem.layout == 'nhwc')}"
        outputs, places = problem.tensors["y"].size, plain.tensors["y"].size
        vectors = -(-outputs * problem.real.itemsize // 16)
        after = (_launch(f"interleave<{layer}>", vectors, "y", "phase_y", outputs),)
        if shape["RESIDUAL"]:
            names["residual"] = "phase_residual"
            before = (_launch(f"separate<{layer}>", places, "phase_residual", "residual", places),)
    workspaces = {workspace: plain.tensors[name].size for name, workspace in names.items()}
    code = Path(__file__).with_name("phases.cuh")
    return Rewrite(plain, names, workspaces, code=code, prepare=(arrange,), before=before, after=after)


def _launch(kernel: str, threads: int, *args: str | int) -> Launch:
    return Launch(f"phases::{kernel}", args, (-(-threads // THREADS), 1, 1), (THREADS, 1, 1))
