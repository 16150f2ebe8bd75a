"""Narrow models: those that are converted to FP16 or BF16, and those whose files are."""

import ml_dtypes
import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal

from tests.onnx.graphs import assert_close, normal, oracle, parse

RNG = np.random.default_rng(0)
OUTLIER = np.where(np.arange(768) == 5, 795, normal(RNG, 2, 768)).astype("f4")

# Each overflows, or loses its constant, if it is all computed in FP16.
CASES = {
    "layer norm": ("y = LayerNormalization(x, gain)", OUTLIER, {"gain": normal(RNG, 768)}),
    "spelt-out norm": (
        """m = ReduceMean(x, last)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean(p, last)  e = Add(v, tiny)
        s = Sqrt(e)  y = Div(d, s)""",
        np.concatenate([OUTLIER, np.zeros_like(OUTLIER)]),
        {"last": [-1], "two": np.float32(2), "tiny": np.float32(1e-12)},
    ),
    "square by product": (
        "p = Mul(x, x)  v = ReduceMean(p, last)  s = Sqrt(v)  y = Div(x, s)",
        OUTLIER,
        {"last": [-1]},
    ),
    "group norm": (
        "y = GroupNormalization<num_groups = 2>(x, gain, gain)",
        3 * normal(RNG, 1, 32, 64, 64),
        {"gain": normal(RNG, 32)},
    ),
    "spelt-out softmax": (
        "e = Exp(x)  s = ReduceSum(e, last)  y = Div(e, s)",
        15 + np.round(normal(RNG, 2, 64)),
        {"last": [-1]},
    ),
    "mask": (
        "k = Sub(one, x)  m = Mul(k, least)  y = Softmax(m)",
        np.array([[1, 1, 0], [0, 0, 0]], "f4"),
        {"one": np.float32(1), "least": np.finfo("f4").min},
    ),
    "time steps": (
        "a = Mul(x, rates)  y = Sin(a)",
        np.array([[999.3], [517.1]], "f4"),
        {"rates": normal(RNG, 16)},
    ),
    "positions": (
        "i = Range(zero, count, step)  p = Cast<to = 1>(i)  s = Sin(p)  y = Add(x, s)",
        np.zeros(9000, "f4"),
        {"zero": 0, "count": 9000, "step": 1},
    ),
    "phase from a running sum": (
        "c = CumSum(x, last)  y = Sin(c)",
        RNG.uniform(1, 3, (1, 600)).astype("f4"),
        {"last": -1},
    ),
    "phase from products": (
        "h = MatMul(x, first)  p = Gemm(h, second)  y = Cos(p)",
        10 * normal(RNG, 4, 16),
        {"first": normal(RNG, 16, 16), "second": normal(RNG, 16, 16)},
    ),
    "phase from a function": (
        "p = local.project(x, weights)  y = Sin(p)",
        100 * normal(RNG, 4, 16),
        {"weights": normal(RNG, 16, 16)},
    ),
    "phase in a branch": (
        """p = MatMul(x, weights)  top = ReduceMax<keepdims = 0>(weights)  c = Greater(top, zero)
        y = If<then_branch = t () => (r) { r = Sin(p) }, else_branch = e () => (r) { r = Neg(p) }>(c)""",
        100 * normal(RNG, 4, 16),
        {"weights": normal(RNG, 16, 16), "zero": np.float32(0)},
    ),
    "phase in a loop's state": (
        """phase, y = Loop<body = g (int64 i, bool c, float[16] s) => (bool k, float[16] n, float[16] r) {
            k = Identity(c)  r = Sin(s)  n = Add(s, x) }>(turns, , start)""",
        100 * normal(RNG, 16),
        {"turns": 8, "start": np.zeros(16, "f4")},
    ),
    "coordinates": (
        "g = Add(x, base)  y = GridSample(image, g)",
        0.01 * normal(RNG, 1, 1, 64, 2),
        {"base": RNG.uniform(-0.9, 0.9, (1, 1, 64, 2)).astype("f4"), "image": normal(RNG, 1, 1, 2, 1920)},
    ),
    "logarithm of a power": (
        """c = Conv<strides = [16]>(x, basis)  p = Pow(c, two)  m = MatMul(bands, p)  b = Clip(m, least)
        y = Log(b)""",
        np.round(8000 * normal(RNG, 1, 1, 512)),
        {
            "basis": normal(RNG, 32, 1, 64),
            "two": np.float32(2),
            "bands": np.abs(normal(RNG, 8, 32)),
            "least": np.float32(1e-10),
        },
    ),
    "masks that only just fit": (
        "a = Add(x, least)  b = Add(a, least)  y = Softmax(b)",
        np.array([[-20, -21, -19]], "f4"),
        {"least": np.float32(-65504)},
    ),
    "mask as an input": (
        "s = Add(x, scores)  y = Softmax(s)",
        np.array([[0, 0, -3e38], [-3e38, -3e38, -3e38]], "f4"),
        {"scores": normal(RNG, 3)},
    ),
}
FUNCTIONS = '<domain: "local", opset_import: ["": 21]> project (a, b) => (c) { c = MatMul(a, b) }'


@pytest.fixture(scope="module")
def unfused():
    return tosavk.Device(without="fusion", cache=False)


@pytest.mark.parametrize(("nodes", "x", "constants"), CASES.values(), ids=CASES)
def test_sums_and_norms_stay_wide_in_the_graph_itself(nodes, x, constants, unfused):
    file = parse(f"(float{list(x.shape)} x) => (y) {{ {nodes} }} {FUNCTIONS}", **constants)
    assert_close(tosavk.load(file, unfused, dtype="float16").run(x), oracle(file, {"x": x}), 1e-2)


NARROW_FILES = {
    name: CASES[name]
    for name in (
        "square by product",
        "spelt-out softmax",
        "masks that only just fit",
        "phase from a running sum",
        "phase from products",
    )
} | {
    "spelt-out norm": (*CASES["spelt-out norm"][:2], CASES["spelt-out norm"][2] | {"tiny": np.float32(1e-7)}),
    "through a branch": (
        """top = ReduceMax<keepdims = 0>(x)  c = Greater(top, zero)
        p = If<then_branch = t () => (r) { r = Mul(x, x) }, else_branch = e () => (r) { r = Abs(x) }>(c)
        y = Sqrt(p)""",
        OUTLIER,
        {"zero": np.float32(0)},
    ),
    "through a long scan": (
        """s, p = Scan<num_scan_inputs = 1, scan_input_axes = [1], body = g (a, e) => (b, r) {
            r = Mul(e, e)  b = Add(a, r) }>(start, x)
        n = Sqrt(s)  q = Sqrt(p)  y = Div(q, n)""",
        OUTLIER,
        {"start": np.zeros(2, "f4")},
    ),
}


@pytest.mark.parametrize(("nodes", "x", "constants"), NARROW_FILES.values(), ids=NARROW_FILES)
def test_a_narrow_file_has_the_same_islands(nodes, x, constants, unfused):
    def file(name, dtype):
        arrays = {k: np.asarray(v) for k, v in constants.items()}
        rounded = {k: v.astype("f2").astype(dtype) if v.dtype == "f4" else v for k, v in arrays.items()}
        return parse(f"({name}{list(x.shape)} x) => (y) {{ {nodes} }}", **rounded)

    (wanted,) = oracle(file("float", "f4"), {"x": x.astype("f2").astype("f4")})
    got = tosavk.load(file("float16", "f2"), unfused).run(x.astype("f2"))
    assert_close(got, [wanted.astype("f2")], 1e-2)


def test_a_cast_in_a_narrow_file_still_rounds(unfused):
    text = """(float16[N] x) => (rounded, like, wide) {
        p = Mul(x, x)  h = Cast<to = 10>(p)  rounded = Cast<to = 1>(h)
        f = Cast<to = 1>(x)  wide = Mul(f, f)  l = CastLike(wide, p)  like = Cast<to = 1>(l) }"""
    x = normal(RNG, 100).astype("f2")
    rounded, like, wide = tosavk.load(parse(text), unfused).run(x)
    assert_array_equal(rounded, (x * x).astype("f4"), strict=True)
    assert_array_equal(like, rounded, strict=True)
    assert_array_equal(wide, x.astype("f4") ** 2, strict=True)


ENDINGS = {
    "log-softmax": "y = LogSoftmax(p)",
    "logarithm of a softmax": "s = Softmax(p)  y = Log(s)",
    "spelt-out softplus": "e = Exp(p)  s = Add(e, one)  y = Log(s)",
    "argmax": "y = ArgMax(p)",
    "threshold": "y = Greater(p, one)",
    "rotary table": """n = Shape<start = 1>(p)  c = Squeeze(n)  i = Range(zero, c, step)  f = Cast<to = 1>(i)
        s = Sin(f)  y = Mul(p, s)""",
    "sine behind an activation": "r = Relu(p)  a = MatMul(r, column)  y = Sin(a)",
}


@pytest.mark.parametrize("nodes", ENDINGS.values(), ids=ENDINGS)
def test_the_products_of_ordinary_networks_stay_narrow(nodes, tmp_path):
    weights = normal(RNG, 256, 256)
    constants = {"one": np.float32(1), "zero": 0, "step": 1, "column": normal(RNG, 256, 1)}
    text = f"(float[4, 256] x) => (y) {{ p = MatMul(x, weights)  {nodes} }}"
    (tmp_path / "m.onnx").write_bytes(parse(text, weights=weights, **constants))
    tosavk.convert(tmp_path / "m.onnx", tmp_path / "m.tosa", dtype="float16")
    assert (tmp_path / "m.tosa").stat().st_size < 0.6 * weights.nbytes


@pytest.mark.parametrize("dtype", [None, "float16"])
@pytest.mark.parametrize("scaled", ["Div(p, root)", "local.divide(p, root)"])
def test_attention_that_divides_its_scores_is_one_kernel(scaled, dtype, device):
    text = f"""(float[2, 64, 48] q, float[2, 48, 64] k, float[2, 64, 48] v, float[64] mask) => (y) {{
        p = MatMul(q, k)  d = {scaled}  s = Add(d, mask)  w = Softmax(s)  y = MatMul(w, v) }}
        <domain: "local", opset_import: ["": 21]> divide (a, b) => (c) {{ c = Div(a, b) }}"""
    plan = tosavk.load(parse(text, root=np.float32(7)), device, dtype=dtype).plan
    assert "attention" in [dispatch.family for dispatch in plan.dispatches]


@pytest.fixture
def layer(tmp_path):
    text = "(float[4, 256] x) => (y) { p = Gemm<transB = 1>(x, weights, bias)  y = Relu(p) }"
    (tmp_path / "m.onnx").write_bytes(parse(text, weights=normal(RNG, 256, 256), bias=normal(RNG, 256)))
    return tmp_path / "m.onnx"


@pytest.mark.parametrize(
    ("dtype", "narrow", "tolerance"), [("float16", "f2", 1e-2), ("bfloat16", ml_dtypes.bfloat16, 5e-2)]
)
def test_a_load_keeps_its_types_and_a_file_is_narrow(dtype, narrow, tolerance, layer, device):
    x = normal(RNG, 4, 256)
    model = tosavk.load(layer, device, dtype=dtype)
    (y,) = model.run(x)
    assert_close([y], oracle(layer, {"x": x}), tolerance)
    assert_array_equal(model.run(x.astype(narrow))[0], y, strict=True)

    tosavk.convert(layer, layer.with_suffix(".tosa"), dtype=dtype)
    assert layer.with_suffix(".tosa").stat().st_size < 0.55 * layer.stat().st_size
    converted = tosavk.load(layer.with_suffix(".tosa"), device)
    assert_array_equal(converted.run(x.astype(narrow))[0], y.astype(narrow), strict=True)


@pytest.mark.parametrize(("dtype", "narrow"), [("float16", "f2"), ("bfloat16", ml_dtypes.bfloat16)])
def test_weights_round_to_nearest_even(dtype, narrow, device):
    halves = np.arange(2**16, dtype="u2").view(narrow).astype("f4")
    halves = np.sort(halves[np.abs(halves) <= 65504])
    ties = ((halves[1:].astype("f8") + halves[:-1]) / 2).astype("f4")
    table = np.concatenate(
        [halves, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), [np.inf]]
    ).astype("f4")
    table = table[(np.abs(table) > 1e-30) | (table == 0)]
    file = parse("(int64[N] i) => (y) { y = Gather(table, i) }", table=table)
    (y,) = tosavk.load(file, device, dtype=dtype).run(np.arange(table.size))
    assert_array_equal(y, table.astype(narrow).astype("f4"))


def test_a_weight_that_does_not_fit_is_refused():
    file = parse("(float[2, 2] x) => (y) { y = MatMul(x, weights) }", weights=np.full((2, 2), 1e5, "f4"))
    with pytest.raises(tosavk.UnsupportedError, match="100000 does not fit in fp16"):
        tosavk.inspect(file, dtype="float16")


@pytest.mark.parametrize(
    "norm", ["GroupNormalization<num_groups = 8>(c, gain, gain)", "InstanceNormalization(c, gain, gain)"]
)
def test_a_norm_between_two_convolutions_takes_at_most_three_dispatches(norm):
    def dispatches(middle):
        nodes = f"c = Conv(x, w)  n = {middle}  y = Conv<pads = [1, 1, 1, 1]>(n, w)"
        text = f"(float[2, 32, 56, 40] x) => (y) {{ {nodes} }}"
        file = parse(text, w=normal(RNG, 32, 32, 3, 3), gain=normal(RNG, 32))
        return len(tosavk.load(file, dtype="float16").plan.dispatches)

    assert dispatches(norm) - dispatches("Identity(c)") <= 3


def test_an_overflow_of_fp16_is_an_error_that_a_converted_file_gives_too(layer, device):
    x = normal(RNG, 4, 256)
    large = np.clip(20000 * x, -60000, 60000)
    tosavk.convert(layer, layer.with_suffix(".tosa"), dtype="float16")
    for model in tosavk.load(layer, device, dtype="float16"), tosavk.load(layer.with_suffix(".tosa"), device):
        with pytest.raises(tosavk.Error, match="float16 overflow.*bfloat16 or float32"):
            model.run(large.astype("f2"))
        assert_close([model.run(x.astype("f2"))[0].astype("f4")], oracle(layer, {"x": x}), 1e-2)
    assert_close(tosavk.load(layer, device, dtype="bfloat16").run(large), oracle(layer, {"x": large}), 5e-2)


def test_a_file_that_is_fp16_overflows_to_infinity(device):
    model = tosavk.load(parse("(float16[1] x) => (float16[1] y) { y = Add(x, x) }"), device, dtype="float16")
    assert model.run(np.float16([60000]))[0] == np.inf


MASKS = {
    "added": "n = Sub(one, keep)  m = Mul(n, least)  s = Add(d, m)",
    "selected": "b = Cast<to = 9>(keep)  s = Where(b, d, least)",
    "selected and added": "b = Cast<to = 9>(keep)  m = Where(b, zero, least)  s = Add(d, m)",
    "added twice": "n = Sub(one, keep)  m = Mul(n, least)  t = Add(d, m)  s = Add(t, causal)",
}


@pytest.mark.parametrize("least", [-3.4e38, -1e9, -65504, -1e4])
@pytest.mark.parametrize("masking", MASKS.values(), ids=MASKS)
def test_a_mask_is_no_overflow(masking, least, device, unfused):
    text = f"""(float[2, 24, 16] q, float[2, 16, 24] k, float[2, 24, 16] v, float[24] keep) => (y) {{
        d = MatMul(q, k)  {masking}  w = Softmax(s)  y = MatMul(w, v) }}"""
    numbers = {"one": 1, "zero": 0, "least": least, "causal": np.triu(np.full((24, 24), least), 1)}
    file = parse(text, **{name: np.float32(x) for name, x in numbers.items()})
    shapes = {"q": (2, 24, 16), "k": (2, 16, 24), "v": (2, 24, 16)}
    inputs = {name: np.round(2 * normal(RNG, *shape)) for name, shape in shapes.items()}
    inputs["keep"] = np.float32(np.arange(24) < 17)
    for where in device, unfused:
        assert_close(tosavk.load(file, where, dtype="float16").run(**inputs), oracle(file, inputs), 1e-2)
