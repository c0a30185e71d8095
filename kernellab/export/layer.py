"""A winner as a Python callable."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from experiments.layers import find_problem
from experiments.winners import Choice
from kernellab.export.arguments import Layout, check_apart, check_array, checked_weights
from kernellab.export.choice import check_operation, choose
from kernellab.export.libraries import library_of, to_numpy
from tuner.compile import build
from tuner.devices.cuda.card import obstacle, visible_cards
from tuner.verdict import Rejected
from variants import Problem, UserError, render


class TunedLayer:
    """One layer at one batch, with its weights. `tuned_layer` makes one."""

    def __init__(
        self, problem: Problem, choice: Choice, device: int, launch: Callable[[int, int, int], None]
    ) -> None:
        self.problem, self.choice, self.device = problem, choice, device
        self._launch = launch
        self._x, self._y = Layout.of(problem, "x", device), Layout.of(problem, "y", device)
        self._x_bytes, self._y_bytes = problem.bytes_of("input"), problem.bytes_of("output")

    def __repr__(self) -> str:
        return f"TunedLayer({self.problem}, {self.choice.variant.name}, {self.choice.config})"

    def __call__(self, x: Any, out: Any = None) -> Any:
        """Queues the layer on the current stream of x's library. Returns `out`, or a new array like x."""
        library = library_of(x)
        layout, x_address = library.describe(x)
        check_array("x", layout, x_address, self._x)
        if out is None:
            out = library.empty(self._y.shape, like=x)
        elif type(library_of(out)) is not type(library):
            raise UserError("x and out belong to different libraries, and so streams. Use one for both.")
        layout, out_address = library.describe(out)
        check_array("out", layout, out_address, self._y)
        check_apart(x_address, self._x_bytes, out_address, self._y_bytes)
        self._launch(out_address, x_address, library.current_stream(self.device))
        return out


def tuned_layer(
    layer: str,
    weight: Any,
    bias: Any = None,
    *,
    batch: int,
    precision: str = "fp32",
    results: str | Path = "results",
) -> TunedLayer:
    """The layer's winner, compiled and validated, with a copy of these NumPy, CuPy or PyTorch weights.

    It lives on the weight's GPU or, for a weight on the host, on the current one.
    """
    problem = find_problem(layer, batch, precision)
    check_operation(problem)
    values, device = to_numpy(weight)
    weights = checked_weights(problem, values, None if bias is None else to_numpy(bias)[0])
    if reason := obstacle():
        raise UserError(f"A tuned layer runs on a GPU. {reason}")

    from kernellab.export.launcher import Launcher, borrowed, current_device  # it needs CuPy

    if reason := obstacle(index := device if device >= 0 else current_device()):
        raise UserError(reason)
    card = visible_cards()[index]
    choice = choose(problem, results, card.arch)
    try:
        binary = build(render(choice.variant, problem, choice.config, card.arch))
        with borrowed(card) as gpu:
            return TunedLayer(problem, choice, card.index, Launcher(gpu, binary, weights))
    except Rejected as rejected:
        raise UserError(
            f"{choice.variant.name} with {choice.config} fails on the {card.name}. "
            f"Sweep {problem} on this card.\n{rejected}"
        ) from None
