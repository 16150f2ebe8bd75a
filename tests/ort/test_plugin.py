"""The plugin's tests need ONNX Runtime and applications of it, so they run in environments of their own."""

from pathlib import Path

import pytest

from tests.onnx.test_importer import python

HERE = Path(__file__).parent
LONG = ["--full", "-m", "full"]


@pytest.mark.parametrize("options", [[], pytest.param(LONG, marks=pytest.mark.full)], ids=["quick", "long"])
def test_checks(options):
    checks = sorted(HERE.glob("*_checks.py"))
    python(HERE.parent / "onnx/requirements.txt", "-m", "pytest", "-rP", *options, *checks)
