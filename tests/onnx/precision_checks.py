"""FP32 models that are converted to FP16 or BF16."""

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
}


@pytest.fixture(scope="module")
def unfused():
    return tosavk.Device(without="fusion", cache=False)


@pytest.mark.parametrize(("nodes", "x", "constants"), CASES.values(), ids=CASES)
def test_sums_and_norms_stay_wide_in_the_graph_itself(nodes, x, constants, unfused):
    file = parse(f"(float{list(x.shape)} x) => (y) {{ {nodes} }}", **constants)
    assert_close(tosavk.load(file, unfused, dtype="float16").run(x), oracle(file, {"x": x}), 1e-2)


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
