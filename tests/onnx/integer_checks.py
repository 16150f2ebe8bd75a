"""64-bit integers, against Python's own."""

import operator
import subprocess

import numpy as np
import pytest
import tosavk
from tosavk._runtime.info import open_model

from onnx import helper
from tests.onnx.graphs import Constant, oracle, parse, single

TYPES = ["i8", "u8"]


def wrapped(numbers, dtype):
    numbers = np.asarray(numbers, object)
    return np.array([int(n) % 2**64 for n in numbers.flat], "u8").astype(dtype).reshape(numbers.shape)


def hard(dtype):
    """Both sides of each digit's end, and some of every length."""
    rng = np.random.default_rng(0)
    ends = [
        sign * 2**bits + step
        for bits in (0, 15, 16, 31, 32, 48, 63)
        for step in (-1, 0, 1)
        for sign in (1, -1)
    ]
    others = [sign * (int.from_bytes(rng.bytes(8)) >> shift) for shift in range(0, 64, 4) for sign in (1, -1)]
    return np.unique(wrapped(ends + others, dtype))


def run(device, op, *operands, **attributes):
    file, inputs = single(op, *operands, **attributes)
    return tosavk.load(file, device).run(**inputs)[0]


def same(actual, expected, dtype):
    np.testing.assert_array_equal(actual, wrapped(expected, dtype), strict=True)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


BINARY = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": quotient,
    "Mod": operator.mod,
    "Max": max,
    "Min": min,
    "BitwiseAnd": operator.and_,
    "BitwiseXor": operator.xor,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "LessOrEqual": operator.le,
}


def expected_of(op, a, b):
    return np.frompyfunc(BINARY[op], 2, 1)(a.astype(object), b.astype(object))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("op", BINARY)
def test_every_pair(op, dtype, device):
    a, b = hard(dtype)[:, None], hard(dtype)[hard(dtype) != 0]
    expected = expected_of(op, a, b)
    result = "?" if isinstance(expected[0, 0], bool) else dtype
    same(run(device, op, a, b), expected, result)
    same(run(device, op, Constant(a), Constant(b)), expected, result)


@pytest.mark.parametrize("constant", [-7, 2**15, 65537, 2**31 - 1])
def test_a_narrow_operand_takes_shorter_ways(constant, device):
    ops, x = ["Add", "Mul", "Div", "Mod", "Max", "Greater"], hard("i8")
    nodes = [f"{side}{op} = {op}({side}, k)" for side in "xn" for op in ops]
    names = ", ".join(node.split()[0] for node in nodes)
    body = "n = Cast<to = 7>(i) " + " ".join(nodes)
    file = parse(f"(int64[N] x, int32[N] i) => ({names}) {{ {body} }}", k=constant)
    results = iter(tosavk.load(file, device).run(x, x.astype("i4")))
    for operand in x, x.astype("i4"):
        for op in ops:
            same(
                next(results), expected_of(op, operand, np.array(constant)), "?" if op == "Greater" else "i8"
            )


@pytest.mark.parametrize(("direction", "shift"), [("LEFT", operator.lshift), ("RIGHT", operator.rshift)])
def test_shifts(direction, shift, device):
    x, amounts = hard("u8")[:, None], np.arange(66, dtype="u8")
    expected = shift(x.astype(object), amounts.astype(object))
    same(run(device, "BitShift", x, amounts, direction=direction), expected, "u8")


@pytest.mark.parametrize("dtype", TYPES)
def test_casts_round_once(dtype, device):
    # Just beside the midpoints between two floats, where rounding twice goes astray.
    ties = [
        sign * (2**bits + 2 ** (bits - 24) + step)
        for bits in range(25, 63)
        for step in (-1, 0, 1)
        for sign in (1, -1)
    ]
    x = np.concatenate([hard(dtype), wrapped(ties, dtype)])
    for to in "f4", "i4", "u1", "?", "i8", "u8":
        actual = run(device, "Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)))
        np.testing.assert_array_equal(actual, x.astype(to), strict=True)
    reals = np.concatenate([x.astype("f4"), np.float32([5e9, 0.99, 2.5, 65535.5])])
    reals = reals[reals.astype("f8") < float(np.iinfo(dtype).max)]
    actual = run(device, "Cast", reals, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    same(actual, [int(real) for real in reals], dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_reductions(dtype, device):
    x = np.random.default_rng(1).choice(hard(dtype), (30, 7))
    rows = x.astype(object)
    for op, expected in {
        "ReduceSum": rows.sum(1),
        "ReduceProd": rows.prod(1),
        "ReduceMax": rows.max(1),
        "ReduceMin": rows.min(1),
        "ReduceMean": [quotient(total, 7) for total in rows.sum(1)],
    }.items():
        same(run(device, op, x, Constant([1]), keepdims=0), expected, dtype)
    same(run(device, "ArgMin", x, axis=1, keepdims=0), x.argmin(1), "i8")
    same(run(device, "CumSum", x, Constant(1)), rows.cumsum(1), dtype)
    same(run(device, "TopK", x, Constant([7]), largest=0, outputs=2), np.sort(x), dtype)
    same(run(device, "MatMul", x, x.T.copy()), rows @ rows.T, dtype)


def test_a_sum_too_long_for_one_column(device):
    x = np.full(70_001, 2**63 - 1 - 2**40)
    same(run(device, "ReduceSum", x), [int(x[0]) * x.size], "i8")
    same(run(device, "ReduceMean", x), x[:1], "i8")


def test_the_sum_of_a_white_frame(device):
    file = parse("(uint8[2160, 4096] x) => (y) { w = Cast<to = 7>(x) y = ReduceSum<keepdims = 0>(w) }")
    same(tosavk.load(file, device).run(np.full((2160, 4096), 255, "u1"))[0], 2160 * 4096 * 255, "i8")


def test_the_mean_of_int32_does_not_wrap(device):
    same(run(device, "ReduceMean", np.int32([1_700_000_000, 1_700_000_003])), [1_700_000_001], "i4")


def test_powers_and_roots(device):
    exponents = np.arange(63)
    same(run(device, "Pow", Constant(2), exponents), [2**n for n in range(63)], "i8")
    same(run(device, "Pow", Constant(3), Constant(39)), 3**39, "i8")
    bases, exponents = (
        np.array([-3, 10, -1, -1, 1, 0, 5]),
        np.array([39, 18, 2**40 + 1, -2, -(2**63), 2**50, -1]),
    )
    same(run(device, "Pow", bases, exponents), [(-3) ** 39, 10**18, -1, 1, 1, 0, 0], "i8")
    roots = [1, 2, 1000, 46341, 10**9, 3_037_000_499]
    squares = np.array([root * root + step for root in roots for step in (-1, 0)])
    expected = [root + step for root in roots for step in (-1, 0)]
    same(run(device, "Pow", squares, Constant(np.float32(0.5))), expected, "i8")


def test_a_loop_carries_64_bits(device):
    file = parse("""(int64 n) => (y) {
        y = Loop<body = b (int64 i, bool c, int64 v) => (bool d, int64 w) {
            d = Identity(c)  next = Add(i, one)  w = Mul(v, next)
        }>(n, , one)
    }""", one=1)  # fmt: skip
    same(tosavk.load(file, device).run(np.array(20))[0], 2432902008176640000, "i8")


def test_indices_cost_no_more_than_int32(device):
    text = "({}[8] ids) => (y, best) {{ y = Gather(table, ids) i = ArgMax(y) best = Add(i, one) }}"
    table = np.ones((50, 16), "f4")
    wide, narrow = (
        tosavk.load(parse(text.format(t), table=table, one=1), device) for t in ("int64", "int32")
    )
    assert len(wide.plan.dispatches) == len(narrow.plan.dispatches)
    assert (wide.outputs[1].dtype, wide.outputs[1].tosa_type) == (np.int64, "int32")


def test_tensors_on_the_device(device):
    model = tosavk.load(parse("(int64[2] x) => (y) { y = Mul(x, k) }", k=1000), device)
    for numbers in [1_700_000_000, -5], [2**40 + 1, 0]:
        (once,) = model.submit(device.tensor(np.array(numbers))).wait()
        same(once.numpy(), [n * 1000 for n in numbers], "i8")
        same(model.run(once)[0], [n * 1000**2 for n in numbers], "i8")


def test_a_converted_file_fails_in_place_of_wrapping(device, tmp_path):
    file = parse("(int64[2] x) => (y, z) { y = Mul(x, k) big = Mul(x, x) z = Mod(big, k) }", k=1000)
    tosavk.convert(file, tmp_path / "m.tosa")
    model = tosavk.load(tmp_path / "m.tosa", device)
    assert {info.dtype for info in [*model.inputs, *model.outputs]} == {np.dtype("i4")}
    with pytest.raises(tosavk.InputError, match='does not fit the int32 of a converted file, in output "y"'):
        model.run(np.array([1, 1_700_000_000]))
    x = np.array([2_000_003, -7])
    for actual, expected in zip(model.run(x), oracle(file, {"x": x}), strict=True):
        same(actual, expected, "i4")


def test_the_command_line_keeps_all_bits(tmp_path):
    (tmp_path / "m.onnx").write_bytes(parse("(int64[N] x) => (y) { y = Add(x, one) }", one=1))
    np.save(tmp_path / "x.npy", [2**62, -(2**63)])
    np.save(tmp_path / "near.npy", [2**62, 1 - 2**63])
    command = ["tosavk", "run", "m.onnx", "-i", "x.npy"]
    printed = subprocess.check_output([*command, "-o", "out"], cwd=tmp_path, text=True)
    assert str(2**62 + 1) in printed
    same(np.load(tmp_path / "out/output_0.npy"), [2**62 + 1, 1 - 2**63], "i8")
    assert subprocess.run([*command, "--expect", "near.npy"], cwd=tmp_path).returncode == 1


def test_a_variable_has_64_bits(device):
    file = parse("(int64[2] x, int64[2] total) => (y, next) { next = Add(total, x) y = Identity(next) }")
    model = tosavk.load(open_model(file, keep_types=True, state=[("total", "next")]), device)
    for count in 1, 2, 3:
        same(model.run(np.array([2**31, -(2**61) - 1]))[0], [count * 2**31, count * (-(2**61) - 1)], "i8")


def test_a_file_that_keeps_its_types(device, tmp_path):
    file = parse("(uint64[2] x) => (y) { y = Mul(x, x) }")
    open_model(file, keep_types=True).save(tmp_path / "m.tosa")
    x = np.array([2**32 - 1, 2**63 + 3], "u8")
    same(tosavk.load(tmp_path / "m.tosa", device).run(x)[0], x.astype(object) ** 2, "u8")


@pytest.mark.parametrize("op", ["Max", "Min"])
@pytest.mark.parametrize(
    "body",
    [
        "a = Abs(x) y = OP(w, a)",
        "n = Neg(x) y = OP(n, w, z)",
        "n = Neg(x) m = Neg(w) y = OP(z, n, m)",
        "n = Sub(z, x) y = OP(n, w, z)",
        "n = Neg(x) a = OP(n, w) y = Clip(a, low, high)",
        "n = Neg(x) y = ReduceOP(n, last)",
        "n = Neg(x) a = Max(n, w) i = Clip(a, low, high) y = Gather(z, i)",
    ],
)
def test_extremes_keep_the_sign_of_a_negated_operand(op, body, agrees):
    """NVIDIA's compiler loses it, but for a quirk."""
    inputs = dict(zip("xwz", np.random.default_rng(0).integers(-50, 50, (3, 40, 7), "i4"), strict=True))
    head = "(int32[40, 7] x, int32[40, 7] w, int32[40, 7] z) => (y)"
    agrees(
        parse(f"{head} {{ {body.replace('OP', op)} }}", low=np.int32(0), high=np.int32(30), last=[1]), inputs
    )


@pytest.mark.parametrize(("dtype", "most"), [("f4", 1), ("i8", 4)])
def test_a_long_formula_takes_few_kernels(dtype, most, device):
    file, _ = single("Mod", np.ones(1000, dtype), np.ones(1000, dtype), fmod=1)
    assert len(tosavk.load(file, device).plan.dispatches) <= most


@pytest.mark.parametrize(("op", "dtype"), [("Mod", "i8"), pytest.param("Div", "u8", marks=pytest.mark.full)])
def test_many_quotients_are_right_whether_or_not_all_fit_32_bits(op, dtype, device):
    ends = [2**30, 2**30 - 1, 12345, 7, 1]
    small = wrapped(ends + [-n for n in ends] * (dtype == "i8"), dtype)
    a, b = np.resize(small, (1024, 1)), np.resize(small, 1024)
    model = tosavk.load(single(op, a, b)[0], device)
    assert "COND_IF" in model.info.operators
    for last_a, last_b in (1, 1), (2**32 + 5, 3), (9, 2**32):
        a[-1], b[-1] = last_a, last_b
        np.testing.assert_array_equal(model.run(a, b)[0], a % b if op == "Mod" else a // b, strict=True)
