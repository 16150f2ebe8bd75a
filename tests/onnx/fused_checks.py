"""Files that ONNX Runtime's tools have rewritten. open_fused.py has each of their operators alone."""

import numpy as np
import onnxruntime
import pytest
import tosavk
from onnxruntime.quantization import quantize_dynamic

import onnx
from tests.onnx.graphs import assert_close, normal, oracle, parse
from tests.onnx.open_cases import CASES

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
    ],
)
def test_weights_stay_quantized(node, bits, agrees):
    codes = RNG.integers(0, 128, (256, 256), "u1")
    constants = {
        "bytes": codes,
        "nibbles": codes[:, :128],
        "one": np.float32(1),
        "scales": normal(RNG, 256, 2),
    }
    file = parse(f"(float[2, 256] x, int64[2] ids) => (y) {{ y = com.microsoft.{node} }}", **constants)
    model = agrees(file, {"x": normal(RNG, 2, 256), "ids": np.array([3, 200])}, 2e-2)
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
