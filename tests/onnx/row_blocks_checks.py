"""A language model's weights: the quantizer, and the node that gives them back."""

import ml_dtypes
import numpy as np
import pytest
import tosavk
from tosavk.llm._sources.blocks import OPSET, Blocks, quantize, quantized_bytes, restore

import onnx
from tests.onnx.graphs import normal, parse

RNG = np.random.default_rng(0)
TERMS = 512


def error(blocks, weights, importance=1):
    return np.sqrt(np.mean(importance * (blocks.dequantize() - weights.astype("f4")) ** 2))


def rounded(weights, bits):
    """To the nearest of even steps between the ends of each block."""
    blocks = weights.astype("f8").reshape(-1, 32)
    least, step = blocks.min(1, keepdims=True), np.ptp(blocks, axis=1, keepdims=True) / (2**bits - 1)
    return (np.round((blocks - least) / step) * step + least).reshape(weights.shape)


@pytest.mark.parametrize("dtype", ["f4", "f2", ml_dtypes.bfloat16])
@pytest.mark.parametrize("size", [1e-3, 10])
@pytest.mark.parametrize(("bits", "share"), [(4, 0.95), (5, 0.95), (6, 0.97), (8, 1.2)])
def test_the_error_is_that_of_rounding_or_less(bits, share, size, dtype):
    weights = (normal(RNG, 2, 24, TERMS) * size).astype(dtype)
    blocks = quantize(weights, bits)
    assert (blocks.shape, blocks.bits) == (weights.shape, bits)
    assert blocks.nbytes == quantized_bytes(weights.shape, bits) < weights.size * (bits + 0.6) / 8
    assert error(blocks, weights) < share * np.std(rounded(weights, bits) - weights.astype("f4"))


def test_important_columns_get_smaller_errors():
    weights, importance = normal(RNG, 64, TERMS), np.exp(2 * normal(RNG, TERMS))
    plain, weighted = (error(quantize(weights, 4, x), weights, importance) for x in (None, importance))
    assert weighted < 0.75 * plain


@pytest.mark.parametrize("bits", [4, 5, 8])
def test_constant_blocks_short_blocks_and_unused_columns(bits):
    weights = np.repeat(np.float32([[0, 0, 0], [1, -2, 0], [3, 3, 3]]), 8, axis=1)
    np.testing.assert_allclose(quantize(weights, bits, np.zeros(24)).dequantize(), weights, atol=0.02)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("weight", [np.nan, np.inf, -1e6, 3e38])
def test_a_weight_that_no_scale_holds_is_refused(bits, weight):
    weights = normal(RNG, 4, 64)
    weights[2, 40] = weight
    with pytest.raises(ValueError, match="not finite, or too large"):
        quantize(weights, bits)


def draw(form, *rows):
    """The quantizer's forms, and those of GGUF's Q4_0 and Q6_K."""
    if isinstance(form, int):
        return quantize(normal(RNG, *rows, TERMS), form)
    codes = RNG.integers(0, 256, (*rows, TERMS // 2), "u1")
    if form == "centred":
        return Blocks(codes, (normal(RNG, *rows, TERMS // 32) * 99).astype("f2"))
    multipliers = RNG.integers(-128, 128, (*rows, TERMS // 16), "i1")
    high = RNG.integers(0, 256, (*rows, TERMS // 4), "u1")
    return Blocks(codes, normal(RNG, *rows, TERMS // 256).astype("f2"), None, multipliers, high)


def load(text, device, dtype, **weights):
    model = onnx.load_from_string(parse(text))
    model.opset_import.append(OPSET)

    def store(name, array):
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))

    for name, blocks in weights.items():
        model.graph.node.insert(0, *restore(name, blocks, store))
    loaded = tosavk.load(model.SerializeToString(), device, dtype=dtype)
    assert loaded.plan.constant_bytes < 1.05 * sum(blocks.nbytes for blocks in weights.values())
    return loaded


FORMS = [4, 5, 6, 8, "centred", "two levels"]


@pytest.mark.parametrize(("dtype", "tokens"), [("float32", 1), ("float16", 1), ("float16", 40)])
@pytest.mark.parametrize(("form", "other"), [*zip(FORMS, FORMS, strict=True), (4, "two levels"), (4, 5)])
def test_products_of_one_input_are_a_kernel_for_each_form(form, other, dtype, tokens, device):
    weights = {"q": draw(form, 192), "k": draw(form, 64), "v": draw(other, 64)}
    products = " ".join(f"{name}t = Transpose({name}) {name}x = MatMul(x, {name}t)" for name in weights)
    model = load(f"(float[{tokens}, {TERMS}] x) => (qx, kx, vx) {{ {products} }}", device, dtype, **weights)
    x = normal(RNG, tokens, TERMS)
    for result, blocks in zip(model.run(x), weights.values(), strict=True):
        expected = x @ blocks.dequantize().T
        np.testing.assert_allclose(
            result, expected, atol=expected.std() * (1e-5 if dtype == "float32" else 5e-3)
        )
    kernels = sum(dispatch.family in ("matvec", "contraction") for dispatch in model.plan.dispatches)
    assert kernels == len({form, other})


@pytest.mark.parametrize("rows", [(300,), (12, 25)])
@pytest.mark.parametrize("form", FORMS)
def test_a_lookup_gives_the_exact_values_of_its_rows_alone(form, rows, device):
    table, ids = draw(form, *rows), np.array([11, 0, 7], "i4")
    model = load("(int32[3] ids) => (y) { y = Gather(table, ids) }", device, "float32", table=table)
    np.testing.assert_array_equal(model.run(ids)[0], table[ids].dequantize())
    assert model.plan.arena_bytes < table.nbytes / 10


def test_parts_that_do_not_fit_the_codes_are_refused(device):
    table = draw(5, 8)
    for wrong in ({"high": table.high[:, :9]}, {"scales": table.scales[:4]}, {"offsets": None}):
        with pytest.raises(tosavk.InvalidModelError):
            load(
                "(int32[3] i) => (y) { y = Gather(w, i) }", device, "float32", w=Blocks(**vars(table) | wrong)
            )
