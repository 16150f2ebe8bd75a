"""Turns a PyTorch module into one .tosa file, through ExecuTorch's Arm backend."""

import copy
import json
import operator
import os
import struct
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from .errors import Error, InputError

try:
    import torch
    from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from tosa.TosaGraph import TosaGraph
except ModuleNotFoundError as missing:
    raise ImportError(f"exporting needs {missing.name}: install tosavk with its [torch] extra") from missing

Inputs: TypeAlias = torch.Tensor | Sequence[torch.Tensor]

# Floating-point models need the integer profile too, for their token ids and masks.
_TARGETS = {"float32": "TOSA-1.0+INT+FP", "float16": "TOSA-1.0+INT+FP", "int8": "TOSA-1.0+INT"}


class ExportError(Error, ValueError):
    """The module cannot become one TOSA graph."""


def export(
    module: torch.nn.Module,
    example_inputs: Inputs,
    path: str | os.PathLike[str],
    *,
    dtype: str | torch.dtype = "float32",
    calibration: Iterable[Inputs] | None = None,
) -> None:
    """Writes `module`, in evaluation mode and for the shapes of `example_inputs`, to `path`.

    `dtype` is "float32", "float16" or "int8". Floating-point inputs and outputs take that type, and
    int64 ones become int32. "int8" needs `calibration`, batches like `example_inputs`, and also writes
    the scales of the inputs and outputs to `path` + ".json". `module` itself is left unchanged.

    Raises ExportError, and writes nothing, unless the whole module becomes one graph.
    """
    kind = str(dtype).removeprefix("torch.")
    if kind not in _TARGETS:
        raise InputError(f"dtype must be one of {', '.join(_TARGETS)}, not {dtype!r}")
    if (kind == "int8") != (calibration is not None):
        raise InputError('dtype "int8" needs calibration batches, and no other dtype takes them')
    path = Path(path)
    # Made first, so that a folder we cannot write to fails before the slow part.
    with tempfile.TemporaryDirectory(dir=path.parent) as staging, torch.no_grad(), _attention_in_fp16():
        floats = torch.float16 if kind == "float16" else torch.float32
        inputs = _narrowed(example_inputs, floats)
        target = TosaCompileSpec(_TARGETS[kind])
        traced = _trace(copy.deepcopy(module).eval().to("cpu", floats), inputs)
        if calibration is not None:
            traced = _quantize(traced, inputs, target, (_narrowed(batch, floats) for batch in calibration))
        graph, scales = _lower(torch.export.export(traced, inputs), target)

        side_file = Path(f"{path}.json")
        Path(staging, "graph").write_bytes(graph)
        Path(staging, "scales").write_text(json.dumps(scales, indent=2) + "\n")
        Path(staging, "graph").replace(path)
        if calibration is not None:
            Path(staging, "scales").replace(side_file)
        else:
            side_file.unlink(missing_ok=True)  # An earlier INT8 export's scales do not fit this graph.


@contextmanager
def _attention_in_fp16() -> Iterator[None]:
    """PyTorch otherwise writes an FP16 model's attention in FP32, which no matrix unit may run."""
    before = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(before)


def _narrow(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype != torch.int64:
        return tensor
    narrow = tensor.to(torch.int32)
    if not torch.equal(narrow.to(torch.int64), tensor):
        raise ExportError("an int64 tensor holds a value past 32 bits, the widest integer of TOSA 1.0")
    return narrow


def _narrowed(inputs: Inputs, floats: torch.dtype) -> tuple[torch.Tensor, ...]:
    tensors = (inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs)
    for index, tensor in enumerate(tensors):
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"input {index} is a {type(tensor).__name__}, not a torch.Tensor")
    # Copied, because the tracer takes one tensor given twice for one input; and in row-major order,
    # because the backend gives a channels-last example's graph another input shape.
    copies = (t.detach().to("cpu", copy=True, memory_format=torch.contiguous_format) for t in tensors)
    return tuple(t.to(floats) if t.is_floating_point() else _narrow(t) for t in copies)


def _trace(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> torch.fx.GraphModule:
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


def _quantize(
    traced: torch.fx.GraphModule,
    inputs: tuple[torch.Tensor, ...],
    target: TosaCompileSpec,
    batches: Iterable[tuple[torch.Tensor, ...]],
) -> torch.fx.GraphModule:
    quantizer = TOSAQuantizer(target)
    quantizer.set_global(get_symmetric_quantization_config())
    observed = prepare_pt2e(torch.export.export(traced, inputs).module(check_guards=False), quantizer)
    wanted, index = [[*tensor.shape] for tensor in inputs], -1
    for index, batch in enumerate(batches):
        if (given := [[*tensor.shape] for tensor in batch]) != wanted:
            raise InputError(f"calibration batch {index} has shapes {given}, but the example has {wanted}")
        observed(*batch)
    if index < 0:
        raise InputError("calibration holds no batch")
    quantized: torch.fx.GraphModule = convert_pt2e(observed)
    return quantized


def _operator_name(node: torch.fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def _scale(node: torch.fx.Node) -> dict[str, Any] | None:
    """The scale of a node that converts between the caller's floats and the graph's INT8."""
    if node.op != "call_function" or "quantize_per_tensor" not in _operator_name(node):
        return None
    return {"scale": node.args[1], "zero_point": node.args[2]}


def _lower(program: torch.export.ExportedProgram, target: TosaCompileSpec) -> tuple[bytes, dict[str, Any]]:
    """The TOSA file, and the scale of each of its inputs and outputs (None where there is none)."""
    lowered = to_edge_transform_and_lower(
        program,
        partitioner=[TOSAPartitioner(target)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    ).exported_program()
    calls = [node for node in lowered.graph.nodes if node.op == "call_function"]
    graphs = [node for node in calls if node.target == torch.ops.higher_order.executorch_call_delegate]
    rest = [node for node in calls if node not in graphs and node.target != operator.getitem]
    if left_out := Counter(_operator_name(node) for node in rest if not _scale(node)):
        listed = ", ".join(name if n == 1 else f"{name} ({n} times)" for name, n in sorted(left_out.items()))
        raise ExportError(f"these operators have no TOSA form and were left out of the graph: {listed}")
    if len(graphs) != 1:
        raise ExportError(f"the module became {len(graphs)} TOSA graphs, not one")

    handle, *arguments = graphs[0].args
    sources = [(node.args[0] if _scale(node) else node).name for node in arguments]
    names = list(lowered.graph_signature.user_inputs)
    if unused := [name for name in names if name not in sources]:
        raise ExportError(f"no output depends on these inputs: {', '.join(unused)}")
    if extra := list(Counter(sources) - Counter(names)):
        raise ExportError(f"the graph would need these as further inputs: {', '.join(extra)}")
    input_order = [sources.index(name) for name in names]

    results = lowered.graph.output_node().args[0]
    output_order = []
    for index, node in enumerate(results):
        item = node.args[0] if isinstance(node, torch.fx.Node) and _scale(node) else node
        if getattr(item, "target", None) != operator.getitem or item.args[1] in output_order:
            raise ExportError(f"output {index} is a constant, an input or a repeat of another output")
        output_order.append(item.args[1])

    graph = _relabel(
        getattr(lowered.graph_module, handle.target).processed_bytes, names, input_order, output_order
    )
    scales = {
        "inputs": [_scale(arguments[index]) for index in input_order],
        "outputs": [_scale(node) for node in results],
    }
    return graph, scales


def _relabel(graph: bytes, names: list[str], input_order: list[int], output_order: list[int]) -> bytes:
    """Gives the graph the module's input names and its order of inputs and outputs.

    The backend keeps neither. A FlatBuffer refers to a string by a forward distance, so new strings can
    go at its end, and no weight has to be parsed or moved.
    """
    data = bytearray(graph)
    block = TosaGraph.GetRootAs(graph).Regions(0).Blocks(0)

    def references(table: Any, slot: int) -> range:
        field = table._tab.Offset(4 + 2 * slot)
        start = table._tab.Vector(field) if field else 0
        return range(start, start + 4 * table._tab.VectorLen(field), 4) if field else range(0)

    def point(reference: int, position: int) -> None:
        struct.pack_into("<I", data, reference, position - reference)

    inputs, outputs = references(block, 3), references(block, 4)
    renamed = {}
    for reference, name, index in zip(inputs, names, input_order, strict=True):
        data += bytes(-len(data) % 4)
        renamed[block.Inputs(index)] = len(data)
        point(reference, len(data))
        data += struct.pack("<I", len(name.encode())) + name.encode() + b"\0"
    for reference, index in zip(outputs, output_order, strict=True):
        point(reference, block._tab.Indirect(outputs[index]))
    tensors = (block.Tensors(index)._tab for index in range(block.TensorsLength()))
    uses = [tensor.Pos + tensor.Offset(4) for tensor in tensors]
    uses += [use for index in range(block.OperatorsLength()) for use in references(block.Operators(index), 3)]
    for reference in uses:
        if (position := renamed.get(block._tab.String(reference))) is not None:
            point(reference, position)
    return bytes(data)
