"""The INT8 scales that tosavk.export keeps beside a model."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.samples.operands import BAD_SCALES, FLOATS, SCALED_RESULT, X, scaled_model


@pytest.mark.parametrize("command", [["run"], ["bench", "--warmup", 0, "-n", 1]])
def test_floats_give_floats(cli, samples, command):
    np.save("x.npy", FLOATS)
    np.save("y.npy", SCALED_RESULT)
    cli(*command, scaled_model(samples, Path()), "-i", "x.npy", "-o", "out", "--expect", "y.npy")
    assert_array_equal(np.load("out/output_0.npy"), SCALED_RESULT, strict=True)


def test_codes_give_codes(cli, samples):
    np.save("x.npy", X.astype("i1"))
    result = cli.output(scaled_model(samples, Path()), "-i", "x.npy")
    assert_array_equal(result, X[..., ::-1].astype("i1"), strict=True)


def test_a_nan_is_refused(cli, samples):
    np.save("x.npy", X * np.nan)
    assert "NaN" in cli.fails(2, "run", scaled_model(samples, Path()), "-i", "x.npy")


def test_inspect_shows_them(cli, samples):
    model = scaled_model(samples, Path(), outputs=[None])
    info = cli.json("inspect", model)
    assert info["inputs"][0]["quantization"] == {"scale": 0.5, "zero_point": 100}
    assert "quantization" not in info["outputs"][0]
    assert "scale 0.5, zero point 100" in cli("inspect", model).stdout


@pytest.mark.parametrize(("changes", "cause"), BAD_SCALES)
def test_scales_that_do_not_fit(cli, samples, changes, cause):
    assert cause in cli.fails(3, "inspect", scaled_model(samples, Path(), **changes))
