"""Quantizes an FP32 ONNX model to INT8, with ONNX Runtime's calibration."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes
from onnxruntime import quantization
from onnxruntime.quantization import quant_utils

from .._conversion.trials import Array
from .._runtime.scales import Quantization, Scales
from ..errors import ExportError

# What the importer computes in integers. All else stays in floating point, between INT8 neighbours.
_INTEGER_OPERATORS = [
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Sub", "Mul", "Concat"),
    *("AveragePool", "GlobalAveragePool", "MaxPool", "ReduceMean"),
    *("Relu", "Clip", "LeakyRelu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "Sigmoid", "Tanh"),
    *("Identity", "Flatten", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
]

# No activation lies this far below zero, and this many times as far as it reaches above. A mask does.
_MASK_DEPTH, _MASK_SKEW = 5000, 20


def quantize(model: ir.Model, batches: Iterable[dict[str, Array]], path: Path) -> tuple[Scales, Scales]:
    """Writes `model` to `path` with INT8 in place of FP32 inputs and outputs, and gives their scales."""
    passes.CommonSubexpressionEliminationPass()(model)
    markers = _mark_boundary(model.graph)
    passes.NameFixPass()(model)
    floats = path.with_stem("floats")
    ir.save(model, floats, external_data="floats.data")
    calibrator = quantization.create_calibrator(
        floats, _INTEGER_OPERATORS, str(path.with_stem("observed")), use_external_data_format=True
    )
    calibrator.collect_data(_Batches(iter(batches)))
    ranges = calibrator.compute_data()
    for name, marker in markers.items():
        if not np.isfinite(ranges[marker.outputs[0].name].range_value).all():
            raise ExportError(f"in calibration, {name!r} holds an infinity or a NaN, which INT8 cannot")

    masks = {name for name, data in ranges.items() if _is_mask(*data.range_value)}
    masked = (
        node for node in model.graph if any(v and v.name in masks for v in (*node.inputs, *node.outputs))
    )
    # ONNX Runtime cannot give the weights of these a scale for each channel.
    grouped = (
        n for n in model.graph if n.op_type == "ConvTranspose" and n.attributes.get_int("group", 1) > 1
    )
    quantizer = quantization.QDQQuantizer(
        quant_utils.load_model_with_shape_infer(floats),
        per_channel=True,
        reduce_range=False,
        weight_qType=quantization.QuantType.QInt8,
        activation_qType=quantization.QuantType.QInt8,
        tensors_range=ranges,
        nodes_to_quantize=[],
        nodes_to_exclude=[node.name for node in masked if node not in markers.values()],
        op_types_to_quantize=_INTEGER_OPERATORS,
        extra_options={
            "ForceQuantizeNoInputCheck": True,
            "TensorQuantOverrides": {node.inputs[1].name: [{"symmetric": True}] for node in grouped},
        },
    )
    quantizer.quantize_model()
    quantizer.model.topological_sort()

    quantized = ir.from_proto(quantizer.model.model)
    for node in quantized.graph:
        if node.op_type in ("Conv", "ConvTranspose", "Gemm") and len(node.inputs) == 3:
            _leave_room_for_sums(*(value.producer() for value in node.inputs[1:]))
    inputs = [_cut_input(value) for value in quantized.graph.inputs]
    outputs = [_cut_output(quantized.graph, index) for index in range(len(quantized.graph.outputs))]
    passes.RemoveUnusedNodesPass()(quantized)
    ir.save(quantized, path, external_data="quantized.data")
    return inputs, outputs


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterator[dict[str, Array]]) -> None:
        self._batches = batches

    def get_next(self) -> dict[str, Array] | None:
        return next(self._batches, None)


def _is_mask(least: Array, greatest: Array) -> bool:
    """Whether a tensor has a range that would leave its other values no resolution in INT8."""
    is_deep = least < -_MASK_DEPTH and greatest < least / -_MASK_SKEW
    return bool(is_deep or not np.isfinite([least, greatest]).all())


def _leave_room_for_sums(weight: ir.Node | None, bias: ir.Node | None) -> None:
    """ONNX Runtime lets the bias of a dead channel fill INT32, so that adding the products overflows.

    Such a channel loses a bit of its weights, which are negligible beside that bias.
    """
    if not (
        weight
        and bias
        and all(n.op_type == "DequantizeLinear" and n.inputs[0].is_initializer() for n in (weight, bias))
    ):
        return
    is_full = np.abs(bias.inputs[0].const_value.numpy().astype(np.int64)) > 2**30
    for node in (weight, bias) if is_full.any() else ():
        codes, scales = (value.const_value.numpy() for value in node.inputs[:2])
        factors = 1 + (is_full if scales.size > 1 else is_full.any())
        axis = node.attributes.get_int("axis", 1) % codes.ndim
        divisors = np.reshape(factors, (-1, *[1] * (codes.ndim - 1 - axis)))
        node.inputs[0].const_value = ir.tensor(np.rint(codes / divisors).astype(codes.dtype))
        node.inputs[1].const_value = ir.tensor(np.asarray(scales * factors, scales.dtype))


def _mark_boundary(graph: ir.Graph) -> dict[str, ir.Node]:
    """Puts an Identity at each FP32 input and output, so that it is quantized whatever lies next to it."""
    markers = {}
    for value in graph.inputs:
        if value.dtype == ir.DataType.FLOAT:
            users = value.uses()
            markers[value.name] = marker = ir.node("Identity", [value])
            graph.insert_before(graph[0], marker)
            marker.outputs[0].type, marker.outputs[0].shape = value.type, value.shape
            for user, slot in users:
                user.replace_input_with(slot, marker.outputs[0])
    for index, value in enumerate(graph.outputs):
        if value.dtype == ir.DataType.FLOAT:
            markers[value.name] = marker = ir.node("Identity", [value])
            graph.append(marker)
            _take_over(marker.outputs[0], value)
            graph.outputs[index] = marker.outputs[0]
    return markers


def _take_over(new: ir.Value, old: ir.Value) -> None:
    new.name, old.name = old.name, f"{old.name}/inner"
    new.type, new.shape = old.type, old.shape


def _scale(node: ir.Node) -> Quantization:
    scale, zero_point = (value.const_value.numpy().item() for value in node.inputs[1:])
    return Quantization(scale, zero_point)


def _cut_input(value: ir.Value) -> Quantization | None:
    """Of input, Q, DQ, Identity, Q and DQ, keeps the input and the last."""
    if value.dtype != ir.DataType.FLOAT:
        return None
    codes = value
    for _ in "QuantizeLinear", "DequantizeLinear", "Identity", "QuantizeLinear":
        node = codes.consumers()[0]
        codes = node.outputs[0]
    codes.replace_all_uses_with(value)
    value.dtype = ir.DataType.INT8
    return _scale(node)


def _cut_output(graph: ir.Graph, index: int) -> Quantization | None:
    """Of Q, DQ, Identity, Q and DQ, keeps the first, and an Identity to bear the output's name."""
    output = graph.outputs[index]
    if output.dtype != ir.DataType.FLOAT:
        return None
    codes = output
    for _ in "DequantizeLinear", "QuantizeLinear", "Identity", "DequantizeLinear":
        node = codes.producer()
        codes = node.inputs[0]
    copy = ir.node("Identity", [codes])
    graph.append(copy)
    _take_over(copy.outputs[0], output)
    copy.outputs[0].type = ir.TensorType(ir.DataType.INT8)
    graph.outputs[index] = copy.outputs[0]
    return _scale(node)
