"""A winner as a Python callable."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.layers import find_problem
from experiments.winners import Choice, applicable_variants
from kernellab.export.arguments import Layout, check_apart, check_array, checked_weights
from kernellab.export.choice import choices, choose
from kernellab.export.libraries import dtype_name, library_of, to_numpy
from tuner.compile import build
from tuner.devices.cuda.card import Card, obstacle, visible_cards
from tuner.runtime.launch import View
from tuner.verdict import Rejected
from variants import Operation, Problem, UserError, load_variant, render
from variants.model.operation import Array

if TYPE_CHECKING:
    from kernellab.export.launcher import Launcher

CANDIDATES = 3  # in each precision


class TunedLayer:
    """One layer at one batch, with its weights. `tuned_layer` makes one."""

    def __init__(self, problem: Problem, choice: Choice, device: int, launch: "Launcher") -> None:
        self.problem, self.choice, self.device = problem, choice, device
        self._launch = launch
        self._layouts = {name: Layout.of(problem, name, device) for name in problem.tensors}
        self._sizes = {
            n: (launch.source.bytes_of(n), problem.dtype_of(t)) for n, t in problem.tensors.items()
        }
        self._first, *others = (tensor.name for tensor in problem.with_role("input"))
        self._others = set(others)
        self._outputs = [tensor.name for tensor in problem.with_role("output")]
        self._fresh = [tensor.name for tensor in problem.with_role("output") if not tensor.is_updated]

    def __repr__(self) -> str:
        return f"TunedLayer({self.problem}, {self.choice.variant.name}, {self.choice.config})"

    def __call__(self, first: Any = None, /, out: Any = None, **inputs: Any) -> Any:
        """Queues the layer on the current stream of its inputs' library. All but the first go by name.

        Returns `out`, or a new array of that library. Where there are several outputs, that is a tuple. An
        input that is updated in place is among those returned, but not in `out`.
        """
        if first is None:  # it may go by its own name too, or as x
            first = inputs.pop(self._first if self._first in inputs else "x", None)
        if inputs.keys() != self._others:
            wanted, given = (", ".join(sorted(names)) or "nothing" for names in (self._others, inputs))
            raise UserError(f"Besides {self._first}, {self.problem.workload} takes {wanted}, not {given}.")
        return self._queue({self._first: first, **inputs}, out)

    def with_weights(self, arrays: Mapping[str, Any]) -> Any:
        """Takes inputs and weights by name, and prepares the weights first. Later calls must bring theirs."""
        return self._queue(dict(arrays), None)

    def _queue(self, arrays: dict[str, Any], out: Any) -> Any:
        first, views = arrays[self._first], dict[str, View]()
        library = library_of(first)

        def view_of(name: str, label: str, array: Any) -> View:
            if type(array) is not type(first) and type(library_of(array)) is not type(library):
                raise UserError(
                    f"{self._first} and {label} belong to different libraries, and so streams. Use one."
                )
            layout, address = library.describe(array)
            check_array(label, layout, address, self._layouts[name])
            return View(address, *self._sizes[name])

        for name, array in arrays.items():
            views[name] = view_of(name, name, array)
        if out is None:
            for name in self._fresh:
                arrays[name] = library.empty(self._layouts[name])
                views[name] = View(library.address(arrays[name]), *self._sizes[name])
        else:
            if len(outs := out if isinstance(out, tuple) else (out,)) != len(self._fresh):
                raise UserError(
                    f"out must hold {', '.join(self._fresh) or 'nothing: the layer works in place'}."
                )
            for name, array in zip(self._fresh, outs, strict=True):
                arrays[name], view = array, view_of(name, "out", array)
                for other, used in views.items():
                    check_apart(other, used, view)
                views[name] = view
        self._launch(views, library.current_stream(self.device))
        return arrays[self._outputs[0]] if len(self._outputs) == 1 else tuple(map(arrays.get, self._outputs))

    def validate(self) -> None:
        """Holds the kernel to the float64 reference, on random data. Raises Rejected if it is wrong."""
        self._launch.validate()


def tuned_layer(
    layer: str | Operation, weight: Any = None, bias: Any = None, *, batch: int | None = None,
    precision: str | None = None, results: str | Path = "results", dtype: Any = None,
    layout: str | None = None, variant: str | Path | None = None, **weights: Any,
) -> TunedLayer:  # fmt: skip
    """Returns the layer's winner, compiled and validated, with a copy of NumPy, CuPy or PyTorch weights.

    `weight` and `bias` are the operation's first two weights; any may also go by its own name. The layer
    lives on their GPU or, for weights on the host, on the current one.
    """
    problem = find_problem(layer, batch, precision, dtype=dtype and dtype_name(dtype), layout=layout)
    if not problem.with_role("input"):
        raise UserError(f"{problem.workload} has no input to be called with. Use `export` for it.")
    in_order = [(None, -1) if array is None else to_numpy(array) for array in (weight, bias)]
    by_name = {name: to_numpy(array) for name, array in weights.items()}
    arrays = checked_weights(problem, [a for a, _ in in_order], {n: a for n, (a, _) in by_name.items()})
    card = _card(max(device for _, device in (*in_order, *by_name.values())))

    from kernellab.export.launcher import Launcher  # it needs CuPy

    chosen = load_variant(variant, problem.operation.name) if variant else None
    choice, binary = choose(problem, results, card.arch, chosen)
    try:
        (launcher := Launcher(card, binary, arrays)).validate()
    except Rejected as rejected:
        raise UserError(
            f"{choice.variant.name} with {choice.config} fails on the {card.name}. "
            f"Sweep {problem} on this card.\n{rejected}"
        ) from None
    return TunedLayer(problem, choice, card.index, launcher)


def candidate_layers(
    problems: Sequence[Problem], weights: Mapping[str, Array], device: int, results: str | Path
) -> list[TunedLayer]:
    """Returns each problem's most promising kernels that this card can run. They are not yet validated."""
    card, layers = _card(device), []

    from kernellab.export.launcher import Launcher

    with ThreadPoolExecutor() as threads:
        builds = [
            (
                problem,
                choice,
                threads.submit(build, render(choice.variant, problem, choice.config, card.arch)),
            )
            for problem in problems
            if applicable_variants(problem, card.arch)
            for choice in islice(choices(problem, results, card.arch), CANDIDATES)
        ]
    for problem, choice, binary in builds:
        with suppress(Rejected, MemoryError):
            layers.append(TunedLayer(problem, choice, card.index, Launcher(card, binary.result(), weights)))
    return layers


def _card(device: int) -> Card:
    if reason := obstacle():
        raise UserError(f"A tuned layer runs on a GPU. {reason}")

    from kernellab.export.launcher import current_device

    if reason := obstacle(index := device if device >= 0 else current_device()):
        raise UserError(reason)
    return visible_cards()[index]
