"""The elementwise work before a 1×1 convolution, which its kernel can do as it loads the input."""

from dataclasses import dataclass

from torch.fx import Node

from kernellab.pytorch.graph.activation import FORMULAS, Activation
from kernellab.pytorch.graph.capture import Captured, name_of, value
from kernellab.pytorch.graph.rewrites import scale_and_shift


@dataclass(frozen=True)
class Prologue:
    inputs: dict[str, Node]  # x and its factors, by the names that `scaled_conv` gives them
    activation: Activation

    @staticmethod
    def before(captured: Captured, x: Node) -> "Prologue | None":
        """Finds a scaling and any activation after it that lead to x, if only one layer needs them."""
        scaled = x
        while not (inputs := _factors(captured, scaled)):
            if name_of(scaled) not in FORMULAS:
                return None
            scaled = scaled.args[0]
        activation, chain = Activation.after(scaled)
        return Prologue(inputs, activation) if [scaled, *chain][-1] is x and len(x.users) == 1 else None

    @property
    def flags(self) -> dict[str, int]:
        has = {
            "NORM": "scale" in self.inputs,
            "GATED": "gate" in self.inputs,
            "RECTIFIED": self.activation.steps,
        }
        return {flag: int(bool(is_there)) for flag, is_there in has.items()}


def _factors(captured: Captured, node: Node) -> dict[str, Node]:
    """Returns nothing unless the node is a BatchNorm, or has a factor for each image and channel."""
    y = value(node)
    if y.dim() != 4:
        return {}
    if node.target is scale_and_shift:
        scale, shift = (captured.reshaped(factor, y.shape[1:2]) for factor in node.args[1:3])
        return {"x": node.args[0], "scale": scale, "shift": shift}
    if name_of(node) == "mul" and len(node.all_input_nodes) == 2:
        gate, x = sorted(node.all_input_nodes, key=lambda each: value(each).numel())
        forms = [(value(each).shape, value(each).dtype) for each in (x, gate)]
        if forms == [(y.shape, y.dtype), ((*y.shape[:2], 1, 1), y.dtype)]:
            return {"x": x, "gate": captured.reshaped(gate, y.shape[:2])}
    return {}
