"""What the plugin claims, and that it gives the CPU provider's results either way."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

from tests.onnx import stages_checks
from tests.onnx.graphs import assert_close, normal, oracle, parse

RNG = np.random.default_rng(0)
W = normal(RNG, 64, 64)
LAYERS = "{ a = MatMul(x, w)  b = Softsign(a)  c = MatMul(b, w)  y = Sub(c, a) }"
FIXED = parse("(float[3,64] x) => (y) " + LAYERS, w=W)
OPEN = parse("(float[N,64] x) => (y) " + LAYERS, w=W)
# No device has so many elements, and the CPU provider drops the tensor before it is made.
HUGE = """(float[N,64] x) => (y, z) {
    a = MatMul(x, w)  rows = Shape<end=1>(x)  count = Mul(rows, scale)  size = Concat<axis=0>(count, zero)
    z = ConstantOfShape(size)  y = MatMul(a, w) }"""


def rows(*counts):
    return [{"x": normal(RNG, count, 64)} for count in counts]


def test_a_whole_model_is_one_part(agrees):
    assert agrees(FIXED, *rows(3, 3), tolerance=1e-4) == (4, 4, 1)


def test_open_shapes_and_empty_tensors(agrees):
    assert agrees(OPEN, *rows(2, 0, 5, 1500, 1400, 1500), tolerance=1e-4) == (4, 4, 1)


def test_a_new_shape_of_a_class_compiles_nothing(open_session, tmp_path):
    def kernels_after(counts):
        folder = tmp_path / str(len(counts))
        session = open_session(OPEN, cache=folder).session
        for inputs in rows(*counts):
            session.run(None, inputs)
        del session
        gc.collect()
        return sorted(path.name for path in folder.rglob("*") if path.is_file())

    assert kernels_after([11]) == kernels_after([11, 13, 19, 29]) != []


def test_weights_outlive_the_runtimes_own_copies(open_session):
    session = open_session(OPEN).session
    litter = [np.full(W.size, np.nan, "f4") for _ in range(1000)]
    (inputs,) = rows(4)
    assert_close(session.run(None, inputs), oracle(OPEN, inputs), 1e-4)
    del litter


@pytest.mark.parametrize("file", [FIXED, OPEN], ids=["fixed", "open"])
def test_a_node_that_is_left_out_splits_the_graph(agrees, file):
    assert agrees(file, *rows(3, 3, 3), tolerance=1e-4, exclude="Softsign") == (3, 4, 2)


def test_large_tensors_pass_between_parts_and_the_runtimes_nodes(agrees):
    assert agrees(OPEN, *rows(*[1100] * 5), tolerance=1e-4, exclude="Softsign") == (3, 4, 2)


def test_strings_stay_with_the_runtime(agrees):
    text = "(string[3,64] x) => (y) { f = Cast<to=1>(x)  y = MatMul(f, w) }"
    inputs = {"x": RNG.integers(0, 9, (3, 64)).astype(str).astype(object)}
    assert agrees(parse(text, w=W), inputs, tolerance=1e-4) == (1, 2, 1)


def test_sequences_are_taken_inside_a_part_only(agrees):
    text = """(seq(float[3,64]) xs) => (y) {
        x = SequenceAt(xs, zero)  a = MatMul(x, w)  s = SequenceConstruct(a, x)
        y = ConcatFromSequence<axis=0>(s) }"""
    file = parse(text, w=W, zero=np.int64(0))
    assert agrees(file, {"xs": [normal(RNG, 3, 64)]}, tolerance=1e-4) == (3, 4, 1)


def test_a_little_work_between_the_runtimes_nodes_is_not_taken(agrees):
    file = parse("(float[3,64] x) => (y) { a = Softsign(x)  b = Neg(a)  y = Softsign(b) }")
    assert agrees(file, *rows(3), exclude="Softsign") == (0, 3, 0)


def test_quantized_weights_stay_with_their_product(agrees):
    text = """(float[3,64] x) => (y) {
        v = DequantizeLinear(q, scale)  a = MatMul(x, w)  b = Softsign(a)  c = MatMul(b, v)  y = Neg(c) }"""
    file = parse(text, w=W, q=RNG.integers(-99, 99, (64, 64), "i1"), scale=np.float32(0.01))
    assert agrees(file, *rows(3), tolerance=1e-4, exclude="Softsign") == (4, 5, 2)


BRANCHES = """(float[N,64] x, bool c) => (y) {
    y = If(c) <
        then_branch = yes () => (float[N,64] a) { p = MatMul(x, w)  a = Softsign(p) },
        else_branch = no () => (float[N,64] b) <float k = {2.0}> { b = Mul(x, k) }> }"""


@pytest.mark.parametrize(("exclude", "share"), [("", (4, 4, 1)), ("Softsign", (1, 4, 1))])
def test_a_branch_is_taken_with_its_node_or_in_parts(agrees, exclude, share):
    feeds = [inputs | {"c": np.array(c)} for inputs, c in zip(rows(2, 3), (True, False), strict=True)]
    assert agrees(parse(BRANCHES, w=W), *feeds, tolerance=1e-4, exclude=exclude) == share


def test_an_initializer_that_is_an_input_may_be_given(agrees):
    file = parse("(float[3,64] x, float[64,64] w) => (y) { y = MatMul(x, w) }", w=W)
    (inputs,) = rows(3)
    assert agrees(file, inputs, inputs | {"w": -W}, inputs, tolerance=1e-4) == (1, 1, 1)


def test_declared_shapes_that_are_out_of_date(agrees):
    file = parse("(float[N,64] x) => (y) <float[1,64] a, float[1,64] b> " + LAYERS, w=W)
    assert agrees(file, *rows(5), tolerance=1e-4, exclude="Softsign") == (3, 4, 2)


def test_a_node_that_the_importer_refuses_is_not_claimed(agrees):
    file = parse(HUGE.replace("N,", "3,"), w=W, scale=np.array([2**40]), zero=np.array([0]))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert agrees(file, *rows(3), tolerance=1e-4, session_options=options) == (5, 6, 1)


def test_a_refusal_in_the_first_run_gives_back_only_that_node(open_session, capfd):
    file = parse(HUGE, w=W, scale=np.array([2**40]), zero=np.array([0]))
    session = open_session(file).session
    for inputs in rows(3, 4):
        assert_close(session.run(None, inputs), oracle(file, inputs), 1e-4)
    log = capfd.readouterr().err
    assert log.count('left to ONNX Runtime: ConstantOfShape node "z"') == 1
    assert "took 5 of 6 nodes" in log


def test_a_run_that_overflows_float16_is_made_on_the_cpu(open_session, capfd):
    session = open_session(OPEN, dtype="float16").session
    (small,) = rows(3)
    (narrow,) = session.run(None, small)
    assert 1e-4 < np.abs(narrow - oracle(OPEN, small)[0]).max() < 0.2
    large = {"x": small["x"] * 2e4}
    assert_close(session.run(None, large), oracle(OPEN, large), 1e-4)
    assert "runs like this one are left to ONNX Runtime" in capfd.readouterr().err
    np.testing.assert_array_equal(session.run(None, small)[0], narrow)


def test_a_bad_input_gets_the_runtimes_own_error(open_session):
    session = open_session(parse("(int64[N] i) => (y) { y = Gather(w, i) }", w=W)).session
    with pytest.raises(Exception, match="indices element out of data bounds"):
        session.run(None, {"i": np.array([64])})
    np.testing.assert_array_equal(session.run(None, {"i": np.array([63])})[0], W[63:])


def test_threads_share_a_session(open_session):
    session = open_session(OPEN, exclude="Softsign").session
    feeds = rows(*[3, 5, 1100, 1200] * 4)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: session.run(None, inputs), feeds))
    for inputs, outputs in zip(feeds, results, strict=True):
        assert_close(outputs, oracle(OPEN, inputs), 1e-4)


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_its_parents_session(open_session):
    session = open_session(OPEN).session
    (inputs,) = rows(1100)
    (expected,) = session.run(None, inputs)
    if (child := os.fork()) == 0:
        try:
            os._exit(not np.allclose(session.run(None, inputs)[0], expected, atol=1e-3))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("name", ["input picks a branch", "range", "suppression"])
def test_shapes_from_data_stay_in_one_part(name, agrees):
    taken, nodes, parts = agrees(stages_checks.file_of(name), *stages_checks.CASES[name][1])
    assert (taken, parts) == (nodes, 1)
