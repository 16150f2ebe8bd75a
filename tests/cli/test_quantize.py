"""`convert --weights`."""

from pathlib import Path

import numpy as np
import pytest

from tests.samples.operands import DENSE_RESULT, DENSE_WEIGHTS, DENSE_X


@pytest.mark.parametrize(("weights", "bits", "steps"), [("int8", 8.5, 127), ("int4", 4.5, 8)])
def test_a_tosa_file_shrinks_and_keeps_its_results(cli, weights, bits, steps):
    np.save("x.npy", DENSE_X)
    cli("convert", "dense.tosa", "small.tosa", "--weights", weights)
    saved = Path("dense.tosa").stat().st_size - Path("small.tosa").stat().st_size
    assert saved > 0.99 * DENSE_WEIGHTS.size * (32 - bits) / 8
    # Each weight is off by under a step, and those errors are all but independent.
    noise = np.abs(DENSE_WEIGHTS).max() / steps * np.linalg.norm(DENSE_X, axis=2).max()
    np.testing.assert_allclose(cli.output("small.tosa", "-i", "x.npy"), DENSE_RESULT, rtol=0, atol=2 * noise)


def test_a_split_model_is_refused(cli):
    cli("convert", "dense.tosa", "split.tosa", "--split")
    assert "a split model cannot be quantized" in cli.fails(
        2, "convert", "split.tosa", "x.tosa", "--weights", "int8"
    )
