"""Each case's seeded operands, and what NumPy makes of them in float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.architectures import SIZE, VOCABULARY
from bench.cases import NUMPY_TYPES, Case
from bench.weights import bits, uniform

_OUTLIER_GAP = 16  # A magnitude this many times the next smaller one starts the huge values.

Array = NDArray[Any]

BLOCK = 32  # Quantized weights that share a scale.
_PADDING = 9  # Tokens at the end of each row that a mask hides.


def network_inputs(case: Case) -> list[Array]:
    floats = "float16" if case.dtype == "fp16" else "float32"
    if case.kind == "attention":
        return [uniform(name, case.sizes).astype(floats) for name in ("queries", "keys", "values")]
    shape = (case.sizes[0], *(case.size if size == SIZE else size for size in case.architecture.shape))
    if case.architecture.takes == "floats":
        # Noise alone would average out, and every sample would get nearly the same answer.
        tints = uniform("tints", (*shape[:2], *[2] * len(shape[2:])), 0.6)
        for axis, size in enumerate(shape[2:], 2):
            tints = tints.take(np.arange(size) * 2 // size, axis)
        return [(tints + uniform("noise", shape, 0.4)).astype(floats, order="C")]
    ids = (bits("ids", shape, np.uint32) % VOCABULARY).astype(np.int32)
    if case.architecture.takes == "tokens":
        return [ids]
    mask = np.zeros((shape[0], 1, 1, case.size), floats)
    mask[..., -_PADDING:] = -10000
    return [ids, mask]


def operands(case: Case) -> list[Array]:
    """The input, then any weights. Those of a product are N x K, as the peers like them best."""

    def random(name: str, *shape: int, deviation: float = 1) -> Array:
        if case.dtype == "int8":
            return bits(name, shape, np.int8)
        return uniform(name, shape, deviation).astype(NUMPY_TYPES[case.dtype], copy=False)

    if case.kind == "product":
        m, n, k = case.sizes
        return [random("left", m, k), random("right", n, k)]
    rows, columns = case.sizes
    if case.kind == "quantized":
        codes = bits("codes", (rows, columns // BLOCK, BLOCK), np.int8)
        return [
            random("vector", 1, columns),
            codes,
            random("scales", rows, columns // BLOCK, 1, deviation=0.01),
        ]
    x = random("rows", rows, columns)
    return [x, random("gain", columns), random("bias", columns)] if case.work == "layernorm" else [x]


def some_rows(matrix: Array) -> Array:
    """Rows from first to last: enough to check a result, and few enough for NumPy to be quick."""
    return np.asarray(matrix[np.unique(np.linspace(0, len(matrix) - 1, 97).astype(int))], np.float64)


def checked_part(case: Case, result: Array) -> Array:
    """The part of a contestant's result that `expected` covers."""
    if case.is_network or case.is_exported:
        return result.ravel()
    return some_rows(result.reshape(case.sizes[case.work == "transpose"], -1))


def expected(case: Case, arrays: list[Array]) -> Array:
    if case.kind == "quantized":
        vector, codes, scales = arrays
        return np.asarray((some_rows(codes) * some_rows(scales)).reshape(-1, vector.size) @ vector.T)
    x = some_rows(arrays[0].T if case.work == "transpose" else arrays[0])
    match case.work:
        case "linear" | "matmul":
            x = x @ arrays[1].T.astype(np.float64)
        case "pointwise" | "latency":
            x = x * 1.5 + 0.25
            x = np.clip(x / (1 + np.exp(-x)), -0.125, 2)
        case "softmax":
            x = np.exp(x) / np.exp(x).sum(1, keepdims=True)
        case "layernorm":
            x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
            x = x * arrays[1] + arrays[2]
    return x


def bound(case: Case) -> float:
    """The relative L2 error allowed. An FP16 product sums into FP32, and is held to that."""
    if case.dtype == "int8":
        return 0
    return 1e-4 if case.dtype == "fp32" or case.kind == "product" else 1e-2


def relative_error(result: Array, wanted: Array) -> float:
    """In the L2 norm. Huge values, such as masked logits, must not hide errors in the others."""
    wanted = wanted.astype(np.float64).ravel()
    if result.size != wanted.size:
        return float("inf")
    errors, sizes = result.ravel() - wanted, np.abs(wanted)
    ranked = np.sort(sizes)
    gaps = ranked[:-1][(ranked[1:] > _OUTLIER_GAP * np.maximum(ranked[:-1], 1)) & (ranked[:-1] > 0)]
    parts = [slice(None), *(sizes <= largest for largest in gaps[:1])]
    return float(np.max([np.linalg.norm(errors[part]) / np.linalg.norm(wanted[part]) for part in parts]))
