"""Each ONNX operator that has a counterpart in PyTorch, at a small and a large size.

Left out are the operators of shapes, sequences and control flow, and those that PyTorch has only on a CPU.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.operands import Array


@dataclass(frozen=True)
class Operand:
    """Uniform random numbers from `low` up to `high`."""

    shape: tuple[int, ...]
    dtype: str = "f4"
    low: float = -2
    high: float = 2
    is_weight: bool = False
    is_distinct: bool = False
    is_pooled: bool = False  # In place of those, the indices of a MaxPool over windows of 2 by 2.
    seed: int = 0


@functools.cache
def draw(operand: Operand) -> Array:
    rng = np.random.default_rng(operand.seed)
    if operand.is_distinct:
        return rng.choice(int(operand.high), operand.shape, replace=False)
    if operand.is_pooled:
        *planes, height, width = operand.shape
        places = np.arange(4 * np.prod(operand.shape)).reshape(*planes, 2 * height, 2 * width)
        steps = rng.choice([0, 1, 2 * width, 2 * width + 1], operand.shape)
        return np.asarray(places[..., ::2, ::2] + steps)
    if np.dtype(operand.dtype).kind != "f":
        return rng.integers(int(operand.low), int(operand.high), operand.shape, np.dtype(operand.dtype))
    uniform = rng.random(operand.shape, np.float32) * (operand.high - operand.low) + operand.low
    return uniform.astype(operand.dtype, copy=False)


class Case:
    """`name` starts with the operator's. `peer` is an expression of the `Operand`s as a, b, c and so on.

    Any other operand is a constant, or None. The first results are compared, unless they `differ`.
    """

    def __init__(
        self, name: str, peer: str, *operands: Any, outputs: int = 1, differ: bool = False, **attributes: Any
    ) -> None:
        self.name, self.peer, self.operands = name, peer, operands
        self.outputs, self.differ, self.attributes = outputs, differ, attributes


def floats(*shape: int, low: float = -2, high: float = 2, seed: int = 0) -> Operand:
    return Operand(shape, "f4", low, high, seed=seed)


def weights(*shape: int, low: float = -0.05, seed: int = 2) -> Operand:
    return Operand(shape, "f4", low, low + 0.1, is_weight=True, seed=seed)


def ints(*shape: int, below: int, dtype: str = "i8", seed: int = 0) -> Operand:
    return Operand(shape, dtype, 0, below, seed=seed)


def _named(text: str) -> Iterator[tuple[str, str]]:
    """Of "Abs Ceil=ceil": each operator with its function in PyTorch, which by default has its name."""
    for word in text.split():
        name, _, function = word.partition("=")
        yield name, function or name.lower()


def _elementwise(large: bool) -> Iterator[Case]:
    shape = (2048, 4096) if large else (128, 768)
    x, y, unit = floats(*shape), floats(*shape, seed=1), floats(*shape, low=0.01, high=0.99)
    p, q = (ints(*shape, below=2, dtype="?", seed=seed) for seed in (0, 1))
    i, j = (ints(*shape, below=30, dtype="i4", seed=seed) for seed in (0, 1))
    for name, f in _named(
        "Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor Identity=clone IsInf IsNaN Neg Relu Round "
        "Sigmoid Sign Sin Sinh Tanh"
    ):
        yield Case(name, f"torch.{f}(a)", x)
    for name, f in _named("Acos Asin Atanh Log Reciprocal Sqrt Tan"):
        yield Case(name, f"torch.{f}(a)", unit)
    for name, f in _named(
        "Celu Elu Gelu HardSwish LeakyRelu=leaky_relu Mish Selu Softplus Softsign Swish=silu"
    ):
        yield Case(name, f"F.{f}(a)", x)
    for name, f in _named(
        "Add Div Equal=eq Greater=gt GreaterOrEqual=ge Less=lt LessOrEqual=le Max=maximum "
        "Min=minimum Mul Sub Sum=add"
    ):
        yield Case(name, f"torch.{f}(a, b)", x, y)
    for name in ("And", "Or", "Xor"):
        yield Case(name, f"torch.logical_{name.lower()}(a, b)", p, q)
        yield Case(f"Bitwise{name}", f"torch.bitwise_{name.lower()}(a, b)", i, j)
    yield Case("Acosh", "a.acosh()", floats(*shape, low=1, high=9))
    yield Case("Bernoulli", "a.bernoulli()", unit, differ=True)
    yield Case(
        "BitShift",
        "a >> b",
        ints(*shape, below=256, dtype="u1"),
        ints(*shape, below=8, dtype="u1"),
        direction="RIGHT",
    )
    yield Case("BitwiseNot", "~a", i)
    yield Case("Cast", "a.half()", x, to=10)
    yield Case("Cast to int64", "a.long()", x, to=7)
    yield Case("Clip", "a.clamp(0, 1)", x, 0.0, 1.0)
    yield Case("DequantizeLinear", "a * 0.5", ints(*shape, below=99, dtype="i1"), 0.5)
    yield Case("Div of int64", "a.div(7, rounding_mode='trunc')", ints(*shape, below=1 << 20), 7)
    yield Case("HardSigmoid", "F.hardsigmoid(a)", x, alpha=1 / 6)
    yield Case("Mean", "(a + b) / 2", x, y)
    yield Case("Mod", "a.fmod(b)", x, unit, fmod=1)
    yield Case("Mod of int64", "a % b", ints(*shape, below=1 << 20), Operand(shape, "i8", 1, 999))
    yield Case("Not", "~a", p)
    yield Case("PRelu", "F.prelu(a, b)", x, weights(shape[1]))
    yield Case("Pow", "a ** b", unit, y)
    yield Case("QuantizeLinear", "(a / 0.25).round().clamp(-128, 127).char()", x, 0.25, np.int8(0))
    yield Case("RandomNormalLike", "torch.randn_like(a)", x, differ=True)
    yield Case("RandomUniformLike", "torch.rand_like(a)", x, differ=True)
    yield Case("Shrink", "F.hardshrink(a)", x)
    yield Case("ThresholdedRelu", "F.threshold(a, 1, 0)", x)
    yield Case("Where", "torch.where(a, b, c)", p, x, y)


def _rows(large: bool) -> Iterator[Case]:
    m, n = (2048, 4096) if large else (128, 768)
    x, near_one, labels = floats(m, n), floats(m, n, low=0.99, high=1.01), ints(m, below=n)
    for name, f in _named(
        "ReduceLogSumExp=logsumexp ReduceMax=amax ReduceMean=mean ReduceMin=amin "
        "ReduceProd=prod ReduceSum=sum"
    ):
        yield Case(name, f"a.{f}(1)", near_one, [1])
    for p in (1, 2):
        yield Case(f"ReduceL{p}", f"a.norm({p}, 1)", x, [1])
    for name, f in _named("ArgMax ArgMin LogSoftmax=log_softmax Softmax"):
        yield Case(name, f"a.{f}(1)", x, axis=1)
        yield Case(f"{name} of columns", f"a.{f}(0)", x, axis=0)
        yield Case(f"{name} of a vocabulary", f"a.{f}(1)", floats(1, 151936 if large else 32000), axis=1)
    yield Case("CumProd", "a.cumprod(1)", near_one, 1)
    yield Case("CumSum", "a.cumsum(1)", x, 1)
    yield Case("CumSum of a list", "a.cumsum(0)", floats(m * n // 8), 0)
    yield Case("CumSum of int64", "a.cumsum(1)", ints(m // 16, n, below=2), 1)
    yield Case("Hardmax", f"F.one_hot(a.argmax(1), {n}).float()", x)
    yield Case("LayerNormalization", f"F.layer_norm(a, [{n}], b, c)", x, weights(n), weights(n))
    yield Case("LpNormalization", "F.normalize(a)", x)
    yield Case("Multinomial", "a.softmax(1).multinomial(1)", x, differ=True)
    yield Case("NegativeLogLikelihoodLoss", "F.nll_loss(a, b)", x, labels)
    yield Case("RMSNormalization", f"F.rms_norm(a, [{n}], b, 1e-5)", x, weights(n))
    yield Case("ReduceLogSum", "a.sum(1).log()", near_one, [1])
    yield Case("ReduceSum of all", "a.sum()", near_one)
    yield Case("ReduceSum of columns", "a.sum(0)", x, [0])
    yield Case("ReduceSumSquare", "a.square().sum(1)", x, [1])
    yield Case("SoftmaxCrossEntropyLoss", "F.cross_entropy(a, b)", x, labels)


def _selections(large: bool) -> Iterator[Case]:
    m, n = (2048, 4096) if large else (128, 768)
    rows, count = (10000, 100000) if large else (500, 2000)
    x, table, updates, which = (
        floats(m, n),
        floats(rows, 64),
        floats(count, 64, seed=1),
        ints(count, 1, below=rows),
    )
    for label, shape, k in (
        ("router", (512 if large else 1, 128), 8),
        ("detector", (1, 672000 if large else 8400), 300),
        ("vocabulary", (1, 151936 if large else 32000), 50),
        ("batch", (m, n), 10),
        ("sort", (1, 50000 if large else 1000), 50000 if large else 1000),
        ("sort of rows", (m // 8, n), n),
    ):
        peer = "a.sort(descending=True)" if k == shape[1] else f"a.topk({k})"
        yield Case(f"TopK {label}", peer, floats(*shape), [k], outputs=2)
    few = 30000 if large else 1000
    yield Case("Compress", "a[b]", updates, ints(count, below=2, dtype="?"), axis=0)
    yield Case("Gather", "F.embedding(b, a)", weights(30000, 768), ints(m, below=30000))
    yield Case("GatherElements", "a.gather(1, b)", x, ints(m, n // 4, below=n), axis=1)
    yield Case("GatherND", "a[b[:, 0], b[:, 1]]", x, ints(count, 2, below=m))
    yield Case("NonZero", "a.nonzero().T", ints(m, n // 4, below=2, dtype="?"))
    yield Case("OneHot", f"F.one_hot(a, {n})", ints(m, below=n), n, [0, 1])
    yield Case(
        "ScatterElements",
        "a.scatter(0, b, c)",
        floats(count),
        Operand((few,), high=count, is_distinct=True),
        floats(few, seed=1),
    )
    yield Case(
        "ScatterElements add",
        "a.scatter_add(1, b, c)",
        floats(m // 8, n),
        ints(m // 8, n // 4, below=n),
        floats(m // 8, n // 4),
        axis=1,
        reduction="add",
    )
    yield Case(
        "ScatterND",
        "a.index_put([b[:, 0]], c)",
        updates,
        Operand((rows, 1), high=count, is_distinct=True),
        table,
    )
    yield Case("ScatterND add", "a.index_add(0, b[:, 0], c)", table, which, updates, reduction="add")
    yield Case(
        "ScatterND max", "a.index_reduce(0, b[:, 0], c, 'amax')", table, which, updates, reduction="max"
    )
    yield Case(
        "Unique", "a.unique(return_inverse=True, return_counts=True)", ints(count, below=rows), outputs=4
    )
    boxes = 4000 if large else 300
    yield Case(
        "NonMaxSuppression",
        "vision.nms(vision.box_convert(a[0], 'cxcywh', 'xyxy'), b[0, 0], 0.5)",
        floats(1, boxes, 4, low=1, high=9),
        floats(1, 1, boxes),
        [boxes],
        [0.5],
        center_point_box=1,
        differ=True,
    )


def _layouts(large: bool) -> Iterator[Case]:
    m, n = (2048, 4096) if large else (128, 768)
    x, image = floats(m, n), floats(*((8, 64, 112, 112) if large else (1, 64, 28, 28)))
    yield Case("Concat", "torch.cat([a, b], 1)", x, floats(m, n, seed=1), axis=1)
    yield Case("DepthToSpace", "F.pixel_shuffle(a, 2)", image, blocksize=2, mode="CRD")
    yield Case("Expand", f"a.expand({m}, {n}).clone()", floats(1, n), [m, n])
    yield Case("EyeLike", f"torch.eye({m}, {n}, device=a.device)", x)
    yield Case("Reshape", "a.flatten().clone()", x, [-1])
    yield Case("Slice", "a[:, 1::2].clone()", x, [1], [n], [1], [2])
    yield Case("Slice backwards", "a.flip(1)", x, [-1], [-n - 1], [1], [-1])
    yield Case("SpaceToDepth", "F.pixel_unshuffle(a, 2)", image, blocksize=2, differ=True)
    yield Case("Split", "[part.clone() for part in a.chunk(2, 1)]", x, outputs=2, axis=1, num_outputs=2)
    yield Case("Tile", "a.repeat(2, 2)", floats(m // 2, n // 2), [2, 2])
    yield Case("Transpose", "a.T.contiguous()", x)
    yield Case("Transpose to channels last", "a.permute(0, 2, 3, 1).contiguous()", image, perm=[0, 2, 3, 1])
    yield Case("Trilu", "a.triu()", x)
    for mode, f in _named("constant reflect edge=replicate wrap=circular"):
        yield Case(f"Pad {mode}", f"F.pad(a, [3] * 4, '{f}')", image, [0, 0, 3, 3] * 2, mode=mode)


def _images(large: bool) -> Iterator[Case]:
    n, c, side = (8, 64, 112) if large else (1, 64, 28)
    x, each, pads = floats(n, c, side, side), weights(c, low=0.5), [1] * 4
    window: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": pads}
    regions = 1000 if large else 50
    yield Case(
        "AffineGrid", f"F.affine_grid(a, {[n, c, side, side]}, False)", floats(n, 2, 3), [n, c, side, side]
    )
    yield Case("AveragePool", "F.avg_pool2d(a, 3, 2, 1, count_include_pad=False)", x, **window)
    yield Case("BatchNormalization", "F.batch_norm(a, d, e, b, c)", x, each, each, each, each)
    yield Case(
        "Col2Im",
        f"F.fold(a, {side}, 3, padding=1)",
        floats(n, 16 * 9, side * side),
        [side] * 2,
        [3, 3],
        pads=pads,
    )
    yield Case("Conv", "F.conv2d(a, b, padding=1)", x, weights(c, c, 3, 3), pads=pads)
    yield Case(
        "Conv depthwise", f"F.conv2d(a, b, padding=1, groups={c})", x, weights(c, 1, 3, 3), pads=pads, group=c
    )
    yield Case("Conv 1D", "F.conv1d(a, b)", floats(n, 256, 16 * side), weights(256, 256, 7))
    yield Case("Conv 3D", "F.conv3d(a, b)", floats(1, 32, 16, side // 2, side // 2), weights(32, 32, 3, 3, 3))
    yield Case(
        "ConvTranspose",
        "F.conv_transpose2d(a, b, None, 2, 1)",
        x,
        weights(c, 32, 4, 4),
        strides=[2, 2],
        pads=pads,
    )
    yield Case(
        "DeformConv",
        "vision.deform_conv2d(a, c, b, padding=1)",
        floats(1, c, side, side),
        weights(c, c, 3, 3),
        floats(1, 18, side, side),
        pads=pads,
    )
    yield Case("GlobalAveragePool", "a.mean((2, 3))", x)
    yield Case("GlobalLpPool", "a.norm(2, (2, 3))", x)
    yield Case("GlobalMaxPool", "a.amax((2, 3))", x)
    yield Case("GroupNormalization", "F.group_norm(a, 32, b, c)", x, each, each, num_groups=32)
    yield Case("InstanceNormalization", "F.instance_norm(a, weight=b, bias=c)", x, each, each)
    yield Case("LRN", "F.local_response_norm(a, 5)", x, size=5)
    yield Case("LpPool", "F.lp_pool2d(a, 2, 2)", x, kernel_shape=[2, 2], strides=[2, 2])
    yield Case("MaxPool", "F.max_pool2d(a, 3, 2, 1)", x, **window)
    yield Case(
        "MaxPool with indices", "F.max_pool2d(a, 3, 2, 1, return_indices=True)", x, outputs=2, **window
    )
    pooled = (1, c, side // 2, side // 2)
    yield Case(
        "MaxUnpool",
        # ONNX's indices count through all planes, and PyTorch's within one.
        f"F.max_unpool2d(a.view(1, -1, {side // 2}), b.view(1, -1, {side // 2}), 2)",
        floats(*pooled),
        Operand(pooled, "i8", is_pooled=True),
        kernel_shape=[2, 2],
        strides=[2, 2],
    )
    yield Case("MeanVarianceNormalization", "F.batch_norm(a, None, None, training=True)", x)
    yield Case(
        "RoiAlign",
        "vision.roi_align(a, [b], 7, 1, 2, True)",
        floats(1, 256, side, side),
        floats(regions, 4, low=1, high=side - 1),
        [0] * regions,
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    )
    for mode, f in _named("nearest linear=bilinear cubic=bicubic"):
        yield Case(
            f"GridSample {mode}",
            f"F.grid_sample(a, b, '{f}', align_corners=False)",
            x,
            floats(n, side, side, 2, low=-1, high=1),
            mode=mode,
        )
        yield Case(
            f"Resize {mode}",
            f"F.interpolate(a, scale_factor=2, mode='{f}')",
            x,
            None,
            [1.0, 1.0, 2.0, 2.0],
            mode=mode,
        )
    yield Case(
        "Resize with antialiasing",
        "F.interpolate(a, 224, mode='bilinear', antialias=True)",
        floats(n, 3, 480, 640),
        None,
        None,
        [n, 3, 224, 224],
        mode="linear",
        antialias=1,
        exclude_outside=1,
    )


def _sequences(large: bool) -> Iterator[Case]:
    m, n = (2048, 2048) if large else (128, 768)
    x, heads = floats(m, n), [floats(1, 12, m, 64, seed=seed) for seed in range(3)]
    yield Case("Attention", "F.scaled_dot_product_attention(a, b, c, is_causal=True)", *heads, is_causal=1)
    yield Case("Einsum", "torch.einsum('bhid,bhjd->bhij', a, b)", *heads[:2], equation="bhid,bhjd->bhij")
    yield Case("Gemm", "F.linear(a, b, c)", x, weights(n, n), weights(n), transB=1)
    yield Case("MatMul", "a @ b", x, floats(n, n, seed=1))
    yield Case("MatMul of a vector", "a @ b", floats(1, n), weights(n, 4 * n))
    yield Case(
        "MatMulInteger",
        "torch._int_mm(a, b)",
        ints(m, n, below=99, dtype="i1"),
        Operand((n, n), "i1", -99, 99, is_weight=True),
    )
    yield Case(
        "RotaryEmbedding",
        "a * b.repeat(1, 1, 2) + torch.cat([-a[..., 32:], a[..., :32]], -1) * c.repeat(1, 1, 2)",
        heads[0],
        floats(1, m, 32),
        floats(1, m, 32, seed=1),
    )
    for label, length in (("", 4096 if large else 512), (" of no power of two", 3000 if large else 400)):
        yield Case(f"DFT{label}", "real(torch.fft.fft(torch.view_as_complex(a)))", floats(m // 8, length, 2))
    for length in (400, 512):
        peer = f"real(a[..., 0].stft({length}, 160, window=b, center=False, return_complex=True).mT)"
        yield Case(f"STFT of {length}", peer, floats(1, 480000 if large else 16000, 1), 160, weights(length))
    steps, batch, width = (200, 16, 512) if large else (50, 1, 128)
    for name, f, gates in (("RNN", "rnn_tanh", 1), ("GRU", "gru", 3), ("LSTM", "lstm", 4)):
        state = "[a[:1] * 0] * 2" if name == "LSTM" else "a[:1] * 0"
        peer = f"torch.{f}(a, {state}, [b[0], c[0]], False, 1, 0, False, False, False)"
        # The gates are in another order.
        yield Case(
            name,
            peer,
            floats(steps, batch, width),
            weights(1, gates * width, width),
            weights(1, gates * width, width, seed=3),
            hidden_size=width,
            differ=gates > 1,
        )


CASES = {
    f"{case.name}, {size}": case
    for size in ("small", "large")
    for family in (_elementwise, _rows, _selections, _layouts, _images, _sequences)
    for case in family(size == "large")
}
