"""Graphs and results that other projects published."""

import json

import numpy as np
import pytest
import tosavk


def decode(tensor, info):
    data = np.frombuffer(bytes.fromhex(tensor["hex"]), np.int8)
    if info.tosa_type == "int4":
        data = np.stack([data << 4 >> 4, data >> 4], axis=1).ravel()[: np.prod(info.shape)]
    return data.view(info.dtype).reshape(info.shape)


def matches(actual, expected, rule, max_ulp=0, abs=0, rel=0):
    """By the rules that cases.json states."""
    bits, expected_bits = (array.view(f"u{array.itemsize}").astype(np.int64) for array in (actual, expected))
    good = bits == expected_bits
    if rule == "exact":
        return good.all()
    a, e = actual.astype(np.float32), expected.astype(np.float32)
    ordinary = np.isfinite(e) & (e != 0)
    if rule == "ulp":
        good |= ordinary & (np.signbit(a) == np.signbit(e)) & (np.abs(bits - expected_bits) <= max_ulp)
    if rule == "tolerance":
        with np.errstate(invalid="ignore"):
            good |= ordinary & (np.abs(a - e) <= np.maximum(abs, rel * np.abs(e)))
    return np.where(np.isnan(e), np.isnan(a), good).all()


def test_virtio_accel_corpus(corpus, device):
    folder = corpus / "virtio-accel/corpus"
    cases = json.loads((folder / "cases.json").read_text())["cases"]
    assert len(cases) == 49
    wrong = {}
    for case in cases:
        model = tosavk.load(folder / case["file"], device)
        results = model.run(*map(decode, case["inputs"], model.inputs))
        for actual, expected in zip(results, map(decode, case["outputs"], model.outputs), strict=True):
            if not matches(actual, expected, **case["compare"]):
                wrong[case["name"]] = actual, expected
    assert wrong == {}


@pytest.mark.parametrize("name", ["add", "conv2d", "lstm"])
def test_arm_example(corpus, device, name):
    folder = corpus / "arm-examples" / name
    model = tosavk.load(folder / "model.tosa", device)
    inputs = [np.load(path) for path in sorted(folder.glob("input_*.npy"))]
    for _ in range(2):
        (result,) = model.run(*inputs)
        np.testing.assert_allclose(result, np.load(folder / "expected_0.npy"), rtol=1e-5, atol=1e-5)
        model.reset()
