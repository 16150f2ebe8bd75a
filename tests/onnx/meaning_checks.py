"""The corners of ONNX's meaning that a translation to TOSA could lose."""

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_allclose, assert_array_equal

from tests.onnx.graphs import Constant, normal, parse, single

RNG = np.random.default_rng(0)
SPECIALS = np.array([0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, np.inf, -np.inf, np.nan], "f4")


@pytest.fixture
def run(device):
    return lambda file, inputs: tosavk.load(file, device).run(**inputs)


def test_a_quotient_or_a_root_that_is_floored_is_exact(run):
    text = """(float[N] a, float[N] b) => (q, r) {
        d = Div(a, b)  q = Floor(d)  square = Mul(b, b)  root = Sqrt(square)  r = Floor(root) }"""
    b = RNG.integers(1, 4000, 5000).astype("f4")
    a = np.concatenate([b[:2500] * RNG.integers(-999, 999, 2500), RNG.normal(0, 1e6, 2500)]).astype("f4")
    quotients, roots = run(parse(text), {"a": a, "b": b})
    assert_array_equal(quotients, np.floor(a / b))
    assert_array_equal(roots, b)


def test_division_at_the_ends_of_the_range(run):
    a, b = np.array([3e38, 1e38, 1, 0, np.inf, 1], "f4"), np.array([3e38, -2e38, 0, 0, 2, np.inf], "f4")
    with np.errstate(all="ignore"):
        assert_allclose(run(*single("Div", a, b))[0], a / b, rtol=1e-6)


def test_remainders_are_exact(run):
    a = (RNG.normal(0, 1, 4000) * 10.0 ** RNG.integers(-3, 12, 4000)).astype("f4")
    b = (RNG.normal(0, 1, 4000) * 10.0 ** RNG.integers(-2, 3, 4000)).astype("f4")
    assert_array_equal(run(*single("Mod", a, b, fmod=1))[0], np.fmod(a, b))


def test_powers_of_special_values(run):
    base, exponent = np.meshgrid(SPECIALS, SPECIALS)
    with np.errstate(all="ignore"):
        assert_allclose(run(*single("Pow", base, exponent))[0], base**exponent, rtol=1e-6)


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Round": np.round,
    "Sign": np.sign,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Relu": lambda x: np.maximum(x, 0),
}


@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions_keep_their_relative_accuracy(op, run):
    sizes = np.concatenate(
        [np.logspace(-20, 1.9, 700), np.arange(0, 9, 0.5), 1 + np.logspace(-7, 0, 40), [1e30]]
    )
    x = np.concatenate([sizes, -sizes, 2 - sizes, SPECIALS]).astype("f4")
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype("f8")).astype("f4")
    # Vulkan lets exp lose two ULP for each unit of its argument.
    assert_allclose(run(*single(op, x, opset=29))[0], expected, rtol=2e-5)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4"])
def test_integers_wrap_and_compare_as_their_type(dtype, run):
    info, name = np.iinfo(dtype), np.dtype(dtype).name
    a, b = RNG.integers(info.min, info.max, (2, 500), dtype, endpoint=True)
    b = np.where(b >> RNG.integers(0, info.bits, 500, dtype) > 0, b, 3).astype(dtype)
    text = f"""({name}[N] a, {name}[N] b) => (sum, product, quotient, less, most, real) {{
        sum = Add(a, b)  product = Mul(a, b)  quotient = Div(a, b)  less = Less(a, b)  most = Max(a, b)
        real = Cast<to = 1>(a) }}"""
    expected = [a + b, a * b, np.trunc(a / b).astype(dtype), a < b, np.maximum(a, b), a.astype("f4")]
    for actual, wanted in zip(run(parse(text), {"a": a, "b": b}), expected, strict=True):
        assert_array_equal(actual, wanted, strict=True)


def test_sorting_a_long_row(run):
    x = RNG.integers(0, 3000, (1, 9000)).astype("f4")
    values, positions = run(*single("TopK", x, Constant([9000]), outputs=2))
    assert_array_equal(positions, np.argsort(-x, kind="stable"))
    assert_array_equal(values, -np.sort(-x))


def test_a_long_cumulative_sum_and_a_long_transform(run):
    x = RNG.integers(-9, 9, (2, 5000), "i4")
    assert_array_equal(run(*single("CumSum", x, Constant(1)))[0], x.cumsum(1))
    signal = normal(RNG, 2, 2048, 1)
    spectrum = np.fft.rfft(signal[..., 0].astype("f8"))
    assert_allclose(
        run(*single("DFT", signal, onesided=1))[0], np.stack([spectrum.real, spectrum.imag], -1), atol=1e-3
    )


def test_an_assignment_to_a_large_slice_needs_no_sorting(agrees):
    text = """(float[300, 400] x, float[300, 300] z) => (y) {
        i = Range(zero, size, one)  j = Reshape(i, down)  k = Reshape(i, across)
        rows = Expand(j, grid)  columns = Expand(k, grid)  at = Concat<axis = 2>(rows, columns)
        y = ScatterND(x, at, z) }"""
    file = parse(text, zero=0, size=300, one=1, down=[300, 1, 1], across=[300, 1], grid=[300, 300, 1])
    model = agrees(file, {"x": normal(RNG, 300, 400), "z": normal(RNG, 300, 300)})
    assert model.info.operators.keys() == {"RESHAPE", "SCATTER"}


def test_log_softmax_does_not_go_through_softmax(run):
    assert_array_equal(run(*single("LogSoftmax", np.array([0, 120], "f4")))[0], [-120, 0])


def test_softmax_before_opset_13_spans_the_later_axes(agrees):
    agrees(*single("Softmax", normal(RNG, 2, 3, 4), axis=1, opset=11))


@pytest.mark.parametrize("scale", [0.5, 0.6, 1.5, 3])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_in_opset_10(mode, scale, agrees):
    agrees(
        *single(
            "Resize",
            normal(RNG, 1, 1, 5, 7),
            Constant(np.array([1, 1, scale, scale], "f4")),
            mode=mode,
            opset=10,
        )
    )


def test_attributes_of_opset_9(agrees):
    text = """(float[2, 6] x) => (y) {
        a = Slice<starts = [1], ends = [9223372036854775807], axes = [1]>(x)
        b = Pad<pads = [0, 1, 0, 2], value = 3.0>(a)  c = Clip<min = -0.5>(b)  d = Unsqueeze<axes = [0, 3]>(c)
        e, f = Split<axis = 2, split = [5, 3]>(d)  g = ReduceSum<axes = [1]>(e)
        h = Squeeze(g)  y, i = TopK<k = 2>(h) }"""
    agrees(parse(text, opset=9), {"x": normal(RNG, 2, 6)})


def test_a_branch_on_data(agrees):
    file = parse("""(float[3] x, float[3] z) => (y) {
        twice = Add(z, z)  total = ReduceSum<keepdims = 0>(x)
        zero = Constant<value_float = 0.0>()  c = Greater(total, zero)
        y = If<then_branch = a () => (r) { r = Mul(x, twice) },
               else_branch = b () => (s) { s = Identity(z) }>(c) }""")
    for sign in 1, -1:
        agrees(file, {"x": sign * np.ones(3, "f4"), "z": normal(RNG, 3)})


def test_a_loop_that_ends_on_data(agrees):
    file = parse("""(float x, float factor, int64 most) => (y) {
        yes = Constant<value = bool {1}>()  limit = Constant<value_float = 100.0>()
        y = Loop<body = b (int64 i, bool c, float v) => (bool more, float w) {
            w = Mul(v, factor)  more = Less(w, limit) }>(most, yes, x) }""")
    for most in 0, 3, 50:
        agrees(file, {"x": np.array(1, "f4"), "factor": np.array(2, "f4"), "most": np.array(most)})


@pytest.mark.parametrize("turns", [5, 200])
def test_a_counted_loop_that_emits(turns, agrees):
    text = """(float[200, 2] x, float[2] start) => (last, all) {
        last, all = Loop<body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] row) {
            d = Identity(c)  e = Gather(x, i)  w = Add(v, e)  row = Neg(w) }>(turns, yes, start) }"""
    model = agrees(parse(text, turns=turns, yes=True), {"x": normal(RNG, 200, 2), "start": normal(RNG, 2)})
    assert ("WHILE_LOOP" in model.info.operators) == (turns > 64)


def test_a_long_loop_whose_state_grows_is_unrolled(agrees):
    text = """(float[1] x) => (y) {
        y = Loop<body = b (int64 i, bool c, float[N] v) => (bool d, float[M] w) {
            d = Identity(c)  w = Concat<axis = 0>(v, x) }>(turns, yes, x) }"""
    agrees(parse(text, turns=70, yes=True), {"x": normal(RNG, 1)})


def test_functions_take_attributes_and_defaults(agrees):
    text = """(float[4] x) => (y, z) { y = local.Outer<slope = 0.5>(x)  z = local.Inner(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]> Outer <slope> (a) => (b) {
            b = local.Inner<alpha: float = @slope>(a) }
        <domain: "local", opset_import: ["": 21]> Inner <alpha: float = 0.25> (a) => (b) {
            b = LeakyRelu<alpha: float = @alpha>(a) }"""
    agrees(parse(text), {"x": np.array([-4, -2, 0, 2], "f4")})


def test_sequences(agrees):
    text = """(float[5, 2] x) => (y) {
        parts = SplitToSequence(x, two)  first = SequenceAt(parts, zero)  rest = SequenceErase(parts, zero)
        turned = SequenceInsert(rest, first)  y = ConcatFromSequence<axis = 0>(turned) }"""
    agrees(parse(text, two=2, zero=0), {"x": normal(RNG, 5, 2)})


def test_fused_operators_of_onnx_runtime(agrees):
    text = """(float[2, 3, 8] x) => (y) {
        a = com.microsoft.Gelu(x)  b = com.microsoft.BiasGelu(a, bias)  c = com.microsoft.FastGelu(b, bias)
        d = com.microsoft.QuickGelu(c)  e = com.microsoft.SkipLayerNormalization(d, x, gain, bias, bias)
        y = SimplifiedLayerNormalization(e, gain) }"""
    agrees(parse(text, gain=normal(RNG, 8), bias=normal(RNG, 8)), {"x": normal(RNG, 2, 3, 8)}, tolerance=1e-4)


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_a_row_of_no_steps_ends_in_zeros(op, gates, direction, agrees):
    ways, states = 1 + (direction == "bidirectional"), 1 + (op == "LSTM")
    weights = [Constant(normal(RNG, ways, 3 * gates, 3)) for _ in range(2)]
    first = [normal(RNG, ways, 3, 3) for _ in range(states)]
    operands = normal(RNG, 4, 3, 3), *weights, None, np.array([2, 0, 4], "i4"), *first
    agrees(*single(op, *operands, outputs=1 + states, hidden_size=3, direction=direction))


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("opset", [10, 11, 21])
def test_a_missing_bound_is_the_largest_float(opset, dtype, run):
    x, end = np.array([np.inf, -np.inf, 1, np.nan], dtype), np.finfo(dtype).max
    assert_array_equal(run(*single("Clip", x, opset=opset))[0], [end, -end, 1, np.nan])
    bounded = single("Clip", x, min=0.0, opset=10) if opset == 10 else single("Clip", x, np.zeros((), dtype))
    assert_array_equal(run(*bounded)[0], [end, 0, 1, np.nan])


def test_a_negative_first_bin_of_a_real_signal_lies_above_the_axis(device):
    """As it does for atan2, whose exported form tests the imaginary part so."""
    text = """(float[1, 8, 1] x) => (y) {
        s = STFT(x, n, , n)  i = Gather<axis = 3>(s, one)  y = Greater(i, zero) }"""
    x = -np.arange(1, 9, dtype="f4")
    (above,) = tosavk.load(parse(text, n=8, one=1, zero=np.float32(0)), device).run(x.reshape(1, 8, 1))
    assert above.ravel().tolist() == (np.angle(np.fft.rfft(x)) >= 0).tolist()
