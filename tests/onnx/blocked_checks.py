"""Weights in blocks, from a file or from `convert`, stay small on the device."""

import ml_dtypes
import numpy as np
import pytest
import tosavk

from tests.onnx.graphs import assert_close, normal, oracle, parse

RNG = np.random.default_rng(0)
K, N = 512, 384


@pytest.mark.parametrize(
    ("bits", "zeros", "rows", "k"),
    [
        (4, None, 1, K),
        (4, "u1", 20, K),
        (4, "f4", 1, K),
        (4, "u1", 1, K - 40),
        (8, None, 20, K),
        (8, "u1", 1, K),
    ],
)
def test_matmul_n_bits(agrees, bits, zeros, rows, k):
    blocks = -(-k // 32)
    constants = {"w": RNG.integers(0, 256, (N, blocks, 4 * bits), "u1"), "s": normal(RNG, N * blocks) / 50}
    if zeros == "u1":
        constants["z"] = RNG.integers(0, 256, (N, -(-blocks * bits // 8)), "u1")
    elif zeros:
        constants["z"] = normal(RNG, N, blocks) + 8
    node = f"com.microsoft.MatMulNBits<K = {k}, N = {N}, bits = {bits}, block_size = 32>"
    text = f"(float[{rows}, {k}] x) => (y) {{ y = {node}(x, {', '.join(constants)}) }}"
    model = agrees(parse(text, **constants), {"x": normal(RNG, rows, k)}, 1e-4)
    assert model.plan.constant_bytes < N * K * (bits + 2.5) / 8


@pytest.mark.parametrize(("codes", "axis"), [("int4", 0), ("uint4", 1), ("int8", 0)])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_blocked_dequantize_linear(agrees, codes, axis, has_zeros):
    dtype = np.dtype(getattr(ml_dtypes, codes, codes))
    info, per_block = ml_dtypes.iinfo(dtype), (K // 32, N) if axis == 0 else (N, K // 32)

    def integers(shape):
        return RNG.integers(info.min, info.max + 1, shape).astype(dtype)

    constants = {"w": integers((K, N) if axis == 0 else (N, K)), "s": normal(RNG, *per_block) / 50}
    constants |= {"z": integers(per_block)} if has_zeros else {}
    text = f"""(float[3, {K}] x) => (y) {{
        d = DequantizeLinear<axis = {axis}, block_size = 32>({", ".join(constants)})
        y = Gemm<transB = {axis}>(x, d) }}"""
    model = agrees(parse(text, **constants), {"x": normal(RNG, 3, K)}, 1e-4)
    assert model.plan.constant_bytes < N * K * (info.bits + 2.5) / 8


def converted(file, device, tmp_path, **options):
    tosavk.convert(file, tmp_path / "model.tosa", **options)
    return tosavk.load(tmp_path / "model.tosa", device)


@pytest.mark.parametrize(("weights", "bits", "steps"), [("int8", 8.5, 127), ("int4", 4.5, 8)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_each_weight_is_within_a_step_of_its_own_block(device, tmp_path, weights, bits, steps, transposed):
    """The blocks differ a hundredfold, so one that lay along the wrong axis would lose the small ones."""
    sizes = RNG.choice([0.02, 2], (128 // 32, 1, 256))
    blocks = (normal(RNG, 128 // 32, 32, 256) * sizes).astype("f4")
    w = blocks.reshape(128, 256)
    file = parse(
        f"(float[128, 128] x) => (y) {{ y = Gemm<transB = {transposed}>(x, w) }}", w=w.T if transposed else w
    )
    model = converted(file, device, tmp_path, weights=weights)
    (restored,) = model.run(np.eye(128, dtype="f4"))
    errors = np.abs(restored.reshape(blocks.shape) - blocks) / (np.abs(blocks).max(1, keepdims=True) / steps)
    # Four bits reach one step less far on one side, and their scale is fitted to the whole block.
    assert errors.max() < (0.6 if weights == "int8" else 1.5)
    assert 0.25 < np.sqrt(np.mean(errors**2)) < 0.3  # That of rounding is 0.29.
    assert model.plan.constant_bytes < 1.1 * w.size * bits / 8


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_table_that_is_also_a_weight_is_stored_once(device, tmp_path, dtype):
    text = "(int32[2] ids) => (y) { rows = Gather(w, ids)  y = Gemm<transB = 1>(rows, w) }"
    file, ids = parse(text, w=normal(RNG, 8192, 64)), np.array([5, 8191], "i4")
    model = converted(file, device, tmp_path, weights="int8", dtype=dtype)
    assert_close([model.run(ids)[0].astype("f4")], oracle(file, {"ids": ids}), 0.1)
    assert model.plan.constant_bytes < 1.1 * 8192 * 64


@pytest.mark.parametrize("case", ["tiny", "huge", "zero", "infinite", "ragged"])
def test_awkward_weights_keep_their_values(device, tmp_path, case):
    k = 100 if case == "ragged" else 128
    w = normal(RNG, k, 64) * np.float32({"tiny": 1e-12, "huge": 1e12}.get(case, 1))
    w[:32, 3] = {"zero": 0, "infinite": np.inf}.get(case, w[:32, 3])
    file, x = parse(f"(float[1, {k}] x) => (y) {{ y = MatMul(x, w) }}", w=w), np.abs(normal(RNG, 1, k))
    model = converted(file, device, tmp_path, weights="int8")
    assert_close(model.run(x), oracle(file, {"x": x}), 1e-5 if case in ("infinite", "ragged") else 0.04)


@pytest.mark.parametrize(("weights", "bits", "bound"), [("int8", 8.5, 0.02), ("int4", 4.5, 0.25)])
@pytest.mark.parametrize("size", [3e-3, 2e-4])
def test_small_fp16_weights_are_quantized_too(device, tmp_path, weights, bits, bound, size):
    w, x = normal(RNG, 256, 256) * np.float32(size), normal(RNG, 1, 256)
    file = parse("(float[1, 256] x) => (y) { y = MatMul(x, w) }", w=w)
    model = converted(file, device, tmp_path, weights=weights, dtype="float16")
    assert model.plan.constant_bytes < 1.1 * w.size * bits / 8
    (expected,) = oracle(file, {"x": x})
    assert np.abs(model.run(x.astype("f2"))[0] - expected).max() < bound * np.abs(expected).max()


# Each reads `w`, of the given shape, with sums along the given axis.
READERS = {
    "experts": ((6, 128, 96), 1, "e = Gather(w, ids)  y = MatMul(x, e)"),
    "experts-by-rows": (
        (6, 96, 128),
        2,
        "e = Gather(w, ids)  t = Transpose<perm = [0, 2, 1]>(e)  y = MatMul(x, t)",
    ),
    "experts-on-the-left": (
        (6, 96, 128),
        2,
        "e = Gather(w, ids)  t = Transpose<perm = [0, 2, 1]>(x)  y = MatMul(e, t)",
    ),
    "all-experts": ((3, 2, 128, 96), 2, "y = MatMul(x, w)"),
    "einsum": ((2, 256, 128), 2, 'y = Einsum<equation = "ebk,enk->ebn">(x, w)'),
    "halves": (
        (128, 512),
        0,
        "a, b = Split<axis = 1, num_outputs = 2>(w)  p = MatMul(x, a)  q = MatMul(x, b)  y = Sub(p, q)",
    ),
    "blocks-of-20": ((100, 768), 0, "y = MatMul(x, w)"),
    "loop": (
        (256, 256),
        0,
        """least = ReduceMin<keepdims = 0>(ids)  turns = Cast<to = 7>(least)
        y = Loop(turns, "", x) <body = b (int64 i, bool go, float[2, 1, 256] h) => (bool on, g)
                                { on = Identity(go)  g = MatMul(h, w) }>""",
    ),
    "branch": (
        (128, 512),
        0,
        """sum = ReduceSum<keepdims = 0>(ids)  yes = Cast<to = 9>(sum)
        y = If(yes) <then_branch = t () => (float[2, 1, 512] a) { a = MatMul(x, w) },
                     else_branch = e () => (float[2, 1, 512] b) { n = Neg(x)  b = MatMul(n, w) }>""",
    ),
}


def uneven(shape, axis):
    """Sums that differ a hundredfold, so that blocks along another axis would lose the small ones."""
    sizes = RNG.choice([0.02, 2], [1 if i == axis else size for i, size in enumerate(shape)])
    return (normal(RNG, *shape) * sizes).astype("f4")


def assert_quantized(model, file, inputs, w, bits):
    """A block's peak is near 2.4 deviations, and rounding errs by 0.29 steps: 0.6%, or 9% in four bits."""
    assert model.plan.constant_bytes < 1.1 * w.size * (bits + 1) / 8
    (result,), (expected,) = model.run(**inputs), oracle(file, inputs)
    typical = np.median(np.abs(result - expected) / np.abs(expected))
    assert 0 < typical < {8: 0.012, 4: 0.15}[bits]


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("reader", READERS)
def test_a_weight_is_quantized_however_it_reaches_its_product(device, tmp_path, reader, bits):
    shape, axis, nodes = READERS[reader]
    w, inputs = uneven(shape, axis), {"x": normal(RNG, 2, 1, shape[axis]), "ids": np.array([5, 1], "i4")}
    file = parse(f"(float[2, 1, {shape[axis]}] x, int32[2] ids) => (y) {{ {nodes} }}", w=w)
    assert_quantized(converted(file, device, tmp_path, weights=f"int{bits}"), file, inputs, w, bits)


@pytest.mark.parametrize(
    ("node", "x", "shape", "axis"),
    [
        ("Conv", (1, 64, 5, 5), (128, 64, 3, 3), 1),
        ("ConvTranspose<strides = [2, 2]>", (1, 128, 3, 3), (128, 128, 2, 2), 0),
        ("MatMul", (2, 131), (131, 512), 0),
    ],
)
def test_convolutions_and_sums_of_a_prime_length_get_eight_bits(device, tmp_path, node, x, shape, axis):
    w = uneven(shape, axis)
    file = parse(f"(float{list(x)} x) => (y) {{ y = {node}(x, w) }}", w=w)
    assert_quantized(converted(file, device, tmp_path, weights="int4"), file, {"x": normal(RNG, *x)}, w, 8)


def test_a_model_whose_weights_would_stay_wide_is_refused(tmp_path):
    text = "(float[1, 1024] x) => (y) { terms = Mul(x, w)  y = ReduceSum(terms, axes) }"
    file = parse(text, w=normal(RNG, 1024, 1024), axes=np.array([1]))
    with pytest.raises(tosavk.ConversionError, match=r"weights cannot be quantized.*\[1024, 1024\]"):
        tosavk.convert(file, tmp_path / "model.tosa", weights="int8")
    assert not list(tmp_path.iterdir())
