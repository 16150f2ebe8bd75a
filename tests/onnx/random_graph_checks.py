"""The graphs of random_graphs.py are right, or fail for the right reason."""

import numpy as np
import pytest
import tosavk

from tests.onnx.graphs import assert_close
from tests.onnx.random_graphs import generate, outlier_graph

QUICK, FULL = range(42), range(42, 1000)
# A check that moves above the constant that it reads, and one that would compute a sum twice.
FUSED_CHECKS = [1388, 4016]


def is_wide(array):
    return array.dtype.kind in "iu" and array.itemsize == 8


def fits_int32(arrays):
    return all(int(array.min()) >= -(2**31) and int(array.max()) < 2**31 for array in filter(is_wide, arrays))


def run(model, inputs):
    return model.run(**{info.name: inputs[info.name] for info in model.inputs})


def assert_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def check_outliers(case, device):
    try:
        actual = run(tosavk.load(case.file, device, dtype="float16"), case.inputs)
    except tosavk.InputError as error:
        assert "overflow" in str(error) and case.peak > 65504 and case.expected[0].dtype == "f4"
    else:
        for got, wanted in zip(actual, case.expected, strict=True):
            np.testing.assert_allclose(got, wanted, 1e-2, 1e-2 * np.abs(wanted).max(), equal_nan=False)
    assert_close(run(tosavk.load(case.file, device), case.inputs), case.expected, 1e-2)


def check_converted(case, device, path):
    """Its ports are int32, so it gives the same numbers, or fails if they do not fit."""

    def outputs():
        tosavk.convert(case.file, path)
        model = tosavk.load(path, device)
        return run(model, {info.name: case.inputs[info.name].astype(info.dtype) for info in model.inputs})

    if fits_int32(case.expected):
        assert_same(outputs(), [y.astype("i4") if is_wide(y) else y for y in case.expected])
    else:
        with pytest.raises((tosavk.InputError, tosavk.ConversionError), match="does not fit"):
            outputs()


def check(seed, device, folder):
    kind, case = generate(seed)
    if kind is outlier_graph:
        check_outliers(case, device)
    elif case.expected is None:
        with pytest.raises(tosavk.InputError, match=case.culprit):
            run(tosavk.load(case.file, device), case.inputs)
    else:
        assert_same(run(tosavk.load(case.file, device), case.inputs), case.expected)
        if seed % 2 == 0 and fits_int32(case.inputs.values()):
            check_converted(case, device, folder / "converted.tosa")


@pytest.mark.parametrize(
    "seed", [*QUICK, *FUSED_CHECKS, *(pytest.param(seed, marks=pytest.mark.full) for seed in FULL)]
)
def test_graph(seed, device, tmp_path):
    check(seed, device, tmp_path)
