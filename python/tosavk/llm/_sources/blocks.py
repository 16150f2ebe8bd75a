"""Weights in blocks of small integers: how they are made, and the node that gives them back on the device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import onnx

from ... import _native
from ..._runtime.arrays import Array, as_array, to_native

# A graph with the nodes of `restore` must import it.
OPSET = onnx.helper.make_opsetid("tosavk", 1)

_BLOCK, _SHORTEST_BLOCK = 32, 8
_FLOATS = ("float32", "float16", "bfloat16")
_NATIVE_TYPES = (np.uint8, np.uint16, np.uint16, np.int16, np.uint8)  # Of the fields of Blocks.
# Of the greatest importance. A column that the calibration text left at zero still counts.
_LEAST_IMPORTANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Blocks:
    """A quantized array [..., rows, terms]. Its arrays are [..., rows, n], as src/onnx/blocked.h has them."""

    codes: Array
    scales: Array
    offsets: Array | None = None
    multipliers: Array | None = None
    high: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        *rows, length = self.codes.shape
        return *rows, length if self.codes.dtype == np.int8 else 2 * length

    @property
    def bits(self) -> int:
        """Of a code."""
        row_bytes: int = sum(x.shape[-1] for x in (self.codes, self.high) if x is not None)
        return 8 * row_bytes // self.shape[-1]

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def map(self, move: Callable[[Array], Array]) -> "Blocks":
        """Picks, orders or regroups whole rows. `move` must leave the last axis alone."""
        return Blocks(**{name: move(array) for name, array in self.arrays.items()})

    def __getitem__(self, index: Any) -> "Blocks":
        return self.map(lambda array: array[index])

    def dequantize(self) -> Array:
        """In FP32."""
        codes = self.codes if self.bits == 8 else _unpack(self.codes, 4)
        if self.high is not None:
            codes |= _unpack(self.high, self.bits - 4) << 4
        weights = codes.astype(np.float32)
        if self.bits < 8 and self.offsets is None:
            weights -= 2 ** (self.bits - 1)
        for_scales, for_offsets = self.multipliers, None
        if self.multipliers is not None and self.offsets is not None:
            for_scales, for_offsets = self.multipliers & 255, self.multipliers >> 8
        _apply_by_runs(np.multiply, weights, _per_block(self.scales, for_scales))
        if self.offsets is not None:
            _apply_by_runs(np.add, weights, _per_block(self.offsets, for_offsets))
        return weights


def can_quantize(shape: Sequence[int]) -> bool:
    return len(shape) >= 2 and 0 not in shape and shape[-1] % _SHORTEST_BLOCK == 0


def quantize(array: Any, bits: int, importance: Any = None) -> Blocks:
    """Quantizes an array or tensor [..., rows, terms] of FP32, FP16 or BF16 to 4, 5, 6 or 8 bits.

    `importance`, [terms] or [..., terms], says how much each column's squared errors count. Eight bits ignore
    it. Raises ValueError if a weight is not finite, or is in the thousands.
    """
    weights = as_array(array, "a weight")
    if bits not in (4, 5, 6, 8) or not can_quantize(weights.shape) or weights.dtype.name not in _FLOATS:
        raise ValueError(f"{weights.dtype.name} {list(weights.shape)} cannot be quantized to {bits} bits")
    *stack, _, terms = weights.shape
    block = math.gcd(terms, _BLOCK)
    blocks = _zeros(weights.shape, bits, block)
    counts: Array = np.ones(terms) if importance is None else np.asarray(importance, np.float64)
    if not np.isfinite(counts).all():
        raise ValueError("its inputs are not finite")
    counts = np.maximum(counts / (counts.max() or 1), _LEAST_IMPORTANCE).astype(np.float32)
    for index in np.ndindex(*stack):
        arrays = [
            np.empty(0, kind) if x is None else x[index].reshape(-1).view(kind)
            for x, kind in zip(vars(blocks).values(), _NATIVE_TYPES, strict=True)
        ]
        columns = np.broadcast_to(counts, (*stack, terms))[index]
        if not _native.quantize_rows(to_native(weights[index], "a weight"), columns, bits, block, *arrays):
            raise ValueError("it has weights that are not finite, or too large to quantize")
    return blocks


def quantized_bytes(shape: Sequence[int], bits: int) -> int:
    """What `quantize` would give."""
    return math.prod(shape[:-1]) * _zeros(shape[-1:], bits, math.gcd(shape[-1], _BLOCK)).nbytes


def restore(name: str, blocks: Blocks, store: Callable[[str, Array], object]) -> list[onnx.NodeProto]:
    """The nodes that give `name` as FP32, or in the type that the model is loaded in.

    `store` must make an initializer of the name and array that it is given.
    """
    for part, array in blocks.arrays.items():
        store(f"{name}.{part}", array)
    inputs = ["" if array is None else f"{name}.{part}" for part, array in vars(blocks).items()]
    return [onnx.helper.make_node("Dequantize", inputs, [name], domain=OPSET.domain)]


def _unpack(packed: Array, bits: int) -> Array:
    """Each byte of the last axis as its fields, the lowest first."""
    fields = [packed >> at & 2**bits - 1 for at in range(0, 8, bits)]
    return np.stack(fields, -1).reshape(*packed.shape[:-1], -1)


def _zeros(shape: Sequence[int], bits: int, block: int) -> Blocks:
    *rows, terms = shape

    def zeros(length: int, dtype: type) -> Array:
        return np.zeros((*rows, length), dtype)

    if bits == 8:
        return Blocks(zeros(terms, np.int8), zeros(terms // block, np.float16))
    return Blocks(
        codes=zeros(terms // 2, np.uint8),
        scales=zeros(1, np.float16),
        offsets=zeros(1, np.float16),
        multipliers=zeros(terms // block, np.int16),
        high=zeros(terms * (bits - 4) // 8, np.uint8) if bits > 4 else None,
    )


def _per_block(numbers: Array, multipliers: Array | None) -> Array:
    numbers = numbers.astype(np.float32) * np.float32(_native.SCALE_UNIT)
    if multipliers is None:
        return numbers
    return _apply_by_runs(np.multiply, multipliers.astype(np.float32), numbers)


def _apply_by_runs(function: np.ufunc, x: Array, per_run: Array) -> Array:
    """In place."""
    runs = x.reshape(*per_run.shape, -1)
    function(runs, per_run[..., None], out=runs)
    return x
