"""Products whose rows choose their matrices: their results against NumPy's, and their plans."""

import numpy as np
import pytest
import tosavk

from tests.onnx.blocked_checks import converted, uneven
from tests.onnx.graphs import assert_close, normal
from tests.onnx.open_nodes import Case, Operators, floats, indices, op

RNG = np.random.default_rng(0)
own = Operators("tosavk.")
EXPERTS, CHOSEN, WIDTH, INNER = 8, 2, 128, 96


def choose(how, tokens):
    if how == "evenly":
        return np.argsort(RNG.random((tokens, EXPERTS)), 1)[:, :CHOSEN]
    # One choice more than whole tiles hold takes the most tiles.
    ragged = np.minimum(np.arange(tokens * CHOSEN), EXPERTS - 1).reshape(tokens, CHOSEN)
    return {"alike": np.full((tokens, CHOSEN), 3), "raggedly": ragged}[how]


def quantized(rows, terms, is_transposed):
    """A node that gives the matrices as they lie, and their values as [experts, rows, terms]."""
    codes = RNG.integers(-127, 128, (EXPERTS, rows, terms), "i1")
    scales = RNG.uniform(0.5, 1, (EXPERTS, rows, terms // 32)).astype("f4") / 512
    values = codes * scales.repeat(32, 2)
    if is_transposed:
        return op.DequantizeLinear(codes.mT, scales.mT, axis=1, block_size=32), values
    return op.DequantizeLinear(codes, scales, axis=2, block_size=32), values


def layer(is_transposed=False):
    """A file with the inputs x, the choices and their shares, and NumPy's function of those."""
    (up, up_values), (down, down_values) = (
        quantized(*sizes, is_transposed) for sizes in ((INNER, WIDTH), (WIDTH, INNER))
    )
    biases = normal(RNG, EXPERTS, INNER), normal(RNG, EXPERTS, WIDTH)
    choices, order = indices("N", CHOSEN, below=EXPERTS), {"transB": int(not is_transposed)}
    hidden = op.Relu(own.GroupedMatMul(floats("N", WIDTH), up, choices, biases[0], **order))
    file = Case(own.GroupedSum(hidden, down, choices, floats("N", CHOSEN), biases[1], **order)).file()

    def expected(x, choices, shares):
        hidden = np.maximum(np.einsum("tk,tsnk->tsn", x, up_values[choices]) + biases[0][choices], 0)
        each = np.einsum("tsk,tsnk->tsn", hidden, down_values[choices]) + biases[1][choices]
        return np.einsum("tsn,ts->tn", each, shares)

    return file, expected


def draw(how, tokens):
    return normal(RNG, tokens, WIDTH), choose(how, tokens), RNG.random((tokens, CHOSEN), "f4")


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("tokens", [1, 77])
def test_results_repeat_and_no_matrix_is_widened(device, tokens, is_transposed):
    file, expected = layer(is_transposed)
    model = tosavk.load(file, device)
    for how in "evenly", "alike", "raggedly":
        inputs = draw(how, tokens)
        (result,) = model.run(*inputs)
        assert_close([result], [expected(*inputs)], 1e-4)
        np.testing.assert_array_equal(model.run(*inputs)[0], result)
    weights = EXPERTS * 2 * WIDTH * INNER
    assert model.plan.constant_bytes < 1.25 * weights
    products = [each for each in model.plan.dispatches if "MATMUL" in each.label]
    assert [each.family for each in products] == ["matvec" if tokens == 1 else "contraction"] * 2
    assert all("GATHER" in each.label and "CAST" in each.label for each in products)
    assert len(model.plan.dispatches) <= (4 if tokens == 1 else 18)
    assert tokens > 1 or model.plan.peak_live_bytes < WIDTH * INNER


@pytest.mark.parametrize("tokens", [1, 40])
def test_a_choice_that_does_not_exist_fails_the_run(device, tokens):
    x, choices, shares = draw("evenly", tokens)
    choices[-1, -1] = EXPERTS
    with pytest.raises(tosavk.Error, match="out of range"):
        tosavk.load(layer()[0], device).run(x, choices, shares)


def test_the_spare_rows_of_a_tile_do_not_overflow(device):
    """The first token would, with any matrix but its own."""
    matrices, x, choices = np.ones((2, 8, 8), "f4"), np.ones((20, 8), "f4"), np.ones((20, 1), "i8")
    matrices[0], x[0], choices[0] = 2**-7, 2**14, 0
    file = Case(op.GroupedMatMul(floats(20, 8), matrices, indices(20, 1, below=2)), opset=29).file()
    (result,) = tosavk.load(file, device, dtype="float16").run(x, choices)
    np.testing.assert_array_equal(result, x[:, None] @ matrices[choices[:, 0]])


@pytest.mark.parametrize("tokens", [1, 40])
def test_converting_quantizes_the_matrices_along_their_sums(device, tmp_path, tokens):
    matrices, (_, choices, shares) = uneven((EXPERTS, WIDTH, INNER), 1), draw("evenly", tokens)
    operands = floats(tokens, CHOSEN, WIDTH), matrices, indices(tokens, CHOSEN, below=EXPERTS)
    file, x = (
        Case(own.GroupedSum(*operands, floats(tokens, CHOSEN))).file(),
        normal(RNG, tokens, CHOSEN, WIDTH),
    )
    model = converted(file, device, tmp_path, weights="int8")
    assert model.plan.constant_bytes < 1.2 * matrices.size
    expected = np.einsum("tsk,tskn,ts->tn", x, matrices[choices], shares)
    assert np.median(np.abs(model.run(x, choices.astype("i4"), shares)[0] / expected - 1)) < 0.012


@pytest.mark.full
def test_more_gathered_weights_than_a_tensor_can_have(device):
    """Each row of a matrix repeats one number, so that the table takes no memory."""
    groups, tokens, rows, terms = 9, 17, 2**14, 2**13
    numbers, choices = normal(RNG, groups, rows, 1), RNG.integers(groups, size=(tokens, 1))
    matrices, x = op.Expand(numbers, [groups, rows, terms]), RNG.random((tokens, terms), "f4")
    node = own.GroupedMatMul(floats(tokens, terms), matrices, indices(tokens, 1, below=groups), transB=1)
    expected = x.sum(1)[:, None, None] * numbers[choices, :, 0]
    assert_close(tosavk.load(Case(node).file(), device).run(x, choices), [expected], 1e-4)
