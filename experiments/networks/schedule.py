"""A network as a list of calls: each an operation, with its tensors bound to named buffers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from experiments.winners import applicable_variants
from variants import Problem
from variants.cards import Architecture
from variants.library import has_kernels
from variants.model.operation import Shape
from variants.model.precision import PRECISIONS

# These hold a slice for each step, where every other buffer is used whole by each.
STREAMS = ("pixels", "labels", "key", "errors")


@dataclass(frozen=True)
class Call:
    part: str  # what profiles call it: "conv1", or "fc1.calc_grads"
    covers: tuple[str, ...]  # the parts of an unfused schedule whose work it does
    problem: Problem
    buffers: Mapping[str, str]  # the buffer of each of the problem's tensors


@dataclass
class Schedule:
    """The forward pass of one batch, or one step of training."""

    batch: int
    precision: str
    trains: bool = False
    calls: list[Call] = field(default_factory=list)

    def add(self, parts: str | Sequence[str], op: str, shape: Shape, /, **buffers: str) -> None:
        """Adds a call, which fuses the parts if there are several. `shape` may give a B of its own."""
        covers = (parts,) if isinstance(parts, str) else tuple(parts)
        name = "+".join(covers) if len(covers) <= 3 else f"{covers[0]} to {covers[-1]}"
        problem = Problem.of(op, {"B": self.batch, **shape}, self.precision_of(op))
        assert buffers.keys() == problem.tensors.keys(), f"{op} takes {list(problem.tensors)}"
        self.calls.append(Call(name, covers, problem, buffers))

    @property
    def operations(self) -> set[str]:
        return {call.problem.operation.name for call in self.calls}

    def has_kernels_on(self, arch: Architecture) -> bool:
        """A whole step in one kernel needs a card that holds all its blocks, and a batch that fits them."""
        return all(applicable_variants(call.problem, arch) for call in self.calls)

    def precision_of(self, op: str) -> str:
        """An operation that has no use for tensor cores stays in fp32."""
        is_idle = PRECISIONS[self.precision].allows_tensor_cores and not has_kernels(op, self.precision)
        return "fp32" if is_idle else self.precision

    def function(self, layer: str, function: str) -> str:
        """Returns a part's name. Inference has only one function for each layer."""
        return f"{layer}.{function}" if self.trains else layer
