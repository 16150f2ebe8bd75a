"""Files that ONNX Runtime's tools have rewritten. open_fused.py has each of their operators alone."""

import numpy as np
import onnxruntime
import pytest
import tosavk
from onnxruntime.quantization import quantize_dynamic

import onnx
from tests.onnx.graphs import assert_close, normal, oracle, parse
from tests.onnx.open_cases import CASES
from tests.onnx.open_nodes import Case, Operators, floats

RNG = np.random.default_rng(0)
NETWORK = parse(
    """(float[1, 4, 6, 8] x) => (float[?, ?, ?, ?] y, float[?, ?] z) {
        c = Conv<pads = [1, 1, 1, 1]>(x, kernel)  r = Relu(c)  rows = Reshape(r, tokens)
        p = MatMul(rows, w)  biased = Add(p, b)  g = Gelu(biased)  sum = Add(g, rows)
        n = LayerNormalization(sum, b, b)
        t = Transpose<perm = [0, 2, 1]>(n)  s = MatMul(n, t)  scaled = Div(s, terms)  m = MatMul(scaled, n)
        y = LSTM<hidden_size = 2>(m, gates, recurrence)
        flat = Flatten<axis = 2>(m)  d = Gemm(flat, w, b)  z = Tanh(d) }""",
    kernel=normal(RNG, 4, 4, 3, 3),
    tokens=[4, 6, 8],
    w=normal(RNG, 8, 8) / 4,
    b=normal(RNG, 8),
    terms=np.float32(48),
    gates=normal(RNG, 1, 8, 8) / 8,
    recurrence=normal(RNG, 1, 8, 2),
)


@pytest.mark.parametrize(
    ("quantizes", "written"),
    [
        (False, {"FusedConv", "FusedGemm", "FusedMatMul"}),
        (True, {"DynamicQuantizeLSTM", "DynamicQuantizeMatMul"}),
    ],
)
def test_optimized_and_quantized(quantizes, written, agrees, tmp_path):
    path, options = tmp_path / "m.onnx", onnxruntime.SessionOptions()
    path.write_bytes(NETWORK)
    if quantizes:
        quantize_dynamic(path, path, op_types_to_quantize=["MatMul", "LSTM"], reduce_range=True)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(path, options)
    file = (tmp_path / "optimized.onnx").read_bytes()
    assert written <= {node.op_type for node in onnx.load_from_string(file).graph.node}
    agrees(file, {"x": normal(np.random.default_rng(1), 1, 4, 6, 8)}, 2e-2 if quantizes else 1e-4)


def loaded(name, device, size, **options):
    """A case of open_fused.py that has run at this size, its results, and the right ones."""
    case = CASES[f"com.microsoft.{name}"].open_model()
    inputs = case.draw(np.random.default_rng(0), {axis: 2 if axis == "N" else size for axis in case.axes})
    model = tosavk.load(case.file, device, **options)
    return model, model.run(**inputs), case.oracle(inputs)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "name",
    ["Attention-0", "QAttention-0", "MultiHeadAttention-2", "GroupQueryAttention-1", "GroupQueryAttention-3"],
)
def test_attention_takes_the_flash_kernel(name, dtype, device):
    model, results, expected = loaded(name, device, 100, dtype=dtype)
    assert_close(results, expected, 1e-4 if dtype == "float32" else 1e-1)
    assert "attention" in {dispatch.family for dispatch in model.plan.dispatches}


@pytest.mark.parametrize(
    ("node", "bits"),
    [
        ("DynamicQuantizeMatMul(x, bytes, one)", 8),
        ("GatherBlockQuantized<block_size = 128>(nibbles, ids, scales)", 4),
        ("MatMulBnb4<K = 512, N = 512, block_size = 128, quant_type = 1>(x, nibbles, scales)", 4),
    ],
)
def test_weights_stay_quantized(node, bits, agrees):
    codes = RNG.integers(0, 128, (512, 512), "u1")
    constants = {
        "bytes": codes,
        "nibbles": codes[:, :256],
        "one": np.float32(1),
        "scales": normal(RNG, 512, 4),
    }
    file = parse(f"(float[2, 512] x, int64[2] ids) => (y) {{ y = com.microsoft.{node} }}", **constants)
    model = agrees(file, {"x": normal(RNG, 2, 512), "ids": np.array([3, 200])}, 2e-2)
    assert model.plan.constant_bytes < codes.size * bits / 8 * 1.25


def test_a_prompt_that_is_padded_into_a_longer_cache(device):
    file = parse(
        """(float[2, 5, 48] x, float[2, 1, 9, 16] past, int32[2] last) => (y, k, v) {
            y, k, v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
                x, "", "", past, past, last, total) }""",
        total=np.int32(5),
    )
    inputs = {"x": normal(RNG, 2, 5, 48), "past": normal(RNG, 2, 1, 9, 16), "last": np.array([4, 2], "i4")}
    model = tosavk.load(file, device)
    for ours, theirs in zip(model.run(**inputs), oracle(file, inputs), strict=True):
        assert ours.shape == theirs.shape
        assert_close(
            [ours[0, ..., :5, :], ours[1, ..., :3, :]], [theirs[0, ..., :5, :], theirs[1, ..., :3, :]]
        )
    with pytest.raises(tosavk.Error, match="a length does not fit the cache"):
        model.run(**inputs | {"last": np.array([4, 9], "i4")})


def test_a_sliding_cache(device):
    text = """(float[1, L, 48] x, float[1, 1, 6, 16] k, float[1, 1, 6, 16] v, int32[1] last, int32 total)
        => (y, next_k, next_v) { y, next_k, next_v = com.microsoft.GroupQueryAttention<
            num_heads = 1, kv_num_heads = 1, local_window_size = 4, sliding_window_cache = 1, do_rotary = 1>(
            x, "", "", k, v, last, total, cos, sin) }"""
    file = parse(text, cos=normal(RNG, 32, 8), sin=normal(RNG, 32, 8))
    model, total = tosavk.load(file, device), 0
    ours = theirs = [None, *np.zeros((2, 1, 1, 6, 16), "f4")]
    for tokens in 3, 1, 8, 1, 1, 1, 2:
        total += tokens
        step = {
            "x": normal(RNG, 1, tokens, 48),
            "last": np.array([total - 1], "i4"),
            "total": np.array(total, "i4"),
        }
        ours, theirs = (
            model.run(k=ours[1], v=ours[2], **step),
            oracle(file, step | {"k": theirs[1], "v": theirs[2]}),
        )
        # The cache always holds the window, and ONNX Runtime may leave anything in its last rows.
        held = min(total, 4)
        assert_close([ours[0], ours[1][:, :, :held]], [theirs[0], theirs[1][:, :, :held]], 1e-4)


def test_norms_of_queries_and_keys(device):
    """ONNX Runtime has them only on GPUs, so it gets them spelt out."""
    head = "(float[1, 3, 16] q, float[1, 3, 16] k) => (y) { "
    node = "y = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>"
    constants = {
        "last": np.array([2], "i4"),
        "total": np.int32(3),
        "g": normal(RNG, 16),
        "h": normal(RNG, 16),
    }
    fused = head + node + '(q, k, k, "", "", last, total, "", "", "", "", "", "", "", g, h) }'
    norms = "a = RMSNormalization<epsilon = 1e-6>(q, g)  b = RMSNormalization<epsilon = 1e-6>(k, h)  "
    plain = head + norms + node + '(a, b, k, "", "", last, total) }'
    inputs = {name: normal(RNG, 1, 3, 16) for name in "qk"}
    results = tosavk.load(parse(fused, **constants), device).run(**inputs)
    assert_close(results, oracle(parse(plain, 23, **constants), inputs), 1e-4)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("Gelu<novel = 0>(x)", 'attribute "novel"'),
        ("Attention<num_heads = 1, do_rotary = 1>(x, x)", 'attribute "do_rotary"'),
        ('MultiHeadAttention<num_heads = 1>(x, x, x, "", "", "", "", "", x)', 'input 8, "x"'),
    ],
)
def test_what_is_unknown_is_refused_by_name(node, cause):
    with pytest.raises(tosavk.UnsupportedError, match=cause):
        tosavk.inspect(parse(f"(float[1, 2, 2] x) => (y) {{ y = com.microsoft.{node} }}"))


@pytest.mark.parametrize(("dtype", "queries", "keys"), [("float32", 1, 4096), ("float16", 40, 100)])
def test_sinks_stay_in_the_flash_kernel(device, dtype, queries, keys):
    """A lone query's keys are split between workgroups, of which only one may count the sink."""
    q, k, v = (normal(RNG, 1, 2, length, 32) for length in (queries, keys, keys))
    sinks, mask = np.float32([np.log(keys), -1]), np.tri(queries, keys, keys - queries - 70, bool)
    operands = (floats(*x.shape) for x in (q, k, v))
    file = Case(Operators("tosavk.").AttentionWithSinks(*operands, mask, sinks)).file()
    model = tosavk.load(file, device, dtype=dtype)
    powers = np.exp(q @ k.mT / 32**0.5) * mask
    expected = powers @ v / (powers.sum(3, keepdims=True) + np.exp(sinks)[:, None, None])
    np.testing.assert_allclose(model.run(q, k, v)[0], expected, 0, 1e-5 if dtype == "float32" else 5e-3)
    assert "attention" in {dispatch.family for dispatch in model.plan.dispatches}
