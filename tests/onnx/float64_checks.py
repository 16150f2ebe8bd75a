"""float64 on the device, against NumPy."""

import numpy as np
import pytest
import tosavk

from tests.onnx.graphs import parse, single

RNG = np.random.default_rng(0)
TINY, HUGE = np.finfo("f8").smallest_subnormal, np.finfo("f8").max
EDGES = np.array(
    [0, 0.5, 1, 1.5, 3, 1 + 2**-52, 1 - 2**-53, 2**-53, 2**53, TINY, 2**-1022, HUGE, np.inf, np.nan]
)
EDGES = np.concatenate([EDGES, -EDGES])


def spread(count, most_exponent):
    return np.ldexp(RNG.uniform(-2, 2, count), RNG.integers(-most_exponent, most_exponent, count))


def run(device, op, *operands, **attributes):
    file, inputs = single(op, *operands, opset=29, **attributes)
    return tosavk.load(file, device).run(**inputs)[0]


def full(*values):
    return [pytest.param(*each, marks=pytest.mark.full) for each in values]


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Add", np.add),
        ("Mul", np.multiply),
        *full(("Div", np.divide), ("Sub", np.subtract), ("Max", np.maximum), ("Less", np.less)),
    ],
)
def test_arithmetic_has_the_bits_of_ieee_754(op, function, device):
    pairs = [grid.ravel() for grid in np.meshgrid(EDGES, EDGES)]
    a, b = (np.concatenate([each, spread(2000, 1023), spread(2000, 30), spread(2000, 1)]) for each in pairs)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(device, op, a, b), function(a, b), strict=True)


@pytest.mark.full
def test_rounding_and_casts(device):
    x = np.concatenate([EDGES, spread(2000, 60), 1 + np.arange(64) * 2.0**-25, spread(200, 120)])
    np.testing.assert_array_equal(run(device, "Floor", x), np.floor(x))
    with np.errstate(all="ignore"):
        floats = x.astype("f4")
    np.testing.assert_array_equal(run(device, "Cast", x, to=1), floats, strict=True)
    np.testing.assert_array_equal(run(device, "Cast", floats, to=11), floats.astype("f8"), strict=True)
    x = x[np.abs(x) < 2**63]
    np.testing.assert_array_equal(run(device, "Cast", x, to=7), x.astype("i8"), strict=True)
    integers = RNG.integers(-(2**63), 2**63, 2000) >> RNG.integers(0, 64, 2000)
    np.testing.assert_array_equal(run(device, "Cast", integers, to=11), integers.astype("f8"), strict=True)


@pytest.mark.parametrize(
    ("op", "function"),
    full(
        *(
            (name, getattr(np, name.lower()))
            for name in ("Exp", "Expm1", "Log", "Log1p", "Sqrt", "Tanh", "Sin", "Cos")
        )
    ),
)
def test_functions_are_within_a_few_ulp(op, function, device):
    x = np.concatenate([EDGES, spread(1000, 36), spread(1000, 3), spread(200, 1000)])
    x = x[~np.isfinite(x) | (np.abs(x) < 2**38)] if op in ("Sin", "Cos") else x
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run(device, op, x), function(x), rtol=2**-49, atol=TINY)


@pytest.mark.full
def test_a_rotary_table_keeps_its_length_open(device):
    frequencies = 10000 ** -np.linspace(0, 1, 4)
    file = parse(
        """(float[N] x, int64 start) => (float[N, 4] y) {
            shape = Shape(x)  count = Squeeze(shape)  steps = Range(zero, count, one)  ids = Add(steps, start)
            d = Cast<to = 11>(ids)  a = Einsum<equation = "n,d->nd">(d, frequencies)
            c = Cos(a)  y = Cast<to = 1>(c) }""",
        zero=0,
        one=1,
        frequencies=frequencies,
    )
    model = tosavk.load(file, device)
    for count in 10, 13:
        (y,) = model.run(np.zeros(count, "f4"), np.array(10**9))
        np.testing.assert_allclose(y, np.cos(np.outer(np.arange(count) + 1e9, frequencies)), rtol=2**-23)
    assert model.compile_counts.classes == 1


@pytest.mark.full
def test_a_sum_of_open_length_has_one_class(device):
    model = tosavk.load(parse("(double[2, N] x) => (y) { y = ReduceSum(x, last) }", last=[1]), device)
    for length in 33, 128, 77:
        x = RNG.integers(-(2**45), 2**45, (2, length)).astype("f8")
        np.testing.assert_array_equal(model.run(x)[0], x.sum(1, keepdims=True), strict=True)
    assert model.compile_counts.classes == 1


@pytest.mark.parametrize(("rows", "terms", "columns"), full((6, 30, 7), (1, 30, 2)))
def test_a_product_is_exact(rows, terms, columns, device):
    a, b = (RNG.integers(-(2**23), 2**23, shape).astype("f8") for shape in ((rows, terms), (terms, columns)))
    np.testing.assert_array_equal(run(device, "MatMul", a, b), a @ b, strict=True)


def test_an_empty_tensor(device):
    np.testing.assert_array_equal(run(device, "Neg", np.ones((0, 2))), np.ones((0, 2)), strict=True)


@pytest.mark.parametrize("op", ["Erf", "Atan", "Shrink"])
def test_what_would_be_rounded_is_refused(op):
    with pytest.raises(tosavk.UnsupportedError, match="not computed in float64"):
        tosavk.inspect(single(op, np.ones(3))[0])
