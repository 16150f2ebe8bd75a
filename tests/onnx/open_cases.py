"""For each operator that is imported, small graphs with dynamic dimensions."""

from functools import partial

import numpy as np
from onnx.parser import parse_graph

from onnx import TensorProto, numpy_helper
from tests.onnx import open_fused
from tests.onnx.open_classical import classical
from tests.onnx.open_nodes import (
    CODED_IMAGE,
    CODES,
    COLUMN,
    IMAGE,
    IMAGES,
    POSITIVE,
    ROW,
    SCALED,
    SOUND,
    THIN,
    TOKENS,
    Case,
    Input,
    Operators,
    X,
    bools,
    codes,
    each,
    floats,
    indices,
    ints,
    microsoft,
    newer,
    op,
    scalar_size,
    shape,
    size,
    weight_codes,
    weights,
)


def pointwise():
    yield from each("Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish", THIN)
    yield from each("Identity IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin", THIN)
    yield from each("Sinh Softplus Softsign Tanh ThresholdedRelu Dropout", THIN)
    yield from each("Acos Asin Atanh Tan", floats("N", 3, low=-0.9, high=0.9))
    yield from each("Acosh Log Reciprocal Sqrt", floats("N", 3, low=1.1, high=9))
    yield from each("Add Sub Mul Max Min Mean Sum PRelu", X, ROW)
    yield from each("Equal Greater GreaterOrEqual Less LessOrEqual", ints("N", 1), ints("M"))
    yield from each("And Or Xor", bools("N", 3), bools("N", 1))
    yield from each("BitwiseAnd BitwiseOr BitwiseXor", ints("N", 3), ints("N", 1))
    yield from each("Div Pow", POSITIVE, floats("M", low=0.5))
    yield from each("Add Mul Div Mod", ints("N", 3, high=2**40, dtype="i8"), ints("N", 1, low=1, dtype="i8"))
    yield from [op.Not(bools("N")), op.BitwiseNot(ints("N")), op.Clip(X, -1.0, 1.0)]
    yield op.BitShift(codes("N", 3), codes("N", 1, high=8), direction="RIGHT")
    yield from [
        op.Where(bools("N", 1), ROW, X),
        op.Cast(X, to=TensorProto.INT64),
        op.CastLike(ints("N"), THIN),
    ]
    yield op.Div(X, op.Sqrt(op.Cast(size(X, 1), to=TensorProto.FLOAT)))
    yield from newer(29, *each("Expm1 Log1p Swish", POSITIVE), *each("GeGLU SwiGLU", THIN, floats("N", 3)))
    yield from newer(29, op.BitCast(ints("N", 3, dtype="i1"), to=TensorProto.UINT8))
    yield from [microsoft.Gelu(THIN), microsoft.QuickGelu(THIN)]
    yield from [microsoft.BiasGelu(TOKENS, weights(8)), microsoft.FastGelu(TOKENS, weights(8))]


def constants():
    count = scalar_size(THIN, 0)
    yield from [
        op.Shape(X),
        op.Size(X),
        op.EyeLike(X, k=1),
        op.Add(THIN, op.Constant(value_floats=[1.0, 2.0, 3.0])),
    ]
    yield op.ConstantOfShape(op.Shape(X), value=numpy_helper.from_array(np.array([1.5], "f4")))
    yield from [op.Range(0, count, 1), op.Range(count, -3, -2)]
    yield op.Range(0.0, op.Cast(count, to=TensorProto.FLOAT), 1.0)
    # The host computes a window, in float64. One is added, since its ends are nothing but rounding errors.
    for window in each("BlackmanWindow HammingWindow HannWindow", count):
        yield Case(op.Add(window, 1.0), pinned="N")
    yield op.Gather(THIN, op.NonZero([1, 0, 1]), axis=1)
    yield op.Compress(THIN, [True, False, True], axis=1)
    # Their counts are the same at sizes that are alike, so that those share the class of the last stage.
    few = indices("N", below=3)
    yield from [
        op.Unique(few, outputs=4),
        op.NonZero(op.Less(op.CumSum(ints("N", low=1, high=2), 0), np.int32(4))),
    ]
    yield op.NonMaxSuppression(floats(1, "N", 4), floats(1, 2, "N"), [3], np.float32([0.3]))
    yield op.MatMul(floats("N", 33), op.MelWeightMatrix(6, 64, 8000, 100.0, 4000.0))
    yield op.OneHot(indices("N", 2, below=6), 6, [0.0, 1.0])


def layout():
    yield from [op.Transpose(TOKENS, perm=[1, 0, 2]), op.Transpose(X), op.Flatten(TOKENS, axis=2)]
    yield from [op.Reshape(TOKENS, [0, 0, 2, 4]), op.Reshape(TOKENS, [-1, 8])]
    yield op.Reshape(op.Transpose(TOKENS, perm=[2, 0, 1]), shape(size(TOKENS, 1), -1, 2))
    yield from [op.Squeeze(COLUMN, [1]), op.Squeeze(X), op.Unsqueeze(X, [1])]
    yield from [op.Expand(COLUMN, op.Shape(X)), op.Tile(X, [2, 3]), op.Tile(weights(1, 2), op.Shape(X))]
    yield from [op.Concat(X, floats("N", "P"), axis=1), op.Concat(THIN, weights(2, 3), THIN, axis=0)]
    yield from [op.Split(TOKENS, [3, 5], axis=2, outputs=2), op.Split(X, axis=1, num_outputs=2, outputs=2)]
    yield from [op.Slice(X, [1, -3], [-1, 2**62]), op.Slice(X, [-1, 1], [-(2**62), 2**62], [0, 1], [-1, 2])]
    yield op.Add(THIN, op.Slice(weights(200, 3), [0], size(THIN, 0)))
    yield from (op.Pad(X, [1, 0, 2, 1], mode=mode) for mode in ("constant", "edge"))
    yield from (Case(op.Pad(X, [1, 0, 2, 1], mode=mode), reference=True) for mode in ("reflect", "wrap"))
    yield op.Pad(X, shape(0, 0, 0, op.Mod(op.Neg(size(X, 1)), [4])))
    yield from [op.CenterCropPad(X, [6, 20]), op.Trilu(X, 1), op.Trilu(X, upper=0)]
    yield from (op.DepthToSpace(IMAGE, blocksize=2, mode=mode) for mode in ("DCR", "CRD"))
    yield op.SpaceToDepth(op.Tile(IMAGE, [1, 1, 2, 2]), blocksize=2)
    image = op.Add(op.Shape(IMAGE, start=2), [1, 1])
    yield op.Col2Im(op.Reshape(IMAGE, [0, 0, -1]), image, [2, 2])


def indexing():
    yield from [op.Gather(weights(50, 8), indices("N", "L", below=50)), op.Gather(X, -1, axis=1)]
    yield op.Gather(X, indices("K", below="M"), axis=1)
    yield op.GatherElements(X, indices("N", "K", below="M"), axis=1)
    yield op.GatherND(X, indices("K", 1, below="N"))
    yield op.GatherND(TOKENS, indices("N", 2, 1, below="L"), batch_dims=1)
    places, updates = indices("N", "K", below="M"), floats("N", "K")
    yield from [op.ScatterElements(X, places, updates, axis=1, reduction=how) for how in ("none", "add")]
    yield Case(op.Scatter(X, indices("N", 1, below="M"), COLUMN, axis=1), opset=10)
    yield op.ScatterND(THIN, indices("K", 1, below="N"), floats("K", 3), reduction="max")
    place, row = indices(1, 1, below="N"), floats(1, 3)
    put = Operators("tosavk.").Put(THIN, place, row, axis=0)
    yield Case(put, same_as=op.ScatterND(THIN, place, row))
    yield Case(op.TensorScatter(TOKENS, floats("N", 1, 8), indices("N", below="L"), axis=1), opset=24)
    yield op.ReverseSequence(X, indices("M", below="N"))


def reductions():
    for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split():  # noqa: SIM905
        yield getattr(op, f"Reduce{name}")(POSITIVE, [1])
    yield from [op.ReduceMean(IMAGE, [2, 3], keepdims=0), op.ReduceSum(X, [0]), op.ReduceMax(X)]
    yield op.ReduceMean(ints("N", "M"), [1])
    yield from [*each("ArgMax ArgMin", ints("N", "M"), axis=1), op.ArgMax(X, select_last_index=1)]
    yield from [op.TopK(X, [3], outputs=2), op.TopK(THIN, size(THIN, 0), axis=0, outputs=2)]
    yield from [op.CumSum(X, 1), op.CumSum(ints("N", "M", dtype="i8"), 0, exclusive=1, reverse=1)]
    yield from newer(29, op.CumProd(POSITIVE, 1), op.LogCumSumExp(X, axis=1))
    yield from [*each("Softmax LogSoftmax Hardmax LpNormalization", X), op.Softmax(X, axis=0)]
    labels, shares = indices("N", "L", below=4), np.abs(weights(4))
    yield from each("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", SOUND, labels, shares)


def norms():
    gain, bias, channels = weights(8), weights(8), [weights(4), weights(4)]
    yield from [op.LayerNormalization(TOKENS, gain, bias), op.LayerNormalization(X, ROW)]
    yield op.RMSNormalization(TOKENS, gain)
    yield Case(op.SimplifiedLayerNormalization(TOKENS, gain), same_as=op.RMSNormalization(TOKENS, gain))
    yield microsoft.SkipLayerNormalization(TOKENS, floats("N", "L", 8), gain, bias)
    yield op.BatchNormalization(IMAGES, *channels, weights(4), np.abs(weights(4)))
    yield from [
        op.InstanceNormalization(IMAGE, *channels),
        op.GroupNormalization(IMAGES, *channels, num_groups=2),
    ]
    offsets = weights(4)
    scaler = op.ImageScaler(IMAGES, scale=0.5, bias=offsets.tolist())
    yield Case(scaler, opset=8, same_as=op.Add(op.Mul(IMAGES, 0.5), offsets[:, None, None]))
    yield from [op.LRN(IMAGE, size=3), op.MeanVarianceNormalization(IMAGE)]


def products():
    yield from [op.MatMul(TOKENS, weights(8, 24)), op.MatMul(X, floats("M", "K")), op.MatMul(X, ROW)]
    yield from [op.MatMul(floats("N", 128), weights(128, 192)), op.MatMul(TOKENS, floats("N", 8, "K"))]
    yield from [op.Gemm(THIN, weights(8, 3), weights(8), transB=1), op.Gemm(X, X, ROW, transA=1)]
    steps = np.arange(-20, 20, dtype="i1").reshape(8, 5)
    restored = Operators("tosavk.").Dequantize(steps, np.full((8, 1), 256, "f2"))
    yield Case(op.MatMul(TOKENS, restored), same_as=op.MatMul(TOKENS, steps.astype("f4") / 4))
    yield op.Einsum(TOKENS, floats("N", "K", 8), equation="bic,bjc->bij")
    own, matrices, choices = Operators("tosavk."), weights(4, 3, 8), indices("N", 2, below=4)
    grouped, rows, shares = op.GroupedMatMul(THIN, matrices, choices), floats("N", 2, 3), floats("N", 2)
    yield from newer(29, grouped)
    yield from newer(29, own.GroupedMatMul(THIN, matrices, choices), same_as=grouped)
    mixed = op.Einsum(rows, op.Gather(matrices, choices), shares, equation="tsk,tskn,ts->tn")
    yield Case(own.GroupedSum(rows, matrices, choices, shares), same_as=mixed)
    heads, sinks, mask = floats(1, 2, "L", 8), weights(2), floats(1, 1, "L", "L")
    scores = op.Add(op.MatMul(heads, op.Transpose(heads, perm=[0, 1, 3, 2])), mask)
    powers = op.Exp(scores)
    totals = op.Add(op.ReduceSum(powers, [3]), np.exp(sinks)[:, None, None])
    attended = own.AttentionWithSinks(heads, heads, heads, mask, sinks, scale=1.0)
    yield Case(attended, same_as=op.MatMul(op.Div(powers, totals), heads))
    yield op.Conv(IMAGES, weights(8, 4, 3, 3), weights(8), pads=[1] * 4)
    yield op.Conv(IMAGE, weights(8, 4, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    yield op.Conv(IMAGE, weights(4, 1, 3, 5), group=4, strides=[2, 1], pads=[1, 2, 1, 2])
    yield from [
        op.Conv(IMAGE, weights(6, 2, 1, 1), group=2),
        op.Conv(IMAGE, weights(8, 4, 4, 4), strides=[4, 4]),
    ]
    yield op.Conv(SOUND, weights(8, 4, 3), dilations=[2], strides=[3])
    yield op.Conv(floats(1, 2, "D", "H", "W"), weights(4, 2, 3, 3, 3), pads=[1] * 6)
    yield op.ConvTranspose(IMAGES, weights(4, 3, 2, 2), strides=[2, 2])
    yield op.ConvTranspose(IMAGE, weights(4, 3, 4, 4), weights(3), strides=[2, 2], pads=[1] * 4)
    yield op.ConvTranspose(SOUND, weights(4, 2, 5), strides=[3], group=2, output_padding=[1])
    yield from newer(29, op.CausalConvWithState(SOUND, weights(4, 1, 3), None, floats("N", 4, 2), outputs=2))


def attention():
    queries, (keys, values) = floats("N", 4, "L", 8), (floats("N", 2, "K", 8) for _ in "kv")
    yield from [op.Attention(queries, keys, values), op.Attention(queries, queries, queries, is_causal=1)]
    yield op.Attention(queries, keys, values, floats("L", "K"))
    step = floats("N", 2, 1, 8)
    yield op.Attention(step, step, step, None, keys, values, outputs=3)
    scores = op.MatMul(floats("N", 2, "L", 8), op.Transpose(keys, perm=[0, 1, 3, 2]))
    yield op.MatMul(op.Softmax(op.Add(scores, floats("N", 1, 1, "K"))), values)
    yield Case(
        Operators("ai.onnx.preview.").FlexAttention(queries, keys, values),
        same_as=op.Attention(queries, keys, values),
    )
    gates = floats("N", "L", 2, low=-1, high=0), floats("N", "L", 2, low=0, high=0.1)
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "outputs": 2}
    yield from newer(
        29, op.LinearAttention(TOKENS, TOKENS, floats("N", "L", 6), floats("N", 2, 4, 3), *gates, **heads)
    )
    yield op.RotaryEmbedding(queries, weights(200, 4), weights(200, 4), indices("N", "L", below=200))


def windows():
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    yield from each("AveragePool MaxPool LpPool", IMAGE, **window)
    yield from each("AveragePool MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    yield from [op.AveragePool(IMAGE, count_include_pad=1, **window), op.MaxPool(IMAGE, outputs=2, **window)]
    yield from [
        op.MaxPool(SOUND, kernel_shape=[2], strides=[2]),
        *each("GlobalAveragePool GlobalMaxPool", IMAGES),
    ]
    yield Case(op.GlobalLpPool(IMAGE), opset=21)
    places = op.Mul(op.Reshape(op.Range(0, op.Size(SOUND), 1), op.Shape(SOUND)), 2)
    yield op.MaxUnpool(SOUND, places, kernel_shape=[2], strides=[2])


def resampling():
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    twice, halves = [1.0, 1, 2, 2], [1, 1, 0.5, 0.5]
    yield from [op.Resize(IMAGES, None, twice, **nearest), Case(op.Upsample(IMAGE, twice), opset=9)]
    yield from (op.Resize(IMAGE, None, twice, mode=mode) for mode in ("linear", "cubic"))
    yield op.Resize(IMAGE, None, halves, mode="linear")
    yield op.Resize(IMAGE, None, None, op.Mul(op.Shape(IMAGE), [1, 1, 2, 4]), **nearest)
    yield op.Resize(IMAGE, None, None, [2, 4, 6, 6], mode="linear")
    for how in "half_pixel", "align_corners":
        options = {"mode": "linear", "coordinate_transformation_mode": how}
        yield op.Resize(floats(1, 2, "H", 5), None, None, shape(1, 2, op.Shape(X)), **options)
    yield op.Resize(weights(1, 2, 4, 4), None, None, shape(1, 2, op.Shape(X)), mode="cubic")
    yield op.GridSample(IMAGE, floats(2, "K", 3, 2, low=-1.1, high=1.1))
    corners = Input(("K", 4), "f4", lambda rng, shape, _: np.sort(rng.uniform(-2, 14, shape)))
    boxes = corners, indices("K", below="N")
    for ratio, mode in (2, "avg"), (0, "avg"), (0, "max"):
        yield Case(
            op.RoiAlign(IMAGES, *boxes, output_height=2, output_width=3, sampling_ratio=ratio, mode=mode),
            opset=21,
        )
    offsets, mask = floats(2, 36, "H", "W"), floats(2, 18, "H", "W")
    yield op.DeformConv(
        IMAGE, weights(6, 2, 3, 3), offsets, weights(6), mask, group=2, offset_group=2, pads=[1] * 4
    )
    yield op.AffineGrid(floats("N", 2, 3), op.Shape(IMAGES))
    yield Case(op.DFT(floats("N", 16, 1), None, 1), tolerance=1e-3)
    yield Case(op.DFT(floats(2, "L", 2), None, 1), pinned="L", tolerance=1e-3)
    yield Case(op.STFT(floats("N", "L", 1), 2, weights(4)), tolerance=1e-3)


def random():
    """With parameters that leave nothing to chance. draws_checks.py has the distributions."""
    certain = op.Cast(bools("N", "M"), to=TensorProto.FLOAT)
    yield Case(op.Bernoulli(certain), same_as=op.Identity(certain))
    best = op.ArgMax(X, axis=1)
    logits = op.OneHot(op.Squeeze(best, [1]), scalar_size(X, 1), [-np.inf, 0.0])
    yield Case(op.Multinomial(logits, dtype=TensorProto.INT64), same_as=best)
    for name, parameters in ("Normal", {"mean": 2.0, "scale": 1e-9}), ("Uniform", {"low": 2.0, "high": 2.0}):
        twos = op.Expand(2.0, op.Shape(X))
        yield Case(getattr(op, f"Random{name}Like")(X, **parameters), same_as=twos)
        yield Case(op.Mul(X, getattr(op, f"Random{name}")(shape=[1], **parameters)), same_as=op.Mul(X, 2.0))


def recurrent():
    steps = floats("L", "N", 4)
    for name, gates, outputs in ("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3):
        for ways, direction, lengths in (
            (1, "forward", None),
            (2, "bidirectional", ints("N", low=1, high="L")),
        ):
            matrices = [weights(ways, gates * 6, inner) / 2 for inner in (4, 6)]
            operands = steps, *matrices, weights(ways, gates * 12), lengths, floats(ways, "N", 6)
            yield getattr(op, name)(*operands, hidden_size=6, direction=direction, outputs=outputs)


def control_flow():
    branches = {
        "then_branch": parse_graph("yes () => (float[?, ?] a) { a = Relu(x0) }"),
        "else_branch": parse_graph("no () => (float[?, ?] b) { b = Neg(x0) }"),
    }
    # The branches read x0, which is the first input that the condition reads.
    yield op.If(op.Greater(op.ReduceSum(X, keepdims=0), 0.0), **branches)
    yield op.If(op.Greater(scalar_size(X, 1), 20), **branches)
    step = """step (int64 i, bool go, float[?] h) => (bool on, float[?] next, float[?] row) {
        on = Identity(go)  x = Gather(x0, i)  sum = Add(h, x)  next = Tanh(sum)  row = Neg(next) }"""
    yield op.Loop(scalar_size(X, 0), None, ROW, body=parse_graph(step), outputs=2)
    step = """step (float[?] h, float[?] x) => (float[?] next, float[?] row) {
        sum = Add(h, x)  next = Tanh(sum)  row = Neg(next) }"""
    yield op.Scan(ROW, X, body=parse_graph(step), num_scan_inputs=1, outputs=2)


def sequences():
    pair = op.SequenceConstruct(X, floats("K", "M"))
    joined = partial(op.ConcatFromSequence, axis=0)
    yield from [
        joined(pair),
        joined(op.SequenceErase(pair, 0)),
        op.SequenceAt(pair, 1),
        op.SequenceLength(pair),
    ]
    yield joined(op.SequenceInsert(op.SequenceEmpty(), X), new_axis=1)
    yield joined(
        op.SequenceMap(pair, body=parse_graph("each (float[?, ?] a) => (float[?, ?] b) { b = Neg(a) }"))
    )
    yield joined(op.SplitToSequence(THIN, axis=1))
    yield Case(op.SequenceAt(op.SplitToSequence(X), -1), pinned="N")
    yield from [
        op.OptionalGetElement(op.Optional(X)),
        op.Where(op.OptionalHasElement(op.Optional(X)), X, 0.0),
    ]


def quantized():
    matrix, kernel, small = weight_codes(8, 6), weight_codes(6, 4, 3, 3), (0.002, np.uint8(128))
    yield from [op.DequantizeLinear(CODES, *SCALED), microsoft.DequantizeLinear(CODES, *SCALED)]
    yield op.MatMulInteger(CODES, matrix, np.uint8(3), np.uint8(128))
    yield op.ConvInteger(CODED_IMAGE, kernel, np.uint8(3), pads=[1] * 4)
    digits, ternary = codes("N", "M", high=3), {"radix": 3, "group_size": 5}
    yield from newer(
        29, op.Pack(digits, bits=3), op.Unpack(op.Pack(digits, **ternary), scalar_size(digits, 1), **ternary)
    )
    packed = weight_codes(16, 2, 16), weights(32)
    yield microsoft.MatMulNBits(floats("N", 64), *packed, K=64, N=16, bits=4, block_size=32)
    convolution = op.Conv(op.DequantizeLinear(CODED_IMAGE, *SCALED), op.DequantizeLinear(kernel, *small))
    rounded = [
        *(op.QuantizeLinear(X, *SCALED), microsoft.QuantizeLinear(X, *SCALED)),
        *(op.DynamicQuantizeLinear(X, outputs=3), op.QuantizeLinear(convolution, *SCALED)),
        op.QLinearMatMul(CODES, *SCALED, matrix, *small, *SCALED),
        op.QLinearConv(CODED_IMAGE, *SCALED, kernel, *small, *SCALED, strides=[2, 2]),
        microsoft.QGemm(CODES, *SCALED, matrix, *small, None, *SCALED),
        microsoft.QLinearAdd(CODES, *SCALED, codes("N", 1), *SCALED, *SCALED),
        microsoft.QLinearMul(CODES, *SCALED, codes("N", 1), *small, *SCALED),
        microsoft.QLinearAveragePool(CODED_IMAGE, *SCALED, *SCALED, kernel_shape=[2, 2], strides=[2, 2]),
        microsoft.QLinearGlobalAveragePool(CODED_IMAGE, *SCALED, *SCALED),
        microsoft.QLinearConcat(*SCALED, CODES, *SCALED, codes("K", 8), *small, axis=0),
        microsoft.QLinearLeakyRelu(CODES, *SCALED, *SCALED),
        microsoft.QLinearSigmoid(CODES, *SCALED, *SCALED),
        # With the usual scale of 1 / 256, ONNX Runtime wraps a probability of 1 round to 0.
        microsoft.QLinearSoftmax(codes("N", "M"), *SCALED, 1 / 128, np.uint8(0), axis=-1, opset=13),
    ]
    yield from (Case(node, opset=21, steps=1) for node in rounded)


def as_float(x):
    return op.Cast(x, to=TensorProto.FLOAT)


def as_int(x):
    return op.Cast(x, to=TensorProto.INT64)


def from_sizes():
    """What exporters compute from shapes, and the host would fold if those were fixed."""
    rows, columns = scalar_size(X, 0), scalar_size(X, 1)
    down, across = op.Unsqueeze(op.Range(0, rows, 1), [1]), op.Range(0, columns, 1)
    # T5's buckets, whose edges are at whole logarithms.
    logarithm = op.Log(op.Div(as_float(op.Max(op.Abs(op.Sub(down, across)), 1)), 2.0))
    yield as_int(op.Mul(op.Div(logarithm, np.log(16.0)), 8.0))
    padded = as_int(op.Mul(op.Ceil(op.Div(as_float(size(X, 1)), 7.0)), 7.0))
    yield op.Pad(X, shape(0, 0, 0, op.Sub(padded, size(X, 1))), mode="edge")
    yield op.Where(op.Equal(op.Mod(rows, 3), 1), X, op.Mul(X, op.Div(as_float(rows), as_float(columns))))
    # An assignment to x[:, 1::2], and a read of it.
    odd = op.Range(1, columns, 2)
    grid = [op.Unsqueeze(op.Expand(part, op.Shape(op.Add(down, odd))), [2]) for part in (down, odd)]
    tuples = op.Concat(*grid, axis=2)
    yield op.ScatterND(X, tuples, op.Neg(op.GatherND(X, tuples)))
    yield op.ScatterElements(X, op.Expand(op.Mul(across, 0), op.Shape(X)), X, axis=1, reduction="add")
    yield op.Gather(X, op.Range(op.Sub(columns, 1), -1, -2), axis=1)
    yield op.ReduceProd(ints("N", "M", low=-1, high=2), [1])
    step = """step (int64 i, bool go, float[?] h) => (bool on, float[?] next, float[?] row) {
        on = Constant <value = bool {1}> ()  x = Gather(x0, i)  next = Add(h, x)  row = Neg(next) }"""
    yield op.Loop(rows, True, ROW, body=parse_graph(step), outputs=2)
    yield op.Greater(op.Add(np.arange(40), rows), columns)
    count = size(THIN, 0)
    yield Case(op.NonZero(op.Expand([1], count)), pinned="N")
    yield Case(op.Slice(THIN, [0], as_int(op.Sqrt(as_float(count)))), pinned="N")
    doubles = op.Cast(op.Range(0, scalar_size(THIN, 0), 1), to=TensorProto.DOUBLE)
    yield Case(as_float(op.Sin(doubles)), pinned="N")


def odd_sizes():
    """Windows and resizes whose borders and ratios vary with the size."""
    yield op.MaxPool(IMAGE, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_LOWER")
    yield op.MaxPool(IMAGE, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 1, 1, 0], ceil_mode=1)
    yield op.Conv(IMAGE, weights(8, 4, 1, 5), strides=[2, 3], auto_pad="SAME_LOWER")
    line, wanted = floats(1, 2, 2, "W"), shape(1, 2, 2, size(floats("K"), 0))
    yield from (op.Resize(line, None, [1, 1, 1, scale], mode="linear") for scale in (2.3, 1 / 3))
    yield from (
        op.Resize(line, None, None, wanted, nearest_mode=how) for how in ("floor", "round_prefer_ceil")
    )
    yield op.Resize(line, None, None, wanted, mode="cubic", exclude_outside=1)
    symmetric = {"mode": "linear", "coordinate_transformation_mode": "half_pixel_symmetric"}
    yield op.Resize(line, None, [1, 1, 1, 1.5], **symmetric)
    yield op.Resize(line, None, [1, 1, 1, 0.25], mode="linear", antialias=1)
    yield op.Resize(floats(1, 1, "H", "W"), None, None, [1, 1, 3, 10], mode="cubic")
    yield op.GridSample(IMAGE, floats(2, 3, 3, 2), padding_mode="reflection")


def _named(kinds):
    cases = {}
    for made in (made for kind in kinds for made in kind()):
        case = made if isinstance(made, Case) else Case(made)
        number = sum(other.node.op == case.node.op for other in cases.values())
        cases[f"{case.node.op}-{number}"] = case
    return cases


CASES = _named(
    [
        *(pointwise, constants, layout, indexing, reductions, norms, products, attention, windows),
        *(resampling, random, recurrent, control_flow, sequences, quantized, from_sizes, odd_sizes),
        *open_fused.KINDS,
        classical,
    ]
)
