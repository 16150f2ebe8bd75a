"""Rewrites a TFLite model into an equal one that Arm's converter gets right."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools.flatbuffer_utils import get_builtin_code_from_operator_code

Op, Type = schema.BuiltinOperator, schema.TensorType

_QUANTIZED_TYPES = {Type.INT8: "int8", Type.UINT8: "uint8", Type.INT16: "int16"}
_ALL_WHOLE = 2.0**23  # From here on, every FP32 number is an integer.


def code_of(model: schema.ModelT, operator: schema.OperatorT) -> int:
    return int(get_builtin_code_from_operator_code(model.operatorCodes[operator.opcodeIndex]))


def step_of(tensor: schema.TensorT) -> float:
    """What one step of a quantized tensor stands for, and 0 for any other."""
    scales = tensor.quantization and tensor.quantization.scale
    return float(scales[0]) if scales is not None and len(scales) else 0


def repair(model: schema.ModelT, shapes: Mapping[int, list[int]]) -> None:
    """`shapes` are those of the main graph's tensors in a run. The file has 1 for each open size."""
    for index, tensor in enumerate(model.subgraphs[0].tensors):
        tensor.shape, tensor.hasRank = shapes.get(index, tensor.shape), tensor.hasRank or index in shapes
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            tensor.shapeSignature = None  # It marks open sizes; without it, `shape` counts.
        editor = _Editor(model, graph)
        operators, graph.operators = graph.operators, []
        for operator in operators:
            editor.append_repaired(operator)


class _Editor:
    def __init__(self, model: schema.ModelT, graph: schema.SubGraphT) -> None:
        self._model, self._graph = model, graph

    def append_repaired(self, operator: schema.OperatorT) -> None:
        of_floats = {
            Op.CAST: self._cast,
            Op.LOG_SOFTMAX: self._log_softmax,
            Op.QUANTIZE: self._quantize,
            Op.ROUND: self._round,
        }
        rewrite, tensors = of_floats.get(code_of(self._model, operator)), self._graph.tensors
        if rewrite and tensors[operator.inputs[0]].type == Type.FLOAT32:
            rewrite(operator.inputs[0], operator.outputs[0])
            return
        if code_of(self._model, operator) == Op.CAST and tensors[operator.outputs[0]].type == Type.UINT8:
            self._cast(self._converted(operator.inputs[0], Type.FLOAT32), operator.outputs[0])
            return
        self._graph.operators.append(operator)
        # The converter takes an operator's first result for any of its uint8 results that leave the graph.
        for place, result in enumerate(operator.outputs):
            if place and result in self._graph.outputs and tensors[result].type == Type.UINT8:
                operator.outputs[place] = inner = self._twin(result)
                self._append(Op.MAXIMUM, [inner, inner], result)

    def _cast(self, source: int, result: int) -> None:
        """The converter rounds where it should truncate, and takes uint8 for a signed type."""
        tensor = self._graph.tensors[result]
        if tensor.type in (*_QUANTIZED_TYPES, Type.INT32, Type.INT64):
            upper = self._pointwise(Op.MINIMUM, self._pointwise(Op.CEIL, source), self._constant(0))
            source = self._pointwise(Op.MAXIMUM, self._pointwise(Op.FLOOR, source), upper)
        if tensor.type == Type.UINT8:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [1.0], [0]
            self._quantize(source, result)
        else:
            self._append(Op.CAST, [source], result)

    def _round(self, source: int, result: int) -> None:
        """The converter's ROUND takes ties upwards, but its CAST takes them to the even neighbour."""
        small = self._clamp(source, -_ALL_WHOLE, _ALL_WHOLE)
        rounded = self._converted(self._converted(small, Type.INT32), Type.FLOAT32)
        self._append(Op.SUB, [rounded, self._pointwise(Op.SUB, small, source)], result)

    def _log_softmax(self, source: int, result: int) -> None:
        """The converter takes the logarithm of probabilities, which underflow."""
        shifted = self._pointwise(Op.SUB, source, self._reduce(Op.REDUCE_MAX, source))
        total = self._reduce(Op.SUM, self._pointwise(Op.EXP, shifted))
        self._append(Op.SUB, [shifted, self._pointwise(Op.LOG, total)], result)

    def _quantize(self, source: int, result: int) -> None:
        """The converter's QUANTIZE wraps around where it should saturate."""
        tensor = self._graph.tensors[result]
        codes, zero_point = np.iinfo(_QUANTIZED_TYPES[tensor.type]), int(tensor.quantization.zeroPoint[0])
        least, most = ((code - zero_point) * step_of(tensor) for code in (codes.min, codes.max))
        self._append(Op.QUANTIZE, [self._clamp(source, least, most)], result)

    def _clamp(self, source: int, least: float, most: float) -> int:
        raised = self._pointwise(Op.MAXIMUM, source, self._constant(least))
        return self._pointwise(Op.MINIMUM, raised, self._constant(most))

    def _converted(self, source: int, kind: int) -> int:
        result = self._twin(source)
        self._graph.tensors[result].type, self._graph.tensors[result].quantization = kind, None
        return self._append(Op.CAST, [source], result)

    def _pointwise(self, code: int, *inputs: int) -> int:
        return self._append(code, [*inputs], self._twin(inputs[0]))

    def _reduce(self, code: int, source: int) -> int:
        """Along the last axis, which stays."""
        result, outer = self._twin(source), self._graph.tensors[source].shape[:-1]
        self._graph.tensors[result].shape = [*outer, 1]
        return self._append(code, [source, self._constant(len(outer), Type.INT32)], result)

    def _twin(self, index: int) -> int:
        """A new tensor of the same type and shape."""
        return self._add_tensor(copy.copy(self._graph.tensors[index]), None)

    def _constant(self, value: float, kind: int = Type.FLOAT32) -> int:
        tensor = schema.TensorT()
        tensor.type, tensor.shape, tensor.hasRank = kind, [], True
        return self._add_tensor(
            tensor, np.array([value], "<i4" if kind == Type.INT32 else "<f4").view(np.uint8)
        )

    def _add_tensor(self, tensor: schema.TensorT, data: Any) -> int:
        buffer = schema.BufferT()
        buffer.data = data
        tensor.name, tensor.buffer = f"repair_{len(self._graph.tensors)}", len(self._model.buffers)
        self._model.buffers.append(buffer)
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _append(self, code: int, inputs: list[int], result: int) -> int:
        entry, operator = schema.OperatorCodeT(), schema.OperatorT()
        entry.builtinCode = entry.deprecatedBuiltinCode = code
        operator.opcodeIndex, operator.inputs, operator.outputs = (
            len(self._model.operatorCodes),
            inputs,
            [result],
        )
        if code == Op.SUB:
            operator.builtinOptionsType = schema.BuiltinOptions.SubOptions
            operator.builtinOptions = schema.SubOptionsT()
        elif code in (Op.REDUCE_MAX, Op.SUM):
            operator.builtinOptionsType = schema.BuiltinOptions.ReducerOptions
            operator.builtinOptions = schema.ReducerOptionsT(keepDims=True)
        self._model.operatorCodes.append(entry)
        self._graph.operators.append(operator)
        return result
