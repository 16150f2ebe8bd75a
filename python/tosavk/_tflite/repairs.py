"""Rewrites a TFLite model into an equal one that Arm's converter gets right."""

import copy
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools.flatbuffer_utils import get_builtin_code_from_operator_code

from ..errors import ConversionError

Op, Type = schema.BuiltinOperator, schema.TensorType

_QUANTIZED_TYPES = {Type.INT8: "int8", Type.UINT8: "uint8", Type.INT16: "int16"}
_OPTIONS = {
    Op.ADD: "AddOptions",
    Op.DIV: "DivOptions",
    Op.MUL: "MulOptions",
    Op.SUB: "SubOptions",
    Op.REDUCE_MAX: "ReducerOptions",
    Op.SUM: "ReducerOptions",
}
_ALL_WHOLE = 2.0**23  # From here on, every FP32 number is an integer.
# TFLite has no operator for the error function. The converter passes on a custom one, which `finish` renames.
_ERF = "erf"


def code_of(model: schema.ModelT, operator: schema.OperatorT) -> int:
    return int(get_builtin_code_from_operator_code(model.operatorCodes[operator.opcodeIndex]))


def step_of(tensor: schema.TensorT) -> float:
    """What one step of a quantized tensor stands for, and 0 for any other."""
    scales = tensor.quantization and tensor.quantization.scale
    return float(scales[0]) if scales is not None and len(scales) else 0


def repair(model: schema.ModelT, shapes: Mapping[int, list[int]]) -> None:
    """`shapes` are those of the main graph's tensors in a run. The file has 1 for each dynamic size."""
    for index, tensor in enumerate(model.subgraphs[0].tensors):
        tensor.shape, tensor.hasRank = shapes.get(index, tensor.shape), tensor.hasRank or index in shapes
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            tensor.shapeSignature = None  # It marks dynamic sizes; without it, `shape` counts.
        editor = _Editor(model, graph)
        operators, graph.operators = graph.operators, []
        for operator in operators:
            editor.append_repaired(operator)


def finish(mlir: str) -> str:
    """Takes the first converter's result for a repaired model that had no custom operator of its own."""
    return re.sub(rf'= tosa\.custom (%\S+) {{[^}}]*operator_name = "{_ERF}"}}', r"= tosa.erf \1", mlir)


class _Editor:
    def __init__(self, model: schema.ModelT, graph: schema.SubGraphT) -> None:
        self._model, self._graph = model, graph

    def append_repaired(self, operator: schema.OperatorT) -> None:
        code, tensors = code_of(self._model, operator), self._graph.tensors
        rewrites: dict[tuple[int, int], Callable[..., None]] = {
            (Op.ATAN2, Type.FLOAT32): self._atan2,
            (Op.CAST, Type.FLOAT32): self._cast,
            (Op.DIV, Type.FLOAT32): partial(self._divide, options=operator.builtinOptions),
            (Op.FLOOR_DIV, Type.FLOAT32): self._floor_divide,
            (Op.FLOOR_DIV, Type.INT32): self._floor_divide_integers,
            (Op.L2_NORMALIZATION, Type.FLOAT32): self._normalize,
            (Op.LOG_SOFTMAX, Type.FLOAT32): self._log_softmax,
            (Op.MEAN, Type.FLOAT32): partial(self._mean, options=operator.builtinOptions),
            (Op.QUANTIZE, Type.FLOAT32): self._quantize,
            (Op.ROUND, Type.FLOAT32): self._round,
            (Op.SQRT, Type.FLOAT32): self._square_root,
        }
        if not getattr(operator.builtinOptions, "approximate", False):
            rewrites[Op.GELU, Type.FLOAT32] = self._exact_gelu
        if code == Op.FLOOR_MOD:
            raise ConversionError("Arm's converter gets FLOOR_MOD wrong")
        has_inputs = operator.inputs is not None and len(operator.inputs) > 0
        if has_inputs and (rewrite := rewrites.get((code, tensors[operator.inputs[0]].type))):
            rewrite(*operator.inputs, operator.outputs[0])
            return
        if code == Op.CAST and tensors[operator.outputs[0]].type == Type.UINT8:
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

    def _divide(self, dividend: int, divisor: int, result: int, options: Any = None) -> None:
        """The converter multiplies by the reciprocal, which leaves 41 / 41 below 1."""
        near = self._append(Op.DIV, [dividend, divisor], self._twin(result), options)
        whole = self._nearest_whole(near)
        # The divisor in two halves of twelve bits, so that the products are not rounded.
        spread = self._pointwise(Op.MUL, divisor, self._constant(2**12 + 1))
        high = self._pointwise(Op.SUB, spread, self._pointwise(Op.SUB, spread, divisor))
        low = self._pointwise(Op.SUB, divisor, high)
        rest = self._append(Op.SUB, [dividend, self._pointwise(Op.MUL, whole, high)], self._twin(result))
        is_whole = self._compare(Op.EQUAL, rest, self._pointwise(Op.MUL, whole, low))
        self._append(Op.SELECT_V2, [is_whole, whole, near], result)

    def _mean(self, source: int, axes: int, result: int, options: Any) -> None:
        """As with a quotient."""
        shapes = (self._graph.tensors[index].shape for index in (source, result))
        terms, means = (1.0 if shape is None else np.prod(shape, dtype=float) for shape in shapes)
        total = self._append(Op.SUM, [source, axes], self._twin(result), options)
        self._divide(total, self._constant(terms / means), result)

    def _square_root(self, source: int, result: int) -> None:
        """The converter's root of a square may be off in its last bit."""
        whole = self._nearest_whole(near := self._pointwise(Op.SQRT, source))
        is_whole = self._compare(Op.EQUAL, self._pointwise(Op.MUL, whole, whole), source)
        self._append(Op.SELECT_V2, [is_whole, whole, near], result)

    def _floor_divide(self, dividend: int, divisor: int, result: int) -> None:
        self._divide(dividend, divisor, quotient := self._twin(result))
        self._append(Op.FLOOR, [quotient], result)

    def _floor_divide_integers(self, dividend: int, divisor: int, result: int) -> None:
        """The converter takes the quotient's sign from a product of the two, which overflows."""
        quotient = self._append(Op.DIV, [dividend, divisor], self._twin(result))
        multiple = self._pointwise(Op.MUL, quotient, divisor)
        excess = self._pointwise(Op.SIGN, self._pointwise(Op.SUB, multiple, dividend))
        # 1 where the division has rounded up, and otherwise 0 or -1.
        upwards = self._pointwise(Op.MUL, excess, self._pointwise(Op.SIGN, divisor))
        step = self._pointwise(Op.MAXIMUM, upwards, self._constant(0, Type.INT32))
        self._append(Op.SUB, [quotient, step], result)

    def _atan2(self, y: int, x: int, result: int) -> None:
        """The converter divides zero by zero at the origin."""
        size = self._pointwise(Op.MAXIMUM, self._pointwise(Op.ABS, y), self._pointwise(Op.ABS, x))
        is_origin = self._compare(Op.EQUAL, size, self._constant(0))
        self._append(Op.SELECT_V2, [is_origin, size, self._pointwise(Op.ATAN2, y, x)], result)

    def _normalize(self, source: int, result: int) -> None:
        """The converter lacks LiteRT's least norm, 1e-6."""
        squares = self._reduce(Op.SUM, self._pointwise(Op.MUL, source, source))
        scale = self._pointwise(Op.RSQRT, self._pointwise(Op.MAXIMUM, squares, self._constant(1e-12)))
        self._append(Op.MUL, [source, scale], result)

    def _log_softmax(self, source: int, result: int) -> None:
        """The converter takes the logarithm of probabilities, which underflow."""
        shifted = self._pointwise(Op.SUB, source, self._reduce(Op.REDUCE_MAX, source))
        total = self._reduce(Op.SUM, self._pointwise(Op.EXP, shifted))
        self._append(Op.SUB, [shifted, self._pointwise(Op.LOG, total)], result)

    def _exact_gelu(self, source: int, result: int) -> None:
        """The converter takes the tanh form for all floats. Its tables for codes have the right one."""
        erf = self._pointwise(Op.CUSTOM, self._pointwise(Op.MUL, source, self._constant(0.5**0.5)))
        half = self._pointwise(Op.MUL, source, self._constant(0.5))
        self._append(Op.MUL, [half, self._pointwise(Op.ADD, erf, self._constant(1))], result)

    def _quantize(self, source: int, result: int) -> None:
        """The converter's QUANTIZE wraps around where it should saturate."""
        tensor = self._graph.tensors[result]
        codes, zero_point = np.iinfo(_QUANTIZED_TYPES[tensor.type]), int(tensor.quantization.zeroPoint[0])
        least, most = ((code - zero_point) * step_of(tensor) for code in (codes.min, codes.max))
        self._append(Op.QUANTIZE, [self._clamp(source, least, most)], result)

    def _nearest_whole(self, source: int) -> int:
        return self._pointwise(Op.FLOOR, self._pointwise(Op.ADD, source, self._constant(0.5)))

    def _clamp(self, source: int, least: float, most: float) -> int:
        raised = self._pointwise(Op.MAXIMUM, source, self._constant(least))
        return self._pointwise(Op.MINIMUM, raised, self._constant(most))

    def _converted(self, source: int, kind: int) -> int:
        result = self._twin(source)
        self._graph.tensors[result].type, self._graph.tensors[result].quantization = kind, None
        return self._append(Op.CAST, [source], result)

    def _pointwise(self, code: int, *inputs: int) -> int:
        """The first input has the result's shape."""
        return self._append(code, [*inputs], self._twin(inputs[0]))

    def _compare(self, code: int, first: int, second: int) -> int:
        result = self._pointwise(code, first, second)
        self._graph.tensors[result].type = Type.BOOL
        return result

    def _reduce(self, code: int, source: int) -> int:
        """Along the last axis, which stays."""
        result, outer = self._twin(source), self._graph.tensors[source].shape[:-1]
        self._graph.tensors[result].shape = [*outer, 1]
        axis = self._constant(len(outer), Type.INT32)
        return self._append(code, [source, axis], result, schema.ReducerOptionsT(keepDims=True))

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

    def _append(self, code: int, inputs: list[int], result: int, options: Any = None) -> int:
        entry, operator = schema.OperatorCodeT(), schema.OperatorT()
        entry.builtinCode = code
        entry.deprecatedBuiltinCode = min(code, Op.PLACEHOLDER_FOR_GREATER_OP_CODES)
        operator.opcodeIndex, operator.inputs, operator.outputs = (
            len(self._model.operatorCodes),
            inputs,
            [result],
        )
        if code == Op.CUSTOM:
            entry.customCode = _ERF
        elif name := _OPTIONS.get(code):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            operator.builtinOptions = options or getattr(schema, f"{name}T")()
        self._model.operatorCodes.append(entry)
        self._graph.operators.append(operator)
        return result
