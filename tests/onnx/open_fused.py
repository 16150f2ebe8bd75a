"""The cases of open_cases.py for the operators that ONNX Runtime's tools write."""

from functools import partial

import numpy as np
from ml_dtypes import int4

from onnx import TensorProto
from tests.onnx.open_nodes import (
    CODED_IMAGE,
    CODES,
    IMAGE,
    RNG,
    SCALED,
    THIN,
    TOKENS,
    Case,
    Input,
    bools,
    codes,
    floats,
    indices,
    ints,
    microsoft,
    op,
    scalar_size,
    weight_codes,
    weights,
)

# A tie in a dynamic quantizer may round either way.
Requantizing = partial(Case, tolerance=2e-2)
SMALL = (0.002, np.uint8(128))


def from_sizes(*shape, fill):
    """An int32 input that follows from the sizes, and from a generator."""
    return Input(shape, "i4", lambda rng, shape, sizes: np.broadcast_to(fill(rng, shape, **sizes), shape))


def fused_attention():
    projection, heads = (weights(8, 24), weights(24)), {"num_heads": 2}
    mask = from_sizes(
        "N", "L", fill=lambda rng, shape, L, **_: rng.integers(0, 2, shape) | (np.arange(L) == 0)
    )
    yield microsoft.Attention(TOKENS, *projection, mask, None, floats(1, 2, "L", "L"), **heads)
    yield microsoft.Attention(TOKENS, *projection, ints("N", low=1, high="L"), scale=0.3, **heads)
    yield microsoft.Attention(TOKENS, weights(8, 20), weights(20), qkv_hidden_sizes=[4, 4, 12], **heads)
    past = floats(2, 2, 2, "P", 4)
    yield microsoft.Attention(
        floats(2, "L", 8), *projection, None, past, unidirectional=1, outputs=2, **heads
    )
    yield microsoft.QAttention(
        codes("N", "L", 8), weight_codes(8, 24), weights(24), 0.02, 0.002, mask, SCALED[1], SMALL[1], **heads
    )

    queries, others, cache = floats(2, "L", 8), floats(2, "K", 8), floats(2, 2, "K", 4)
    yield microsoft.MultiHeadAttention(
        queries, others, others, weights(24), ints(2, "K", low=1, high=2), **heads
    )
    yield microsoft.MultiHeadAttention(queries, cache, cache, None, None, floats(2, 1, "L", "K"), **heads)
    yield microsoft.MultiHeadAttention(
        queries, queries, queries, None, None, None, cache, cache, unidirectional=1, outputs=3, **heads
    )

    tables = weights(400, 8), weights(400, 8)
    yield microsoft.RotaryEmbedding(floats("N", "L", 32), indices("N", "L", below=400), *tables)
    yield microsoft.RotaryEmbedding(
        floats(2, 2, "L", 24),
        indices(1, below=9),
        *tables,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=2,
    )


def grouped_queries():
    def node(batch, tokens, last, *rest, is_packed=False, cached="P", **attributes):
        q, k, v = (floats(batch, tokens, width) for width in (128 if is_packed else 64, 32, 32))
        past = [floats(batch, 2, cached, 16) if cached else None for _ in "kv"]
        total = op.Add(scalar_size(q, 1), scalar_size(past[0], 2)) if cached else scalar_size(q, 1)
        operands = *((q, None, None) if is_packed else (q, k, v)), *past, from_sizes(batch, fill=last)
        attributes |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
        return microsoft.GroupQueryAttention(
            *operands, op.Cast(total, to=TensorProto.INT32), *rest, **attributes
        )

    def whole(*_, L, P=0):
        return L + P - 1

    tables = weights(400, 8), weights(400, 8)
    yield node(2, "L", whole, cached=None)
    yield node(1, "L", whole, *tables, is_packed=True, do_rotary=1)
    yield node(1, "L", whole, local_window_size=3, softcap=2.0, scale=0.5)
    yield node(1, "L", whole, None, None, None, None, weights(4))
    yield node(2, "L", whole, None, None, None, floats(2, 1, "L", "L"), cached=None, smooth_softmax=1)
    # Rows of different lengths take a token each.
    yield node(
        3, 1, lambda rng, shape, P: rng.integers(0, P + 1, shape), *tables, do_rotary=1, rotary_interleaved=1
    )


def fused():
    gain, bias = weights(8), weights(8)
    yield microsoft.SkipSimplifiedLayerNormalization(TOKENS, floats("N", "L", 8), gain, bias)
    ids, kinds = ints("N", "L", low=0, high=50), ints("N", "L", low=0, high=2)
    mask = from_sizes("N", "L", fill=lambda rng, _, N, L: np.arange(L) < rng.integers(0, L + 1, (N, 1)))
    tables = [(50, 8), (200, 8), (2, 8), (8,), (8,)]
    yield microsoft.EmbedLayerNormalization(ids, kinds, *(weights(*s) for s in tables), mask, outputs=3)
    coded = [weight_codes(*s) for s in tables]
    yield microsoft.QEmbedLayerNormalization(
        ids, kinds, *coded, mask, *[0.01] * 5, *[SMALL[1]] * 5, outputs=2
    )

    yield microsoft.FusedMatMul(TOKENS, floats("N", "K", 8), transB=1, alpha=0.5)
    yield microsoft.FusedMatMul(
        floats(8, "N", "L"), floats(8, "N", 3), transA=1, transBatchA=1, transBatchB=1
    )
    yield microsoft.FusedGemm(THIN, weights(3, 8), bias, activation="LeakyRelu", activation_alpha=0.3)
    kernel = weights(4, 4, 3, 3)
    yield microsoft.FusedConv(IMAGE, kernel, weights(4), IMAGE, pads=[1] * 4, activation="Relu")
    for name in "Clip", "HardSigmoid":
        yield microsoft.FusedConv(IMAGE, kernel, activation=name, activation_params=[0.1, 0.6])

    # ONNX Runtime has no CPU kernel for these.
    matrix, last, first = weights(8, 8), partial(op.Transpose, perm=[0, 2, 3, 1]), floats(2, "H", "W", 4)
    yield Case(
        microsoft.GemmFastGelu(TOKENS, matrix, bias),
        same_as=microsoft.FastGelu(op.MatMul(TOKENS, matrix), bias),
    )
    yield Case(microsoft.BiasAdd(TOKENS, bias, TOKENS), same_as=op.Sum(TOKENS, bias, TOKENS))
    left, right = (op.Slice(op.Add(TOKENS, bias), [at], [at + 4], [2]) for at in (0, 4))
    yield Case(microsoft.BiasSplitGelu(TOKENS, bias), same_as=op.Mul(left, op.Gelu(right)))
    planes = op.Transpose(first, perm=[0, 3, 1, 2])
    yield Case(microsoft.NhwcConv(first, kernel.transpose(0, 2, 3, 1)), same_as=last(op.Conv(planes, kernel)))
    affine = weights(4), weights(4)
    norm = last(op.GroupNormalization(planes, *affine, num_groups=2))
    yield Case(
        microsoft.GroupNorm(first, *affine, groups=2, activation=1), same_as=op.Mul(norm, op.Sigmoid(norm))
    )
    skip = weights(2, 4)
    norm = op.GroupNormalization(op.Add(planes, skip[..., None, None]), *affine, num_groups=2)
    yield Case(microsoft.SkipGroupNorm(first, *affine, skip, groups=2, activation=0), same_as=last(norm))


def fused_quantized():
    matrix, columns = weight_codes(8, 6), (np.abs(weights(6)) / 50, weight_codes(6))
    yield Requantizing(microsoft.DynamicQuantizeMatMul(TOKENS, matrix, *columns, weights(6)))
    yield microsoft.MatMulIntegerToFloat(CODES, matrix, 0.05, columns[0], SCALED[1], columns[1], weights(6))
    for ways, direction, scales in (1, "forward", (1,)), (2, "bidirectional", (2, 24)):
        matrices = [RNG.integers(-60, 60, (ways, inner, 24), "i1") for inner in (4, 6)]
        grid = RNG.uniform(0.002, 0.004, scales), np.zeros(scales, "i1")
        operands = floats("L", 2, 4), *matrices, weights(ways, 48), None, None, None, None, *grid, *grid
        yield Requantizing(
            microsoft.DynamicQuantizeLSTM(*operands, hidden_size=6, direction=direction, outputs=3)
        )

    rows, scales, blocks = ints("N", "L", low=-20, high=20), weights(20, 3), {"block_size": 16}
    yield microsoft.GatherBlockQuantized(weight_codes(20, 24), rows, scales, weight_codes(20, 2), **blocks)
    yield microsoft.GatherBlockQuantized(weight_codes(20, 48), rows, scales, bits=8, **blocks)
    nibbles, zeros = (RNG.integers(-8, 8, (20, width)).astype(int4) for width in (40, 3))
    yield microsoft.GatherBlockQuantized(nibbles, rows, scales, zeros, **blocks)
    yield microsoft.GatherBlockQuantized(nibbles, rows, scales, gather_axis=1, **blocks)
    for kind in 0, 1:
        packed = weight_codes(6 * 16), weights(12)
        yield microsoft.MatMulBnb4(floats("N", 32), *packed, K=32, N=6, quant_type=kind, **blocks)

    last, window = op.Transpose(CODED_IMAGE, perm=[0, 2, 3, 1]), {"kernel_shape": [1, 1], "strides": [2, 3]}
    rounded = [
        microsoft.QLinearWhere(bools("N", 1), CODES, *SCALED, codes(1, 8), *SMALL, *SCALED),
        microsoft.QLinearConv(last, *SCALED, weight_codes(6, 4, 3, 3), *SMALL, *SCALED, channels_last=1),
        microsoft.QLinearAveragePool(last, *SCALED, *SCALED, channels_last=1, **window),
        microsoft.NhwcMaxPool(last, **window),
    ]
    yield from (Case(node, opset=21, steps=1) for node in rounded)


def experts():
    x, logits = floats("N", 32), floats("N", 4)
    swiglu = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2}
    limited = {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}
    up, down = (weights(4, 32, 32), weights(4, 32)), (weights(4, 32, 16), weights(4, 32))
    yield microsoft.MoE(x, logits, *up, *down, normalize_routing_weights=1, **swiglu, **limited)
    for name in "relu", "gelu", "silu", "identity":
        yield microsoft.MoE(floats(1, "N", 32), floats("N", 4), *up, *up, activation_type=name, k=2)
    by_rows = weight_codes(4, 32, 32), np.abs(weights(4, 32)) / 50, None
    yield microsoft.QMoE(x, logits, *by_rows, *by_rows, k=2, expert_weight_bits=8)
    up, down = ((weight_codes(4, n, 16), np.abs(weights(4, n, 2)) / 50, weights(4, n)) for n in (64, 32))
    zeros = None, None, None, weight_codes(4, 64, 1), weight_codes(4, 32, 1)
    shares = floats("N", 4, low=0.1)
    yield microsoft.QMoE(x, logits, *up, *down, *zeros, None, shares, block_size=16, **swiglu)


KINDS = fused_attention, grouped_queries, fused, fused_quantized, experts
