"""A model as a graph of ATen operations that change nothing in place, with its weights as constants."""

import warnings
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten


class Unsupported(Exception):
    """Why a model, or one call of it, stays with PyTorch."""


class Captured:
    """The graph takes the leaves of a call's arguments, and gives those of its result."""

    def __init__(self, model: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        program = _exported(model, args, keywords)
        signature = program.graph_signature
        if any(spec.kind != OutputKind.USER_OUTPUT for spec in signature.output_specs):
            advice = ". Call model.eval()" * model.training
            raise Unsupported(f"it changes its buffers or inputs in place{advice}")
        self.graph: Graph = program.graph
        self.result_spec = program.call_spec.out_spec
        self.constants: dict[Node, Any] = {}
        stored = program.state_dict | program.constants
        for node, spec in zip(self.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
            if spec.kind != InputKind.USER_INPUT:
                self.constants[node] = stored[spec.target].detach()
        for node in self.graph.nodes:
            self._simplify(node)

    def module(self) -> Any:
        """Ends the rewriting. Its code drops each tensor after the last use, so that memory is reused."""
        root, graph = torch.nn.Module(), Graph()
        copies: dict[Node, Node] = {}
        for node in self.graph.nodes:
            if node not in self.constants:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            elif any(user not in self.constants for user in node.users):
                setattr(root, name := f"constant_{len(copies)}", self.constants[node])
                copies[node] = graph.get_attr(name)
        return torch.fx.GraphModule(root, graph)

    def _simplify(self, node: Node) -> None:
        if node.op == "get_attr" or isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat):
            raise Unsupported("its sizes or branches depend on the values of its tensors")
        if node.op != "call_function":
            return
        if node.target is aten._assert_tensor_metadata.default:
            self.graph.erase_node(node)
        elif node.target in (aten.view.default, aten._unsafe_view.default):
            node.target = aten.reshape.default  # a view may not suit the layout that we choose
        elif node.target is aten.clone.default and not node.kwargs:  # what is left of dropout
            node.replace_all_uses_with(node.args[0])
            self.graph.erase_node(node)
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if node.users and not is_random and all(each in self.constants for each in node.all_input_nodes):
            args, keywords = map_arg((node.args, node.kwargs), self.constants.__getitem__)
            self.constants[node] = node.target(*args, **keywords)


def _exported(model: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    # Copies, since one tensor that is passed twice would be taken for one input.
    args, keywords = tree_map_only(torch.Tensor, torch.clone, (args, keywords))
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.export.export(model, args, keywords, strict=False).run_decompositions({})
    except Exception as error:  # tracing runs the model's own code, which may raise anything
        raise Unsupported(f"torch.export cannot capture it ({first_line(error)})") from None


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
