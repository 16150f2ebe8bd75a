"""Traces a stepper to ONNX with no weights, for any number of tokens and any context.

Time grows with the operators that are traced, so a layer that repeats another is traced as one mark. Marks
also stand before and after the first layer of each kind, and the nodes between those are then copied.
"""

import copy
import io
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import redirect_stderr
from functools import partial
from typing import Any

import onnx_ir as ir
import torch
from onnx.helper import make_node

import onnx

from ..._pytorch.translation import translate
from . import experts
from .layers import EXAMPLE_TOKENS, Repeats, map_output, own_names, wrapping
from .stepper import LONGEST_CONTEXT, Stepper

_MARKS = "marks"  # Their domain.
_RESULTS = ("best", "logits")


def trace(stepper: Stepper, context: int, repeats: Repeats) -> tuple[onnx.ModelProto, range]:
    """Gives a graph, and the contexts for which the model takes the path that it took for `context`.

    The graph's inputs are the words and the state. It reads parameters and buffers, and defines none.
    """
    left_out = own_names(repeats)
    state = stepper.blank_state(context, left_out)
    # Nothing touches these, so they take no memory.
    weights = {
        name: torch.empty(tensor.shape, dtype=tensor.dtype)
        for name, tensor in (*stepper.named_parameters(), *stepper.named_buffers())
        if name not in left_out and name not in stepper.state
    }

    def run_layer(name: str, forward: Callable[[torch.Tensor], Any], hidden: torch.Tensor) -> Any:
        if name in repeats:
            return repeats[name].result(_mark("Repeat", name, hidden))
        return map_output(partial(_mark, "Output", name), forward(_mark("Input", name, hidden)))

    class Flat(torch.nn.Module):
        def forward(self, words: torch.Tensor, given: Any, old: Any) -> tuple[torch.Tensor, ...]:
            new = {name: tensor.clone() for name, tensor in old.items()}
            results = torch.func.functional_call(stepper, given | new, words)
            return *(results[name] for name in _RESULTS), *new.values()

    inputs = stepper.words([0] * EXAMPLE_TOKENS), weights, state
    dynamic = torch.export.Dim.DYNAMIC
    axes = {name: {i: dynamic for i, size in enumerate(stepper.state[name]) if not size} for name in state}
    dims = {0: dynamic}, dict.fromkeys(weights), axes

    def export() -> torch.export.ExportedProgram:
        with redirect_stderr(io.StringIO()):  # When it fails, it prints the whole graph so far.
            return torch.export.export(Flat(), inputs, dynamic_shapes=dims, strict=False)

    marked = {*repeats, *(repeat.original for repeat in repeats.values())}
    with experts.applied(stepper.model), wrapping(stepper, marked, run_layer):
        program = translate(export, ["words", *weights], _RESULTS, state)

    model = _bare(ir.to_proto(program.model), weights)
    experts.rank_by_logits(model.graph)
    _unroll(model.graph, repeats)
    return model, _contexts(program.exported_program)


def _contexts(program: torch.export.ExportedProgram) -> range:
    """A bound on the count of tokens is one on the context too, since a block may be as long as that."""
    least, most = 1, LONGEST_CONTEXT
    words, *others = (node.meta["val"] for node in program.graph.find_nodes(op="placeholder"))
    for tensor in words, *others:
        for size in (size for size in tensor.shape if isinstance(size, torch.SymInt)):
            bounds = size.node.shape_env.bound_sympy(size.node.expr)
            further = size.node.hint - EXAMPLE_TOKENS if tensor is words else 0
            most = int(min(most, bounds.upper - further))
            least = least if tensor is words else max(least, int(bounds.lower))
    return range(least, most + 1)


def _mark(kind: str, layer: str, x: torch.Tensor) -> torch.Tensor:
    return torch.onnx.ops.symbolic(
        f"{_MARKS}::{kind}", [x], {"layer": layer}, dtype=x.dtype, shape=x.shape, version=1
    )


def _bare(model: onnx.ModelProto, weights: Collection[str]) -> onnx.ModelProto:
    """With no input for the weights, and none of the exporter's notes, which name this machine's files."""
    graph = model.graph
    _keep(graph.input, lambda each: each.name not in weights)
    _keep(model.opset_import, lambda each: each.domain != _MARKS)
    graph.ClearField("value_info")
    nodes = (inner for node in graph.node for inner in _with_nested(node))
    for part in model, graph, *graph.input, *graph.output, *graph.initializer, *nodes:
        part.ClearField("metadata_props")
    return model


def _keep(items: Any, is_kept: Callable[[Any], bool]) -> None:
    for index in reversed(range(len(items))):
        if not is_kept(items[index]):
            del items[index]


def _unroll(graph: onnx.GraphProto, repeats: Repeats) -> None:
    """Replaces each mark."""
    traced = [*map(copy.deepcopy, graph.node)]
    marks = {(node.op_type, node.attribute[0].s.decode()): node for node in traced if node.domain == _MARKS}
    ports = {port.name: port for port in (*graph.input, *graph.output)}
    del graph.node[:]
    for node in traced:
        if node.domain != _MARKS:
            graph.node.append(node)
            continue
        layer, source = node.attribute[0].s.decode(), node.input[0]
        if node.op_type == "Repeat":
            repeat = repeats[layer]
            names = repeat.names | {f"{old}.next": f"{new}.next" for old, new in repeat.names.items()}
            for old, new in ((old, new) for old, new in names.items() if old in ports):
                side = graph.input if old in repeat.names else graph.output
                side.append(ports[old])
                side[-1].name = new
            names[marks["Input", repeat.original].output[0]] = source
            graph.node.extend(_copies(traced, layer, names))
            source = names[marks["Output", repeat.original].input[0]]
        graph.node.append(make_node("Identity", [source], node.output))


def _copies(nodes: Iterable[onnx.NodeProto], layer: str, names: dict[str, str]) -> Iterator[onnx.NodeProto]:
    """Of the nodes that depend on `names`, up to the next marks. Their results are added to `names`."""
    changed = set(names)
    for node in nodes:
        # All layers of a kind have the same shapes.
        if node.domain == _MARKS or node.op_type in ("Shape", "Size") or changed.isdisjoint(reads(node)):
            continue
        for name in filter(None, node.output):
            names.setdefault(name, f"{layer}/{name}")
            changed.add(name)
        twin = copy.deepcopy(node)
        twin.name = f"{layer}/{node.name}"
        twin.output[:] = [names.get(name, name) for name in twin.output]
        for inner in _with_nested(twin):
            inner.input[:] = [names.get(name, name) for name in inner.input]
        yield twin


def reads(node: onnx.NodeProto) -> Iterator[str]:
    return (name for inner in _with_nested(node) for name in inner.input)


def _with_nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_nested(inner)
