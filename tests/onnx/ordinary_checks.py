"""Forms that published files and their callers use, though ONNX has dropped them or leaves them open."""

import json
import subprocess

import numpy as np
import pytest
import tosavk

import onnx
from tests.onnx.graphs import Constant, assert_close, normal, oracle, parse, single

RNG = np.random.default_rng(0)


def command(*arguments):
    return subprocess.run(["tosavk", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("size", [3, "N"])
def test_an_input_with_a_default_value(size, device, tmp_path):
    text = f"(float[{size}] x, float[3] gain, float bias) => (y) {{ p = Mul(x, gain)  y = Add(p, bias) }}"
    file, path = parse(text, gain=normal(RNG, 3), bias=np.float32(2)), tmp_path / "m.onnx"
    path.write_bytes(file)
    x, gain = normal(RNG, 2, 3)
    for model in tosavk.load(file, device), tosavk.load(path, device):
        assert [each.name for each in model.info.optional_inputs] == ["gain", "bias"]
        for given in {"gain": gain}, {}, {"gain": -gain, "bias": np.array(5, "f4")}:
            assert_close(model.run(x, **given), oracle(file, {"x": x, **given}))
    np.savez(tmp_path / "in.npz", x=x, gain=gain)
    np.save(tmp_path / "y.npy", x * gain + 2)
    command("run", path, "-i", tmp_path / "in.npz", "--expect", tmp_path / "y.npy")


@pytest.mark.parametrize("size", [3, "N"])
def test_a_list_of_one_for_a_scalar(size, device):
    model = tosavk.load(parse(f"(float[{size}] x, float gain) => (y) {{ y = Mul(x, gain) }}"), device)
    x = normal(RNG, 3)
    for shape in [1], [], [1]:
        assert_close(model.run(x, np.full(shape, 2, "f4")), [2 * x])
    assert model.compile_counts.evaluations == 0
    with pytest.raises(tosavk.InputError, match="gain"):
        model.run(x, x)


def test_metadata(device, tmp_path):
    model = onnx.load_from_string(parse("(float[N] x) => (y) { y = Neg(x) }"))
    metadata = {"characters": "a\n中\x1b", "sample_rate": "16000"}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path := tmp_path / "m.onnx")
    assert (
        tosavk.inspect(path).metadata == tosavk.load(path, device, shapes={"N": 2}).info.metadata == metadata
    )
    assert json.loads(command("inspect", path, "--json"))["metadata"] == metadata
    text = command("inspect", path)
    assert '"sample_rate" "16000"' in text and "\x1b" not in text


@pytest.mark.parametrize(
    ("start", "cause"), [(b"\x14\0\0\0ORTM", r"\.ort format"), (b"GGUF\3\0\0\0", "a GGUF model")]
)
def test_other_formats_are_named(start, cause):
    with pytest.raises(tosavk.InvalidModelError, match=cause):
        tosavk.inspect(start + bytes(64))


def test_batch_norm_that_is_not_spatial(agrees):
    parameters = [Constant(np.abs(normal(RNG, 3, 4, 2))) for _ in range(4)]
    agrees(*single("BatchNormalization", normal(RNG, 2, 3, 4, 2), *parameters, spatial=0, opset=7))


@pytest.mark.parametrize("dtype", ["u1", "i1", "i4"])
def test_integers_are_interpolated_as_onnx_runtime_does(dtype, agrees):
    x, scales = RNG.integers(-128, 128, (1, 2, 5, 4)).astype(dtype), Constant(np.array([1, 1, 2, 4], "f4"))
    agrees(*single("Resize", x, None, scales, mode="linear"))


def test_a_flat_image_of_integers_stays_flat(device):
    file, inputs = single(
        "Resize", np.full((1, 1, 7, 5), 200, "u1"), None, None, Constant([1, 1, 23, 11]), mode="linear"
    )
    assert (tosavk.load(file, device).run(**inputs)[0] == 200).all()


@pytest.mark.parametrize(
    ("length", "parts", "inverse", "products"),
    [(2053, 2, 1, 0), (3000, 2, 1, 2), (1024, 1, 0, 2)]
    + [pytest.param(*case, marks=pytest.mark.full) for case in [(44100, 1, 0, 2), (8 * 2053, 1, 0, 1)]],
)
def test_a_long_transform_of_any_length(length, parts, inverse, products, device):
    """One product for each small factor of the length, and none that is as long as the whole."""
    file, inputs = single("DFT", x := normal(RNG, 2, length, parts), inverse=inverse)
    model = tosavk.load(file, device)
    y = (np.fft.ifft if inverse else np.fft.fft)(x.astype("f8") @ np.array([1, 1j])[:parts])
    assert_close(model.run(**inputs), [np.stack([y.real, y.imag], -1).astype("f4")], 2e-5)
    assert [dispatch.family for dispatch in model.plan.dispatches].count("contraction") == products


def test_the_angle_of_a_negative_real_bin_is_pi(device):
    """As PyTorch's exporter spells atan2, whose result for these bins is NumPy's."""
    file = parse(
        """(float[1, 60, 1] x) => (angle) {
            s = STFT(x, step, "", length)
            real = Gather<axis = 3>(s, first)  imaginary = Gather<axis = 3>(s, second)
            slope = Div(imaginary, real)  a = Atan(slope)  up = Add(a, pi)  down = Sub(a, pi)
            is_above = Greater(imaginary, zero)  turned = Where(is_above, up, down)
            is_left = Less(real, zero)  angle = Where(is_left, turned, a) }""",
        step=20,
        length=20,
        first=0,
        second=1,
        pi=np.float32(np.pi),
        zero=np.float32(0),
    )
    x = normal(np.random.default_rng(1), 1, 60, 1) - 1
    expected = np.angle(np.fft.rfft(x.reshape(1, 3, 20)))
    np.testing.assert_allclose(tosavk.load(file, device).run(x)[0], expected, atol=1e-4)
