"""Models whose shapes depend on data, against ONNX Runtime."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tosavk

from tests.onnx.graphs import assert_close, normal, oracle_session, parse
from tests.onnx.open_shapes import bits


def floats(*shape):
    return normal(np.random.default_rng(shape), *shape)


def with_count(count, size=40):
    """A list of which so many are positive."""
    signs = np.random.default_rng(count).permutation(np.where(np.arange(size) < count, 1, -1))
    return {"x": (signs * (0.1 + np.abs(floats(size)))).astype("f4")}


def boxes(count, classes=2, batch=2, most=1000):
    rng = np.random.default_rng(count)
    corners = rng.uniform(0, 6, (batch, count, 2))
    return {
        "boxes": np.concatenate([corners, corners + rng.uniform(-3, 3, corners.shape)], 2).astype("f4"),
        "scores": rng.random((batch, classes, count), "f4"),
        "most": np.array([most]),
    }


COUNTS = [with_count(count) for count in (12, 0, 1, 30, 17, 40)]
CONSTANTS = {"zero": 0, "one": 1, "first": [0], "four": [4], "f0": np.float32(0), "f9": np.float32(9)}
POSITIVE = "m = Greater(x, f0)  p = Compress(x, m)"
COUNT = "m = Greater(x, f0)  i = Cast<to = 7>(m)  n = ReduceSum<keepdims = 0>(i)"

CASES = {
    "input picks a branch": (
        """(float[N] x, int64 rate) => (y) { c = Equal(rate, one)  y = If(c) <
            then_branch = a () => (t) { t = Concat<axis = 0>(x, x) },
            else_branch = b () => (e) { e = Reshape(x, four) }> }""",
        [{"x": floats(size), "rate": np.array(rate)} for size, rate in [(5, 1), (4, 16000), (7, 1), (4, -3)]],
    ),
    "input sets a shape": (
        "(float[24] x, int64[2] s) => (y) { r = Reshape(x, s)  y = Softmax(r) }",
        [{"x": floats(24), "s": np.array(s)} for s in ([4, 6], [6, 4], [-1, 2], [1, 24], [3, -1])],
    ),
    "input sets a scale": (
        '(float[1, 1, 4, W] x, float[4] s) => (y) { y = Resize<mode = "linear">(x, , s) }',
        [
            {"x": floats(1, 1, 4, w), "s": np.array([1, 1, s, s], "f4")}
            for w, s in [(6, 0.5), (6, 2), (8, 0.5)]
        ],
    ),
    "slice at an offset": (
        """(float[40] x, int64[1] at) => (y) { end = Add(at, four)  y = Slice(x, at, end) }""",
        [{"x": floats(40), "at": np.array([at])} for at in (3, 0, 20, 38, -7, -9, 2**40)],
    ),
    "range": (
        f"(float[N] x) => (y, z) {{ {COUNT}  z = Neg(x)  y = Range(zero, n, one) }}",
        COUNTS,
    ),
    "range of floats": (
        "(float[3] x) => (y) { n = ReduceMax<keepdims = 0>(x)  y = Range(f0, n, f9) }",
        [{"x": np.array([0, n, 1], "f4")} for n in (90, 100, 45.5, 1)],
    ),
    "pad, expand and top k": (
        f"""(float[40] x) => (a, b, c, d) {{ {COUNT}  k = Unsqueeze(n, first)
            pads = Concat<axis = 0>(k, four)  a = Pad(x, pads)  b = Expand(f9, pads)  c, d = TopK(x, k) }}""",
        [with_count(count) for count in (12, 1, 30)],
    ),
    "nonzero": (
        "(float[N, 3, M] x) => (y) { r = Relu(x)  y = NonZero(r) }",
        [{"x": floats(*shape)} for shape in [(2, 3, 5), (4, 3, 7), (1, 3, 1), (0, 3, 2)]],
    ),
    "one count after another": (
        f"""(float[N] x) => (y, s) {{ {POSITIVE}  mean = ReduceMean(p)  high = Greater(p, mean)
            y = Compress<axis = 0>(p, high)  a = Shape(y)  b = Shape(x)  s = Mul(a, b) }}""",
        [with_count(count) for count in (12, 1, 30, 17)],
    ),
    "data picks a branch": (
        f"""(float[N] x) => (y) {{ s = ReduceSum<keepdims = 0>(x)  c = Greater(s, f0)  y = If(c) <
            then_branch = a () => (p) {{ {POSITIVE} }}, else_branch = b () => (e) {{ e = Neg(x) }}> }}""",
        COUNTS,
    ),
    "inside a function": (
        """(float[N] x) => (y) { a = local.Above<bound = 0.0>(x)  y = local.Above<bound = 0.5>(a) }
        <domain: "local", opset_import: ["": 21]> Above <bound> (x) => (y) {
            b = Constant<value_float: float = @bound>()  m = Greater(x, b)  y = Compress(x, m) }""",
        COUNTS,
    ),
    "a sequence and an empty tensor cross": (
        f"""(float[N] x) => (y, none) {{ both = SequenceConstruct(x, x)  {COUNT}  which = Min(n, one)
            none = Slice(x, first, first)  item = SequenceAt(both, which)  y = Neg(item) }}""",
        COUNTS[:3],
    ),
    "unique": (
        "(int64[N] x) => (a, b, c, d) { a, b, c, d = Unique(x) }",
        [{"x": np.random.default_rng(n).integers(-4, 5, n) << 33} for n in (20, 1, 25)],
    ),
    "unique rows as they come": (
        "(float[N, 2] x) => (a, b, c, d) { a, b, c, d = Unique<axis = 0, sorted = 0>(x) }",
        [{"x": floats(n, 2).round()} for n in (20, 25)],
    ),
    "suppression": (
        """(float[B, N, 4] boxes, float[B, C, N] scores, int64[1] most) => (y)
            <float overlap = {0.2}, float least = {0.3}>
            { y = NonMaxSuppression(boxes, scores, most, overlap, least) }""",
        [boxes(20), boxes(30, most=3), boxes(25, most=0), boxes(1, 1, 1)],
    ),
    "data counts the iterations": (
        f"""(float[40] x) => (y, rows) {{ {COUNT}  y, rows = Loop(n, , x)
            <body = g (int64 j, bool c, float[40] s)
            => (bool d, float[40] t, float[40] row) {{ d = Identity(c)  t = Sin(s)  row = Neg(s) }}> }}""",
        COUNTS[:4],
    ),
    "data ends a loop that emits": (
        """(float x) => (y, rows) <bool yes = {1}> { y, rows = Loop(, yes, x)
            <body = g (int64 j, bool c, float s)
            => (bool d, float t, int64 row) { t = Add(s, s)  d = Less(t, f9)  row = Identity(j) }> }""",
        [{"x": np.array(x, "f4")} for x in (0.1, 20, 1e-4)],
    ),
    "a loop in a loop": (
        """(float x) => (y) <bool yes = {1}, int64 three = {3}> { y = Loop(three, , x)
            <body = g (int64 j, bool c, float s) => (bool d, float t) { d = Identity(c)
                last, rows = Loop(, yes, s) <body = h (int64 k, bool e, float u) => (bool f, float v, float w)
                    { v = Add(u, u)  f = Less(v, f9)  w = Sin(u) }>
                t = ReduceSumSquare<keepdims = 0>(rows) }> }""",
        [{"x": np.array(x, "f4")} for x in (0.1, 3)],
    ),
    "a shape in the body": (
        """(int64[N] sizes) => (y) { n = Size(sizes)  none = ConstantOfShape(first)
            y = Loop(n, , none) <body = g (int64 j, bool c, float[K] s) => (bool d, float[L] t) {
                d = Identity(c)  size = Gather(sizes, j)  r = Range(zero, size, one)  f = Cast<to = 1>(r)
                t = Concat<axis = 0>(s, f) }> }""",
        [{"sizes": np.array(sizes, "i8")} for sizes in ([3, 5, 2, 0, 4], [], [1])],
    ),
    "a shape in a scan": (
        """(float[3, N] x, int64[N, 1] cuts, float s) => (total, y) { total, y = Scan(s, x, cuts)
            <num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
            scan_output_axes = [1], scan_output_directions = [1],
            body = g (float sum, float[3] column, int64[1] cut) => (float next, float[3] turned) {
                head = Slice(column, first, cut)  tail = Slice(column, cut, four)
                turned = Concat<axis = 0>(tail, head)
                part = ReduceSum<keepdims = 0>(head)  next = Add(sum, part) }> }""",
        [
            {"x": floats(3, len(cuts)), "cuts": np.array(cuts)[:, None], "s": np.array(1, "f4")}
            for cuts in ([2, 1, 2], [2, 2])
        ],
    ),
}


def file_of(name):
    return parse(CASES[name][0], **CONSTANTS)


@pytest.mark.parametrize("name", CASES)
def test_results_are_right_whatever_ran_before(name, device):
    file, runs = file_of(name), CASES[name][1]
    model, oracle = tosavk.load(file, device), oracle_session(file)
    results = [model.run(**inputs) for inputs in runs]
    for inputs, ours in zip(runs, results, strict=True):
        assert_close(ours, oracle(inputs))
    again = tosavk.load(file, device)
    assert [bits(again.run(**inputs)) for inputs in runs[::-1]] == [*map(bits, results[::-1])]


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("range", with_count(12), with_count(29)),
        ("data picks a branch", with_count(35), with_count(39)),
        ("data counts the iterations", with_count(12), with_count(29)),
        ("slice at an offset", *({"x": floats(40), "at": np.array([at])} for at in (11, 25))),
        ("suppression", boxes(30, most=3), boxes(31, most=4)),
        ("data ends a loop that emits", *({"x": np.array(x, "f4")} for x in (1e-3, 2e-7))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_new_count_compiles_nothing(name, first, second, device):
    model = tosavk.load(file_of(name), device)
    model.run(**first)
    before = model.compile_counts
    assert_close(model.run(**second), oracle_session(file_of(name))(second))
    assert (model.compile_counts.classes, model.compile_counts.fixed_shapes) == (before.classes, 0)


def test_a_loop_of_no_iterations_emits_no_rows(agrees):
    text = """(float[2] x) => (y, rows) { y, rows = Loop(zero, , x) <body = g (int64 j, bool c, float[2] s)
        => (bool d, float[2] t, float[2] row) { d = Identity(c)  t = Sin(s)  row = Neg(s) }> }"""
    agrees(parse(text, **CONSTANTS), {"x": floats(2)})


def test_a_loop_with_no_end_meets_the_limit_and_the_timeout():
    file, never = file_of("data ends a loop that emits"), np.array(0, "f4")
    with pytest.raises(tosavk.LimitError, match="max_loop_iterations"):
        tosavk.load(file, limits={"max_loop_iterations": 5}).run(never)
    with pytest.raises(tosavk.DeadlineError):
        tosavk.load(file).run(never, timeout=0.02)


def test_a_bad_value_names_its_node_and_leaves_the_model_usable(device):
    model = tosavk.load(file_of("input sets a shape"), device)
    with pytest.raises(tosavk.Error, match='Reshape node "r"'):
        model.run(floats(24), np.array([5, 5]))
    assert model.run(floats(24), np.array([2, 12]))[0].shape == (2, 12)


def test_float16_keeps_the_types_of_the_file(agrees):
    agrees(file_of("range"), with_count(12), 1e-3, dtype="float16")
    agrees(file_of("data picks a branch"), with_count(35), 1e-3, dtype="float16")


def test_stages_share_a_weight_and_an_input_may_be_on_the_device(device):
    text = """(float[N, 512] x) => (y) { a = MatMul(x, w)  s = ReduceSum<keepdims = 0>(a, last)
        m = Greater(s, f0)  b = Compress<axis = 0>(a, m)  y = MatMul(b, w) }"""
    weight, inputs = floats(512, 512) / 20, {"x": floats(7, 512)}
    file = parse(text, w=weight, last=[1], **CONSTANTS)
    model = tosavk.load(file, device)
    assert_close(model.run(device.tensor(inputs["x"])), oracle_session(file)(inputs), 1e-4)
    assert model.plan.shared_bytes >= weight.nbytes > model.plan.uploaded_bytes


def test_random_numbers_are_drawn_once_for_all_stages(device):
    text = f"() => (x, p) {{ x = RandomNormal<shape = [40]>()  {POSITIVE} }}"
    x, positive = tosavk.load(parse(text, **CONSTANTS), device).run()
    np.testing.assert_array_equal(positive, x[x > 0])


def test_a_stage_cannot_end_inside_a_sequence_map():
    text = """(float[3] x) => (y) { s = SequenceConstruct(x, x)  y = ConcatFromSequence<axis = 1>(m)
        m = SequenceMap(s) <body = g (float[3] row) => (int64[1, K] i) { i = NonZero(row) }> }"""
    with pytest.raises(tosavk.UnsupportedError, match=r'SequenceMap node "m": no stage can end .* node "i"'):
        tosavk.inspect(parse(text))


@pytest.mark.parametrize("goes_on", ["Less(next, last)", "Identity(c)"])
@pytest.mark.parametrize("start", ["first", "at"], ids=["on the device", "in stages"])
def test_a_loop_that_is_too_long_to_unroll(goes_on, start, device):
    chain = "  ".join(f"v{i + 1} = Neg(v{i})" for i in range(101))
    text = f"""(float[4] x) => (y) {{ end, y = Loop(turns, yes, first, x)
        <body = g (int64 j, bool c, int64[1] at, float[4] s) => (bool d, int64[1] next, float[4] t) {{
            next = Add(at, one)  d = {goes_on}  stop = Add({start}, one)  w = Slice(table, {start}, stop)
            v0 = Add(s, w)  {chain}  u = Sub(s, v101)  t = Mul(u, half) }}> }}"""
    file = parse(text, turns=300, last=[290], yes=True, half=np.float32(0.5), table=floats(300), **CONSTANTS)
    model = tosavk.load(file, device)
    assert_close(model.run(floats(4)), oracle_session(file)({"x": floats(4)}), 1e-4)


def test_submit_profile_and_threads(device):
    file = file_of("inside a function")
    model, oracle = tosavk.load(file, device), oracle_session(file)
    for inputs, run in [(inputs, model.submit(**inputs)) for inputs in COUNTS]:
        assert_close([tensor.numpy() for tensor in run.wait()], oracle(inputs))
    with ThreadPoolExecutor(4) as pool:
        for inputs, ours in zip(COUNTS * 4, pool.map(lambda x: model.run(**x), COUNTS * 4), strict=True):
            assert_close(ours, oracle(inputs))
    assert len(model.profile(**COUNTS[0])) > len(model.plan.dispatches)


def test_what_needs_one_graph_names_the_node(device, tmp_path):
    file, shapes = file_of("nonzero"), {"N": 2, "M": 5}
    with pytest.raises(tosavk.ConversionError, match='NonZero node "y": its shape depends on data'):
        tosavk.convert(file, tmp_path / "m.tosa", shapes=shapes)
    assert not list(tmp_path.iterdir())
    with pytest.raises(tosavk.UnsupportedError, match='NonZero node "y"'):
        tosavk.load(file, device).tune(floats(2, 3, 5))


def test_the_command_line(tmp_path, monkeypatch):
    def command(*arguments):
        return subprocess.run(["tosavk", *arguments], capture_output=True, text=True, check=False)

    monkeypatch.chdir(tmp_path)
    file, inputs = file_of("input picks a branch"), {"x": floats(5), "rate": np.array(1)}
    Path("m.onnx").write_bytes(file)
    np.savez("good.npz", **inputs)
    np.savez("bad.npz", **inputs | {"rate": np.array(2)})
    np.save("y.npy", oracle_session(file)(inputs)[0])
    np.save("other.npy", floats(3))
    assert command("run", "m.onnx", "-i", "good.npz", "--expect", "y.npy").returncode == 0
    assert "--expect gives" in command("run", "m.onnx", "-i", "good.npz", "--expect", "other.npy").stderr
    untried = command("check", "m.onnx")
    assert untried.returncode != 0 and "ok" not in untried.stdout and "not tried" in untried.stderr
    assert command("check", "m.onnx", "--shape", "N=5", "-i", "good.npz").stdout == "ok\n"
    assert 'Reshape node "e"' in command("check", "m.onnx", "--shape", "N=5", "-i", "bad.npz").stderr
    for name in "bench", "tune":
        assert "runs in stages" in command(name, "m.onnx", "-i", "good.npz", "--cache", "cache").stderr
