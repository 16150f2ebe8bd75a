"""Traces a PyTorch module into a graph that ExecuTorch's Arm backend takes whole."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from .errors import ExportError

Inputs: TypeAlias = torch.Tensor | Sequence[torch.Tensor]


def _narrow(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype != torch.int64:
        return tensor
    narrow = tensor.to(torch.int32)
    if not torch.equal(narrow.to(torch.int64), tensor):
        raise ExportError("an int64 tensor holds a value past 32 bits, the widest integer of TOSA 1.0")
    return narrow


def narrowed(inputs: Inputs, floats: torch.dtype) -> tuple[torch.Tensor, ...]:
    tensors = (inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs)
    for index, tensor in enumerate(tensors):
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"input {index} is a {type(tensor).__name__}, not a torch.Tensor")
    # Copied, because the tracer takes one tensor given twice for one input; and in row-major order,
    # because the backend gives a channels-last example's graph another input shape.
    copies = (t.detach().to("cpu", copy=True, memory_format=torch.contiguous_format) for t in tensors)
    return tuple(t.to(floats) if t.is_floating_point() else _narrow(t) for t in copies)


def trace(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> torch.fx.GraphModule:
    """The module's graph, with no int64 left in it: the backend would leave those operators out."""
    traced = torch.export.export(module, inputs).module(check_guards=False)
    for node in list(traced.graph.nodes):
        if node.target == torch.ops.aten._assert_tensor_metadata.default:
            traced.graph.erase_node(node)
    _fold_index_arithmetic(traced)
    for node in traced.graph.nodes:
        node.args, node.kwargs = torch.fx.node.map_aggregate(
            (node.args, node.kwargs), lambda arg: torch.int32 if arg is torch.int64 else arg
        )
    _make_outputs_row_major(traced)
    traced.graph.eliminate_dead_code()
    traced.recompile()
    return traced


def _make_outputs_row_major(traced: torch.fx.GraphModule) -> None:
    """The backend would give an output the shape that it has in memory, and not the one it has to PyTorch."""
    output = traced.graph.output_node()
    for result in output.all_input_nodes:
        value = result.meta.get("val")
        if isinstance(value, torch.Tensor) and not value.is_contiguous():
            with traced.graph.inserting_before(output):
                dense = traced.graph.call_function(torch.ops.aten.contiguous.default, (result,))
            output.replace_input_with(result, dense)


def _fold_index_arithmetic(traced: torch.fx.GraphModule) -> None:
    """Turns what depends on neither inputs nor weights, such as positions and masks, into buffers."""
    known: dict[torch.fx.Node, Any] = {}
    changed_in_place = {
        node.args[0]
        for node in traced.graph.nodes
        if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
    }
    for node in list(changed_in_place):  # A write through a view changes its base too.
        while isinstance(node, torch.fx.Node) and node.all_input_nodes:
            node = node.all_input_nodes[0]
            changed_in_place.add(node)
    for node in traced.graph.nodes:
        if node in changed_in_place:
            continue
        if node.op == "get_attr":
            value = operator.attrgetter(node.target)(traced)
            if isinstance(value, torch.Tensor) and not value.is_floating_point():
                known[node] = value
        elif node.op == "call_function" and not node.is_impure() and known.keys() >= {*node.all_input_nodes}:
            args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), known.__getitem__)
            known[node] = node.target(*args, **kwargs)
    for node, value in known.items():
        if isinstance(value, torch.Tensor) and any(user not in known for user in node.users):
            name = f"folded_{node.name}"
            traced.register_buffer(name, _narrow(value).clone(memory_format=torch.contiguous_format))
            with traced.graph.inserting_before(node):
                node.replace_all_uses_with(traced.graph.get_attr(name), lambda user: user not in known)
