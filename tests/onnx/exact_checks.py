"""Quotients, roots, means and powers are exact where they can be, and tiny guards hold.

Operands are made from the wanted results by exact multiplication, so those need no oracle.
"""

import ml_dtypes
import numpy as np
import pytest
import tosavk
from numpy.testing import assert_allclose, assert_array_equal

from tests.onnx.graphs import Constant, normal, oracle, parse, single

RNG = np.random.default_rng(0)
TINY, HUGE = np.finfo("f4").tiny, np.finfo("f4").max
TYPES = {"fp32": "f4", "fp16": "f2", "bf16": ml_dtypes.bfloat16}


@pytest.fixture
def run(device):
    return lambda file, inputs: tosavk.load(file, device).run(**inputs)[0]


def factors(dtype, count=20000):
    """Two lists of normal numbers from the whole range, whose products are normal and not rounded."""
    info = ml_dtypes.finfo(dtype)
    bits = RNG.integers(0, info.nmant + 2, count)
    pair = [RNG.integers(1, 2**n + 1) * RNG.choice([-1, 1], count) for n in (bits, info.nmant + 1 - bits)]
    first, second = (
        np.ldexp(np.frexp(n)[0], RNG.integers(info.minexp, info.maxexp + 1, count)) for n in pair
    )
    sizes = np.abs([first, second, first * second])
    fits = ((sizes >= float(info.tiny)) & (sizes <= float(info.max))).all(0)
    return first[fits], second[fits]


@pytest.mark.parametrize("dtype", TYPES.values(), ids=TYPES)
@pytest.mark.parametrize("divisor", [np.asarray, Constant], ids=["data", "constant"])
def test_quotients_from_the_whole_range(divisor, dtype, run):
    q, b = factors(dtype, 9000)
    assert_array_equal(run(*single("Div", (q * b).astype(dtype), divisor(b.astype(dtype)))), q.astype(dtype))


def test_quotients_at_the_very_ends(run):
    q, b = np.array(
        [[1, HUGE], [HUGE, 1], [HUGE / 241, 241], [241, HUGE / 241], [TINY, 41], [41, TINY]], "f4"
    ).T
    assert_array_equal(run(*single("Div", q * b, b)), q)


def test_other_quotients_and_roots_are_close(run):
    a, b = normal(RNG, 2, 20000)
    assert_allclose(run(*single("Div", a, b)), a.astype("f8") / b, 2.0**-23)
    assert_allclose(run(*single("Sqrt", np.abs(a))), np.sqrt(np.abs(a).astype("f8")), 2.0**-21)


@pytest.mark.parametrize("dtype", TYPES.values(), ids=TYPES)
def test_roots_from_the_whole_range(dtype, run):
    info = ml_dtypes.finfo(dtype)
    fractions = np.frexp(RNG.integers(1, 2 ** ((info.nmant + 1) // 2), 9000))[0]
    roots = np.ldexp(fractions, RNG.integers(info.minexp // 2 + 1, info.maxexp // 2 + 1, 9000))
    roots[:2] = 0, np.inf
    assert_array_equal(run(*single("Sqrt", (roots * roots).astype(dtype))), roots.astype(dtype))


@pytest.mark.parametrize("result", ["Div(a, b)", "Sqrt(a)", "Reciprocal(b)"])
def test_before_a_step_they_are_the_nearest_float(result, run):
    """The step is behind a sum and inside a function, and sees every bit."""
    text = f"""(float[N, 1] a, float[N, 1] b, float[N, 1] wanted) => (y) {{
        r = {result}  s = ReduceSum(r, last)  y = local.same(s, wanted) }}
        <domain: "local", opset_import: ["": 21]> same (p, q) => (e) {{ e = Equal(p, q) }}"""
    a, b = np.abs(normal(RNG, 2, 5000, 1))
    wanted = {"D": a / b, "S": np.sqrt(a), "R": 1 / b}[result[0]]
    assert run(parse(text, last=[-1]), {"a": a, "b": b, "wanted": wanted}).all()


def test_exact_results_stay_so_before_a_step_at_the_ends_of_the_range(run):
    q, b = factors("f4")
    file = parse("(float[N] a, float[N] b, float[N] q) => (y) { d = Div(a, b)  y = Equal(d, q) }")
    assert run(file, {"a": (q * b).astype("f4"), "b": b.astype("f4"), "q": q.astype("f4")}).all()


FLOWS = {
    "scatter": "d = Div(a, b)  y = ScatterElements(a, order, d)",
    "product": "d = Div(a, b)  y = MatMul(d, eye)",
    "function": "y = local.divide(a, b)",
    "branch": """d = Div(a, b)  top = ReduceMax<keepdims = 0>(a)  c = Greater(top, zero)
        y = If<then_branch = t () => (r) { r = Identity(d) }, else_branch = e () => (r) { r = Neg(d) }>(c)""",
    "loop": """y = Loop<body = g (int64 i, bool c, float[200] s) => (bool k, float[200] r) {
        k = Identity(c)  p = Mul(s, b)  r = Div(p, b) }>(turns, , three)""",
    "beside a softmax": "d = Div(a, b)  s = Softmax(d)  z = Mul(s, zero)  y = Add(d, z)",
    "before Erf": """d = Div(a, b)  e = Sub(d, three)  f = Erf(e)
        g = Mul(f, b)  h = Mul(g, b)  y = Add(h, three)""",
}


@pytest.mark.parametrize("nodes", FLOWS.values(), ids=FLOWS)
def test_a_quotient_is_exact_wherever_it_flows(nodes, run):
    text = f"""(float[200] a, float[200] b) => (y) {{ {nodes} }}
        <domain: "local", opset_import: ["": 21]> divide (p, q) => (r) {{ r = Div(p, q) }}"""
    b, three = np.arange(1, 201, dtype="f4"), np.full(200, 3, "f4")
    file = parse(
        text, order=np.arange(200), eye=np.eye(200, dtype="f4"), zero=np.float32(0), turns=70, three=three
    )
    assert_array_equal(run(file, {"a": 3 * b, "b": b}), three)


MEANS = {
    "ReduceMean": {"keepdims": 0},
    "GlobalAveragePool": {},
    "AveragePool": {"kernel_shape": [11, 11]},
    "AveragePool, padded": {"kernel_shape": [7, 11], "pads": [3, 5, 3, 5]},
    "AveragePool, ceil_mode": {"kernel_shape": [7, 7], "strides": [3, 3], "ceil_mode": 1},
    "AveragePool, dilated": {"kernel_shape": [7, 3], "dilations": [1, 2], "pads": [3, 2, 3, 2]},
}


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("name", MEANS)
def test_the_mean_of_equal_numbers_is_that_number(name, dtype, run):
    numbers = np.arange(-150, 150).astype(dtype)[:, None, None]
    x, op = np.tile(numbers, (1, 1, 11, 41)), name.split(",")[0]
    y = run(*single(op, x, *[Constant([2, 3])] * (op == "ReduceMean"), **MEANS[name]))
    assert (y.reshape(300, -1) == numbers[:, 0]).all()


def test_other_means(run):
    x = np.arange(-150, 150, dtype="f4")
    assert_array_equal(run(*single("Mean", *[x] * 7)), x)
    labels = np.zeros(41, "i8")
    assert run(*single("NegativeLogLikelihoodLoss", np.full((41, 2), -1, "f4"), labels)) == 1


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize(
    "op", ["LayerNormalization", "InstanceNormalization", "GroupNormalization", "MeanVarianceNormalization"]
)
def test_a_constant_row_normalizes_to_zero(op, dtype, run):
    x = np.tile(np.arange(1, 201).astype(dtype)[:, None, None], (1, 41, 41))
    operands = [] if op.startswith("Mean") else [np.ones(41, dtype), np.zeros(41, dtype)]
    attributes = {"M": {"axes": [2]}, "G": {"num_groups": 1}}.get(op[0], {})
    assert not run(*single(op, x, *operands, **attributes)).any()


def test_lengths(run):
    n = np.arange(1, 41, dtype="f4")[:, None, None]
    assert_array_equal(run(*single("ReduceL2", n * np.float32([3, 4]), Constant([2]))), 5 * n)
    assert_array_equal(run(*single("LpPool", n * np.float32([3, 4]), kernel_shape=[2])), 5 * n)
    assert_array_equal(run(*single("GlobalLpPool", n * np.float32([3, 4, 5]), p=3)), 6 * n)
    for p in (1, 2):
        x = np.arange(1, 400, dtype="f4")[:, None] * np.float32([0, 1])
        assert (run(*single("LpNormalization", x, p=p)) == [0, 1]).all()


def exact_powers():
    """Rows of a base, an exponent and a power."""
    whole = [(b, n, b**n) for b in range(-12, 50) for n in range(16) if abs(b) ** n <= 2**24]
    twos = [
        (2.0**b, n, 2.0 ** (b * n)) for b in (-3, -1, 1, 3) for n in range(-127, 128) if -127 < b * n < 128
    ]
    halves = [(b * b, n / 2, b**n) for b in range(1, 200) for n in (1, 3)]
    quarters = [(b**4, n / 4, b**n) for b in range(1, 20) for n in (1, 3, 5)]
    return np.array([*whole, *twos, *halves, *quarters, (4, -0.5, 0.5), (16, -1.25, 1 / 32)], "f4")


@pytest.mark.parametrize("kinds", [(np.copy, np.copy), (Constant, np.copy), (np.copy, Constant)])
def test_powers_of_lists(kinds, run):
    base, exponent, power = exact_powers().T
    assert_array_equal(run(*single("Pow", kinds[0](base), kinds[1](exponent))), power)


@pytest.mark.parametrize("exponent", [0.5, 1.5, 0.25, -0.5, 2, 7, -3, 100, -100])
def test_powers_with_one_exponent(exponent, run):
    rows = exact_powers()
    base, _, power = rows[rows[:, 1] == exponent].T.copy()
    assert_array_equal(run(*single("Pow", base, Constant(np.float32(exponent)))), power)


def test_powers_with_integer_exponents(run):
    n = np.arange(-8, 9)
    assert_array_equal(run(*single("Pow", Constant(np.float32(8)), n)), 8.0**n)


@pytest.mark.parametrize("scale", [41 * 2.0**-126, 41, 41 * 2.0**116])
def test_a_quantizer_sees_its_ties(scale, run):
    steps = np.arange(-60, 60) + 0.5
    steps = steps[np.abs(steps) > 1]
    y = run(
        *single(
            "QuantizeLinear", (steps * scale).astype("f4"), Constant(np.float32(scale)), Constant(np.int8(0))
        )
    )
    assert_array_equal(y, np.rint(steps))


GUARDS = {
    "quotient": "s = Add(x, tiny)  y = Div(x, s)",
    "inverse": "s = Add(tiny, x)  y = Div(small, s)",
    "entropy": "s = Add(x, tiny)  l = Log(s)  y = Mul(x, l)",
    "logarithm": "s = Add(x, tiny)  y = Log(s)",
    "scaled": "s = Add(x, tiny)  h = Mul(s, half)  y = Div(x, h)",
    "negative": "n = Neg(x)  s = Sub(n, tiny)  y = Div(x, s)",
    "maximum": "s = Max(x, tiny)  y = Div(x, s)",
    "clip": "s = Clip(x, tiny)  y = Log(s)",
    "where": "c = Greater(x, zero)  s = Where(c, x, tiny)  y = Div(x, s)",
    "comparison": "c = Less(x, tiny)  s = Where(c, half, x)  y = Div(x, s)",
    "root": "s = Add(x, tiny)  r = Sqrt(s)  y = Div(x, r)",
    "computed": "t = Mul(small, smaller)  s = Add(x, t)  y = Div(x, s)",
    "spread": "n = Shape(x)  t = Expand(tiny, n)  s = Max(x, t)  y = Div(x, s)",
}


@pytest.mark.parametrize("dtype", [None, "float16"])
@pytest.mark.parametrize("nodes", GUARDS.values(), ids=GUARDS)
def test_a_subnormal_guard_holds(nodes, dtype, device):
    numbers = {"tiny": 1e-40, "small": 1e-30, "smaller": 1e-9, "half": 0.5, "zero": 0}
    file = parse(f"(float[N] x) => (y) {{ {nodes} }}", **{k: np.float32(v) for k, v in numbers.items()})
    x = np.tile(np.float32([0, 0.25, 3]), 3000)
    assert_allclose(tosavk.load(file, device, dtype=dtype).run(x)[0], oracle(file, {"x": x})[0], 1e-3, 1e-35)


def test_subnormal_attributes_hold(run):
    zeros, ones = np.zeros((2, 8), "f4"), np.ones(8, "f4")
    assert not run(*single("LayerNormalization", zeros, ones, epsilon=1e-40)).any()
    assert (run(*single("Clip", zeros, min=1e-40, opset=10)) >= TINY).all()


@pytest.mark.parametrize(("dtype", "tiny"), [("f2", 1e-7), (ml_dtypes.bfloat16, 1e-39)], ids=["fp16", "bf16"])
def test_a_narrow_file_keeps_a_subnormal_guard_in_fp32(dtype, tiny, run):
    name = "float16" if dtype == "f2" else "bfloat16"
    file = parse(f"({name}[2] x) => (y) {{ s = Add(x, tiny)  y = Div(x, s) }}", tiny=np.array(tiny, dtype))
    assert_array_equal(run(file, {"x": np.array([0, 2], dtype)}), np.array([0, 1], dtype), strict=True)


@pytest.mark.parametrize("nodes", ["r = Sqrt(x) y = Reciprocal(r)", "y = Pow(x, exponent)"])
def test_the_inverse_of_a_root(nodes, run):
    file, powers = parse(f"(float[N] x) => (y) {{ {nodes} }}", exponent=np.float32(-0.5)), np.arange(-63, 64)
    assert_array_equal(run(file, {"x": np.float32([*4.0**powers, 0, np.inf])}), [*0.5**powers, np.inf, 0])
    x = np.exp(20 * normal(RNG, 1000)).clip(TINY, HUGE)
    assert_allclose(run(file, {"x": x}), x.astype("f8") ** -0.5, 4e-7)
