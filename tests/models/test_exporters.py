"""The exporters' packages are large, so their tests run in environments of their own."""

import subprocess

import pytest

from examples.cases import ROOT

NEWEST, OLDEST = "examples/requirements.txt", "tests/models/oldest-torch.txt"
SUITES = {
    "export": (NEWEST, "export"),
    "split": (NEWEST, "split"),
    "writing": (NEWEST, "writing"),
    "state": (NEWEST, "state"),
    "dynamic": (NEWEST, "dynamic"),
    "open-architectures": (NEWEST, "open_architecture"),
    "translation": (NEWEST, "translation"),
    "architectures": (NEWEST, "architecture"),
    "op_db": (NEWEST, "op_db"),
    "detectors": (NEWEST, "detector"),
    "export-oldest": (OLDEST, "export"),
    "dynamic-oldest": (OLDEST, "dynamic"),
    "translation-oldest": (OLDEST, "translation"),
    "convert": ("examples/tflite/requirements.txt", "convert"),
}


@pytest.mark.full
@pytest.mark.parametrize(("requirements", "checks"), SUITES.values(), ids=SUITES)
def test_exporter(requirements, checks):
    command = ["./dev", "python", requirements, "-m", "pytest", "-rP", f"tests/models/{checks}_checks.py"]
    subprocess.run(command, cwd=ROOT, check=True)
