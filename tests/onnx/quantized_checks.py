"""Quantized models stay in integers, and agree with ONNX Runtime."""

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal
from onnxruntime import quantization

from tests.onnx.graphs import Constant, normal, oracle, parse, single

RNG = np.random.default_rng(0)

# Each goes between DequantizeLinear and QuantizeLinear, from `a` and `b` to `f`.
PATTERNS = {
    "add": "f = Add(a, b)",
    "subtract and clip": "s = Sub(a, b)  f = Clip(s, low, high)",
    "multiply": "f = Mul(a, b)",
    "concat": "r = Relu(b)  f = Concat<axis = 1>(a, r)",
    "activation": "s = Sigmoid(a)  f = Mul(a, s)",
    "max pool": "f = MaxPool<kernel_shape = [2, 2], pads = [1, 0, 0, 1]>(a)",
    "average pool": "f = AveragePool<kernel_shape = [3, 3]>(a)",
    "mean": "m = GlobalAveragePool(a)  f = Flatten(m)",
    "moves": "t = Transpose<perm = [0, 2, 3, 1]>(a)  p = Pad(t, pads)  f = Resize(p, , scales)",
    "conv": """w = DequantizeLinear<axis = 0>(filters, four)
        c = Conv<pads = [1, 1, 1, 1]>(a, w)  f = Relu(c)""",
    "depthwise": "w = DequantizeLinear<axis = 0>(single, four)  f = Conv<group = 4>(a, w)",
    "transposed conv": """w = DequantizeLinear<axis = 1>(filters, four)
        f = ConvTranspose<strides = [2, 2]>(a, w)""",
    "linear": "w = DequantizeLinear<axis = 0>(matrix, four)  t = Transpose(w)  f = MatMul(a, t)",
    "attention": "t = Transpose<perm = [0, 1, 3, 2]>(b)  f = MatMul(a, t)",
}
CONSTANTS = {
    "low": np.float32(-1),
    "high": np.float32(2),
    "pads": [0, 1, 0, 0, 0, 2, 1, 0],
    "scales": np.array([1, 2, 1.5, 1], "f4"),
    "filters": RNG.integers(-127, 128, (4, 4, 3, 3), "i1"),
    "single": RNG.integers(-127, 128, (4, 1, 3, 3), "i1"),
    "matrix": RNG.integers(-127, 128, (4, 7), "i1"),
    "four": RNG.uniform(0.001, 0.003, 4).astype("f4"),
    "sa": np.float32(0.0213),
    "sb": np.float32(0.0171),
    "sy": np.float32(0.0377),
}


def pattern(nodes, dtype):
    text = f"""({dtype}[2, 4, 7, 7] x, {dtype}[2, 4, 7, 7] z) => (y) {{
        a = DequantizeLinear(x, sa, za)  b = DequantizeLinear(z, sb, zb)  {nodes}
        y = QuantizeLinear(f, sy, za) }}"""
    least = np.iinfo(dtype).min
    return parse(text, **CONSTANTS, za=np.array(least + 117, dtype), zb=np.array(least + 140, dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("nodes", PATTERNS.values(), ids=PATTERNS)
def test_no_float_is_left(nodes, dtype, device):
    file, least = pattern(nodes, dtype), np.iinfo(dtype).min
    inputs = {name: RNG.integers(least, least + 256, (2, 4, 7, 7), dtype) for name in "xz"}
    model = tosavk.load(file, device, target="TOSA-1.0+INT")
    steps = np.abs(model.run(**inputs)[0].astype(int) - oracle(file, inputs)[0])
    # The oracle's own floats may fall on either side of a near tie.
    assert steps.max() <= 1 and steps.mean() < 0.002


def test_a_bias_at_the_end_of_int32_does_not_wrap(agrees):
    text = """(int8[1, 64] x) => (y) {
        a = DequantizeLinear(x, one)  w = DequantizeLinear(weights, tiny)  b = DequantizeLinear(bias, tiny)
        f = Gemm(a, w, b)  y = QuantizeLinear(f, one, zero) }"""
    constants = {"weights": np.full((64, 2), 127, "i1"), "bias": np.array([2**31 - 1000, 5], "i4")}
    file = parse(text, **constants, one=np.float32(1), tiny=np.float32(2e-8), zero=np.int8(0))
    agrees(file, {"x": np.full((1, 64), 100, "i1")})


def test_ties_go_to_even_in_integers(device):
    text = "(int8[256] x) => (y) { f = DequantizeLinear(x, one)  y = QuantizeLinear(f, two, zero) }"
    file = parse(text, one=np.float32(1), two=np.float32(2), zero=np.int8(3))
    x = np.arange(-128, 128, dtype="i1")
    assert_array_equal(tosavk.load(file, device, target="TOSA-1.0+INT").run(x)[0], np.round(x / 2) + 3)


def test_ties_go_to_even_in_floats(agrees):
    scale = np.float32(0.37)
    x = (np.arange(-130, 130, dtype="f4") + np.float32(0.5)) * scale
    agrees(*single("QuantizeLinear", x, Constant(scale), Constant(np.int8(1))))


class Batches(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [{"x": normal(RNG, 2, 3, 8, 8)} for _ in range(4)]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_what_onnx_runtimes_quantizer_writes(form, device, tmp_path):
    text = """(float[2, 3, 8, 8] x) => (float[2, 5] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)  l = LeakyRelu(c)  d = Conv(l, w2)  s = Sigmoid(d)
        m = Mul(l, s)
        a = Add(m, c)  j = Concat<axis = 1>(a, s)  p = AveragePool<kernel_shape = [3, 3]>(j)
        g = GlobalAveragePool(p)
        f = Flatten(g)  h = MatMul(f, w3)  e = Gemm<transB = 1>(h, w4, b4)  y = Softmax(e) }"""
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 8, 1, 1), "w3": (16, 6), "w4": (5, 6), "b4": (5,)}
    (tmp_path / "float.onnx").write_bytes(
        parse(text, opset=17, **{k: normal(RNG, *v) / 4 for k, v in shapes.items()})
    )
    paths = tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    # Unsigned weights, since ONNX Runtime's signed ones saturate on some processors.
    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, weight_type=unsigned)
    else:
        form = quantization.QuantFormat[form]
        quantization.quantize_static(*paths, Batches(), form, activation_type=unsigned, weight_type=unsigned)
    inputs = {"x": normal(RNG, 2, 3, 8, 8)}
    model = tosavk.load(paths[1], device)
    np.testing.assert_allclose(model.run(**inputs)[0], oracle(paths[1], inputs)[0], atol=1.01 / 255)


def test_dynamically_quantized_weights_stay_bytes(device):
    text = """(float[3, 512] x) => (y) {
        q, scale, zero = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, zero, zeros) }"""
    file = parse(text, w=RNG.integers(0, 256, (512, 256), "u1"), zeros=RNG.integers(0, 256, 256, "u1"))
    model, inputs = tosavk.load(file, device), {"x": normal(RNG, 3, 512)}
    assert_array_equal(model.run(**inputs)[0], oracle(file, inputs)[0], strict=True)
    assert model.plan.constant_bytes < 1.2 * 512 * 256
