"""Turns a PyTorch module into one .tosa file, through ExecuTorch's Arm backend."""

import copy
import operator
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import ExportError, InputError
from .scales import Quantization, format_scales, scales_path

try:
    import torch
    from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    from ._relabeling import relabel
    from ._tracing import Inputs, narrowed, trace
except ModuleNotFoundError as missing:
    raise ImportError(f"exporting needs {missing.name}: install tosavk with its [torch] extra") from missing

# Floating-point models need the integer profile too, for their token ids and masks.
_TARGETS = {"float32": "TOSA-1.0+INT+FP", "float16": "TOSA-1.0+INT+FP", "int8": "TOSA-1.0+INT"}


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
    the scales of the inputs and outputs to `path` + ".scales.json". `module` is left unchanged.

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
        inputs = narrowed(example_inputs, floats)
        target = TosaCompileSpec(_TARGETS[kind])
        traced = trace(copy.deepcopy(module).eval().to("cpu", floats), inputs)
        if calibration is not None:
            traced = _quantize(traced, inputs, target, (narrowed(batch, floats) for batch in calibration))
        graph, scales = _lower(torch.export.export(traced, inputs), target)

        Path(staging, "graph").write_bytes(graph)
        Path(staging, "scales").write_text(scales)
        Path(staging, "graph").replace(path)
        if calibration is not None:
            Path(staging, "scales").replace(scales_path(path))
        else:
            scales_path(path).unlink(missing_ok=True)  # An earlier export's do not fit this graph.


@contextmanager
def _attention_in_fp16() -> Iterator[None]:
    """PyTorch otherwise writes an FP16 model's attention in FP32, which no matrix unit may run."""
    before = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(before)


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


def _scale(node: torch.fx.Node) -> Quantization | None:
    """The scale of a node that converts between the caller's floats and the graph's INT8."""
    if node.op != "call_function" or "quantize_per_tensor" not in _operator_name(node):
        return None
    return Quantization(*node.args[1:3])


def _lower(program: torch.export.ExportedProgram, target: TosaCompileSpec) -> tuple[bytes, str]:
    """The TOSA file, and the text of the file of its scales."""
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

    graph = relabel(
        getattr(lowered.graph_module, handle.target).processed_bytes, names, input_order, output_order
    )
    inputs = [_scale(arguments[index]) for index in input_order]
    return graph, format_scales(graph, inputs, [_scale(node) for node in results])
