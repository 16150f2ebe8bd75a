"""The exporters' packages are large and pin their own versions, so their tests run in their environments."""

import subprocess

import pytest

from examples.cases import ROOT


@pytest.mark.full
@pytest.mark.parametrize(
    ("requirements", "checks"),
    [("examples/requirements.txt", "export_checks"), ("examples/tflite/requirements.txt", "convert_checks")],
)
def test_exporter(requirements, checks):
    command = ["./dev", "python", requirements, "-m", "unittest", "discover", "tests/models", f"{checks}.py"]
    subprocess.run(command, cwd=ROOT, check=True)
