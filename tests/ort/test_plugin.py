"""The plugin's tests need ONNX Runtime and applications of it, so they run in environments of their own."""

from pathlib import Path

import pytest

from tests.environments import ONLY_LONG, ONNX, run_checks


@pytest.mark.parametrize(
    "options", [[], pytest.param(ONLY_LONG, marks=pytest.mark.full)], ids=["quick", "long"]
)
def test_checks(options):
    run_checks(ONNX, *options, *sorted(Path(__file__).parent.glob("*_checks.py")))
