"""Translations of common operators that torch.onnx gets wrong, often only for some values, or lacks.

Each takes the arguments of its ATen operator, under the same names.
"""

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset23 as op
from onnxscript.function_libs.torch_lib import ops as stock

OPSET = 23  # The first with Attention and RMSNormalization, which tell the importer where FP32 is needed.
OWN_DOMAIN = "tosavk"

Size: TypeAlias = int | ir.SymbolicDim

aten, prims = torch.ops.aten, torch.ops.prims


def _attention(
    query: ir.Value,
    key: ir.Value,
    value: ir.Value,
    attn_mask: ir.Value | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> ir.Value:
    """ONNX's Attention has one batch axis and one of heads. PyTorch's has any number, which broadcast."""
    if dropout_p:
        raise ValueError("attention with dropout is random")
    operands = [query, key, value]
    # Grouped keys and values have fewer heads than the queries, without broadcasting.
    leading = [(*x.shape[:-3], 1) if enable_gqa and x is not query else x.shape[:-2] for x in operands]
    outer = _broadcast(*leading, attn_mask.shape[:-2] if attn_mask is not None else ())
    *batch, heads = outer or (1,)
    shape = partial(_shape, operands if attn_mask is None else [*operands, attn_mask])

    def four_axes(x: ir.Value, rest: Sequence[Size], keep_one: bool = False) -> ir.Value:
        own = (1,) * (len(batch) + 3 - len(x.shape)) + tuple(x.shape)
        sizes = own[:-3] if keep_one and all(size == 1 for size in own[:-3]) else tuple(batch)
        if own != (*sizes, *rest):
            x = op.Expand(x, shape(*sizes, *rest))
        return op.Reshape(x, shape(sizes, *rest), allowzero=True)

    if attn_mask is not None:
        mask_heads = attn_mask.shape[-3] if len(attn_mask.shape) > 2 else 1
        attn_mask = four_axes(attn_mask, (mask_heads, query.shape[-2], key.shape[-2]), keep_one=True)
    inputs = (four_axes(x, (x.shape[-3] if enable_gqa else heads, *x.shape[-2:])) for x in operands)
    result, *_ = op.Attention(*inputs, attn_mask, scale=scale, is_causal=is_causal)
    return op.Reshape(result, shape(*outer, query.shape[-2], value.shape[-1]), allowzero=True)


def _broadcast(*shapes: Sequence[Size]) -> list[Size]:
    columns = zip_longest(*(reversed(shape) for shape in shapes), fillvalue=1)
    return [next((size for size in column if size != 1), 1) for column in columns][::-1]


def _shape(sources: Sequence[ir.Value], *sizes: Size | tuple[Size, ...]) -> ir.Value | list[int]:
    """A dynamic size is read from the one of `sources` that has it. A tuple stands for its product."""

    def read(size: Size) -> ir.Value:
        x, axis = next((x, axis) for x in sources for axis, own in enumerate(x.shape) if own == size)
        return op.Shape(x, start=axis, end=axis + 1)

    products = [size if isinstance(size, tuple) else (size,) for size in sizes]
    fixed = [math.prod(size for size in factors if isinstance(size, int)) for factors in products]
    opened = [[read(size) for size in factors if not isinstance(size, int)] for factors in products]
    if not any(opened):
        return fixed
    pairs = zip(opened, fixed, strict=True)
    return op.Concat(
        *(functools.reduce(op.Mul, rest, op.Constant(value_ints=[first])) for rest, first in pairs), axis=0
    )


def _conv3d(
    input: ir.Value,
    weight: ir.Value,
    bias: ir.Value | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> ir.Value:
    """The stock one makes up a bias of the wrong shape."""
    return stock.core.aten_convolution(input, weight, bias, stride, padding, dilation, groups=groups)


def _average_pool(rank: int, self: ir.Value, *window: Any, **options: Any) -> ir.Value:
    """The stock ones ignore `divisor_override`, the sixth argument."""
    name = f"avg_pool{rank}d"
    result = getattr(stock.nn, f"aten_{name}")(self, *window, **options)
    if len(window) < 6 or window[5] is None:
        return result
    pool, ones = getattr(aten, name), torch.ones(1, 1, *self.shape[-rank:])
    factors = pool(ones, *window) / pool(ones, *window[:5])
    return op.Mul(result, op.CastLike(op.Constant(value=ir.tensor(factors[0, 0].numpy())), self))


def _adaptive_pool(reduce: Callable[..., ir.Value], self: ir.Value, output_size: Sequence[int]) -> ir.Value:
    result = self
    for axis, count in enumerate(output_size, len(self.shape) - len(output_size)):
        if count == 1:  # The size may be open.
            result = reduce(result, [axis])
            continue
        size = self.shape[axis]
        spans = ((index * size // count, -(-(index + 1) * size // count)) for index in range(count))
        parts = [reduce(op.Slice(result, [start], [end], [axis]), [axis]) for start, end in spans]
        result = op.Concat(*parts, axis=axis)
    return result


def _adaptive_max_pool(self: ir.Value, output_size: Sequence[int]) -> tuple[ir.Value, ir.Value]:
    return _adaptive_pool(op.ReduceMax, self, output_size), untranslated("aten", "adaptive_max_indices", self)


def _extreme(
    reduce: Callable[..., ir.Value], self: ir.Value, dim: Sequence[int] = (), keepdim: bool = False
) -> ir.Value:
    """The stock amax and amin need `dim`."""
    axes = list(dim or range(len(self.shape)))
    return reduce(self, axes, keepdims=keepdim) if len(self.shape) else op.Identity(self)


def _squeeze(self: ir.Value, dim: int) -> ir.Value:
    """PyTorch leaves a longer axis alone."""
    return op.Squeeze(self, [dim]) if len(self.shape) and self.shape[dim] == 1 else op.Identity(self)


def _diagonal(self: ir.Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> ir.Value:
    """The stock one multiplies by a mask, so an infinity off the diagonal gives a NaN."""
    pair = [dim1 % len(self.shape), dim2 % len(self.shape)]
    others = [axis for axis in range(len(self.shape)) if axis not in pair]
    rows, columns = (self.shape[axis] for axis in pair)
    flat = op.Reshape(op.Transpose(self, perm=others + pair), [0] * len(others) + [-1])
    places = np.arange(rows * columns).reshape(rows, columns).diagonal(offset).copy()
    return op.Gather(flat, op.Constant(value=ir.tensor(places)), axis=-1)


def _scatter_reduce(
    self: ir.Value, dim: int, index: ir.Value, src: ir.Value, reduce: str, include_self: bool = True
) -> ir.Value:
    """The stock one takes the last value for the mean."""
    scatter = partial(stock.core.aten_scatter_reduce, dim=dim, index=index, include_self=include_self)
    if reduce != "mean":
        return scatter(self, src=src, reduce=reduce)
    ones = [_like(op.Expand(op.CastLike(1, x), op.Shape(x)), x) for x in (self, src)]
    total, count = scatter(self, src=src, reduce="sum"), scatter(ones[0], src=ones[1], reduce="sum")
    return _floor_divide(_like(total, self), count) if self.dtype.is_integer() else op.Div(total, count)


def _like(value: ir.Value, model: ir.Value) -> ir.Value:
    """A new value has no type or shape until the whole graph is inferred."""
    value.type, value.shape = model.type, model.shape
    return value


def _promoted(self: ir.Value, other: Any) -> ir.Value:
    """torch.onnx promotes the operands of most operators, but not of all that take a Python number."""
    if not (isinstance(other, float) and self.dtype.is_integer()):
        return self
    result = op.Cast(self, to=ir.DataType.FLOAT)
    result.dtype, result.shape = ir.DataType.FLOAT, self.shape
    return result


def _of_one_type(self: Any, other: Any) -> tuple[ir.Value, ir.Value]:
    """Either operand may be a Python number."""
    if isinstance(self, ir.Value):
        self = _promoted(self, other)
        return self, op.CastLike(other, self)
    other, self = _of_one_type(other, self)
    self.dtype = other.dtype
    return self, other


def _fmod(self: ir.Value, other: ir.Value) -> tuple[ir.Value, ir.Value]:
    """C's remainder, and where it differs from Python's."""
    rest, zero = op.Mod(self, other, fmod=1), op.CastLike(0, self)
    return rest, op.And(op.Not(op.Equal(rest, zero)), op.Xor(op.Less(rest, zero), op.Less(other, zero)))


def _remainder(self: Any, other: Any) -> ir.Value:
    self, other = _of_one_type(self, other)
    if self.dtype.is_integer():
        return op.Mod(self, other)
    rest, differs = _fmod(self, other)
    return op.Where(differs, op.Add(rest, other), rest)


def _floor_divide(self: Any, other: Any) -> ir.Value:
    """Not the floor of a rounded quotient: 1 // 0.1 is 9."""
    self, other = _of_one_type(self, other)
    if self.dtype.is_integer():
        return stock.core.aten_floor_divide(self, other)
    rest, differs = _fmod(self, other)
    quotient = op.Sub(op.Round(op.Div(op.Sub(self, rest), other)), op.CastLike(differs, self))
    return op.Where(op.Equal(other, op.CastLike(0, self)), op.Div(self, other), quotient)


def _divide(self: ir.Value, other: Any, rounding_mode: str | None = None) -> ir.Value:
    """The stock one divides integers in FP32, which has 24 bits."""
    self = _promoted(self, other)
    if rounding_mode == "floor":
        return _floor_divide(self, other)
    if rounding_mode == "trunc" and self.dtype.is_integer():
        return op.Div(self, other)
    return stock.core.aten_div_mode(self, other, rounding_mode)


def _reversed_sub(self: ir.Value, other: Any, alpha: float = 1) -> ir.Value:
    """PyTorch's decomposition fails on `1.0 - integers`."""
    self = _promoted(self, other)
    return op.Sub(op.CastLike(other, self), self if alpha == 1 else op.Mul(self, op.CastLike(alpha, self)))


def _stable_sort(self: ir.Value, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    return stock.core.aten_sort(self, dim, descending)  # ONNX's TopK is stable.


def _distances(x1: ir.Value, x2: ir.Value, p: float, compute_mode: int | None) -> ir.Value:
    reductions = {1: op.ReduceSum, 2: op.ReduceL2, math.inf: op.ReduceMax}
    gaps = op.Abs(op.Sub(op.Unsqueeze(x1, [-2]), op.Unsqueeze(x2, [-3])))
    return reductions[p](gaps, [-1], keepdims=False) if p in reductions else untranslated("aten", "cdist", x1)


def _log1p(self: ir.Value) -> ir.Value:
    """The factor undoes the rounding of 1 + x (Goldberg, 1991, theorem 4)."""
    one = op.CastLike(1, self)
    total = op.Add(self, one)
    excess = op.Sub(total, one)
    factor = op.Where(op.Equal(excess, self), one, op.Div(self, excess))
    return op.Where(op.Equal(total, one), self, op.Mul(op.Log(total), factor))


def _expm1(self: ir.Value) -> ir.Value:
    return op.Mul(op.Tanh(op.Mul(self, 0.5)), op.Add(op.Exp(self), op.CastLike(1, self)))


def _log_sigmoid(self: ir.Value) -> ir.Value:
    return op.Sub(op.Min(self, op.CastLike(0, self)), _log1p(op.Exp(op.Neg(op.Abs(self)))))


def _log_add_exp(base: float, self: ir.Value, other: ir.Value) -> ir.Value:
    zero, unit = op.CastLike(0, self), op.CastLike(math.log(base), self)
    gap = op.Where(op.Equal(self, other), zero, op.Abs(op.Sub(self, other)))  # Infinities may be equal.
    return op.Add(op.Max(self, other), op.Div(_log1p(op.Exp(op.Neg(op.Mul(gap, unit)))), unit))


def _atan2(self: ir.Value, other: ir.Value) -> ir.Value:
    """The stock one has the wrong sign where `other` is -0."""

    def is_negative(x: ir.Value) -> ir.Value:
        return op.Less(op.Add(x, op.Reciprocal(x)), op.CastLike(0, x))

    rise, run = op.Abs(self), op.Abs(other)
    angle = op.Atan(op.Where(op.Equal(rise, run), op.Sign(rise), op.Div(rise, run)))
    angle = op.Where(is_negative(other), op.Sub(op.CastLike(math.pi, self), angle), angle)
    return op.Where(is_negative(self), op.Neg(angle), angle)


def _put(self: ir.Value, axis: int, positions: ir.Value, updates: ir.Value) -> ir.Value:
    """PyTorch leaves the result open if a position repeats, which no operator of ONNX can say."""
    return _renamed(op.ScatterElements(self, positions, updates, axis=axis), OWN_DOMAIN, "Put")


def _index_copy(self: ir.Value, dim: int, index: ir.Value, source: ir.Value) -> ir.Value:
    return _put(self, dim, index, source) if len(self.shape) else op.Reshape(source, op.Shape(self))


def _index_put(
    self: ir.Value, indices: Sequence[ir.Value | None], values: ir.Value, accumulate: bool = False
) -> ir.Value:
    (axis, index), *others = ((axis, index) for axis, index in enumerate(indices) if index is not None)
    is_mask = index.dtype in (ir.DataType.BOOL, ir.DataType.UINT8)
    if others or accumulate or is_mask or len(index.shape) != 1:
        return stock.core.aten_index_put(self, indices, values, accumulate)
    return _put(self, axis, index, values)


def grouped_product(
    self: ir.Value, mat2: ir.Value, offs: ir.Value | None = None, bias: Any = None, out_dtype: Any = None
) -> ir.Value:
    """The rows up to each offset take the next matrix, as those of an expert do. Any others give zeros."""
    if offs is None or (len(self.shape), len(mat2.shape)) != (2, 3) or (bias, out_dtype) != (None, None):
        return untranslated("aten", "_grouped_mm", self)
    rows = op.Unsqueeze(op.Range(0, op.Squeeze(op.Shape(self, end=1)), 1), [1])
    groups = op.ReduceSum(op.CastLike(op.LessOrEqual(op.CastLike(offs, rows), rows), rows), [1])
    last = op.Constant(value_int=mat2.shape[0] - 1)
    products = _renamed(op.Sum(self, mat2, op.Min(groups, last)), OWN_DOMAIN, "GroupedMatMul")
    return op.Where(op.LessOrEqual(groups, last), op.Squeeze(products, [1]), op.CastLike(0, self))


def untranslated(domain: str, name: str, operand: Any) -> ir.Value:
    """A node such as aten.lgamma, which the importer refuses by that name if an output depends on it."""
    return _renamed(op.Identity(operand), domain, name)


def _renamed(value: ir.Value, domain: str, name: str) -> ir.Value:
    node = value.producer()
    node.domain, node.op_type, node.version = domain, name, 1
    return value


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    aten._adaptive_avg_pool3d.default: partial(_adaptive_pool, op.ReduceMean),
    aten._cdist_forward.default: _distances,
    aten._grouped_mm.default: grouped_product,
    aten.adaptive_max_pool2d.default: _adaptive_max_pool,
    aten.adaptive_max_pool3d.default: _adaptive_max_pool,
    aten.amax.default: partial(_extreme, op.ReduceMax),
    aten.amin.default: partial(_extreme, op.ReduceMin),
    aten.atan2.default: _atan2,
    aten.avg_pool2d.default: partial(_average_pool, 2),
    aten.avg_pool3d.default: partial(_average_pool, 3),
    aten.conv3d.default: _conv3d,
    aten.diagonal.default: _diagonal,
    aten.diagonal_copy.default: _diagonal,
    aten.div.Scalar_mode: _divide,
    aten.div.Tensor_mode: _divide,
    aten.expm1.default: _expm1,
    aten.floor_divide.default: _floor_divide,
    aten.floor_divide.Scalar: _floor_divide,
    aten.log1p.default: _log1p,
    aten.log_sigmoid.default: _log_sigmoid,
    aten.logaddexp.default: partial(_log_add_exp, math.e),
    aten.logaddexp2.default: partial(_log_add_exp, 2),
    aten.remainder.Scalar: _remainder,
    aten.remainder.Scalar_Tensor: _remainder,
    aten.remainder.Tensor: _remainder,
    aten.rsub.Scalar: _reversed_sub,
    aten.scaled_dot_product_attention.default: _attention,
    aten.scatter_reduce.two: _scatter_reduce,
    aten.sort.stable: _stable_sort,
    # The stock ones of these two lose all their digits in the tails.
    aten.special_erfcx.default: partial(untranslated, "aten", "special_erfcx"),
    aten.special_log_ndtr.default: partial(untranslated, "aten", "special_log_ndtr"),
    aten.squeeze.dim: _squeeze,
    prims.prod.default: lambda inp, dims: op.ReduceProd(inp, dims, keepdims=False),
    prims.view_of.default: lambda a: op.Identity(a),
}

# For a module with state, whose rows must be written in place. ONNX Runtime, which calibrates, lacks these.
IN_PLACE_TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    aten.index_copy.default: _index_copy,
    aten.index_put.default: _index_put,
}
