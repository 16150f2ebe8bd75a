"""One loaded model at many shapes."""

import os
from pathlib import Path

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal

from tests.onnx.graphs import assert_close, normal, oracle, parse

# One weight is read only inside a loop, and another only inside a branch.
NESTED = """(float[N, 160] x, int64 turns, bool flips) => (y) {
    a = MatMul(x, w)
    b = Loop(turns, "", a) <body = step(int64 i, bool go, float[N, 160] h) => (bool on, float[N, 160] next) {
        on = Identity(go)
        p = MatMul(h, u)
        next = Tanh(p)
    }>
    y = If(flips) <then_branch = yes() => (float[N, 160] r) { r = MatMul(b, v) },
                   else_branch = no() => (float[N, 160] s) { s = Neg(b) }>
}"""


def nested_model(rng):
    return parse(NESTED, **{name: normal(rng, 160, 160) / 16 for name in "wuv"})


def nested_inputs(rng, rows):
    return {"x": normal(rng, rows, 160), "turns": np.array(2), "flips": np.array(rows % 2 == 1)}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 2e-2)])
def test_each_shape_has_the_same_bits_whatever_ran_before(device, dtype, tolerance):
    rng = np.random.default_rng(0)
    file = nested_model(rng)
    model = tosavk.load(file, device, dtype=dtype)
    for rows in [3, 1, 8, 5, 3, 1]:
        inputs = nested_inputs(rng, rows)
        results = model.run(**inputs)
        assert_close(results, oracle(file, inputs), tolerance)
        assert_array_equal(results, tosavk.load(file, device, dtype=dtype).run(**inputs))


def test_a_converted_file_has_the_weights_of_its_nested_graphs(device, tmp_path):
    rng = np.random.default_rng(1)
    file, inputs = nested_model(rng), nested_inputs(rng, 3)
    (tmp_path / "m.onnx").write_bytes(file)
    tosavk.convert(tmp_path / "m.onnx", tmp_path / "m.tosa", shapes={"N": 3})
    results = tosavk.load(tmp_path / "m.tosa", device).run(**inputs | {"turns": np.array(2, "i4")})
    assert_close(results, oracle(file, inputs), 1e-4)


def test_counts_that_only_a_guard_shows_to_be_equal(device):
    """Each reshape keeps the number of elements, but in other dimensions than its operand has."""
    text = """(float[A, B] x, float[B, C] w, float[A, C, B] v, float[D, E] like) => (y, z) {
        s = Shape(like)
        p = MatMul(x, w)
        q = Reshape(p, s)
        y = Add(like, q)
        r = ReduceSum(v, axes)
        t = Reshape(r, s)
        z = Mul(like, t)
    }"""
    file = parse(text, axes=np.array([2]))
    rng, model = np.random.default_rng(3), tosavk.load(file, device)
    for a, c, d, e in (4, 6, 3, 8), (6, 6, 6, 6), (2, 6, 4, 3):
        inputs = {"x": normal(rng, a, 5), "w": normal(rng, 5, c), "like": normal(rng, d, e)}
        inputs["v"] = normal(rng, a, c, 5)
        assert_close(model.run(**inputs), oracle(file, inputs), 1e-4)
        assert not model.plan.fallbacks


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.full
def test_memory_stays_level_over_ten_thousand_shapes():
    # The empty input makes each shape new. The rows have few sizes, so that little time goes to compiling.
    text = "(float[N, 256] x, float[M, 0] e) => (y) { h = MatMul(x, w) \n y = MatMul(h, w) }"
    rng = np.random.default_rng(2)
    w = rng.integers(-2, 3, (256, 256)).astype("f4")
    model = tosavk.load(parse(text, w=w), tosavk.Device(cache=False))
    host, held = [], []
    for size in range(500):
        for rows in rng.permutation(20) + 1:
            x = rng.integers(-2, 3, (5 * rows, 256)).astype("f4")
            assert_array_equal(model.run(x, np.zeros((size, 0), "f4"))[0], x @ w @ w)
        host.append(resident_bytes())
        held.append(model.device.memory_bytes)
    print([each >> 20 for each in host[::50]], [each >> 10 for each in held[::50]])
    # The last classes begin at a size of 129. After that, only the commands of the latest shapes vary.
    assert max(held[150:]) < 1.02 * max(held[:150])
    # That is 2 KiB a shape. The allocator alone takes a few MiB more over time.
    assert max(host[100:]) < max(host[:100]) + (16 << 20)
