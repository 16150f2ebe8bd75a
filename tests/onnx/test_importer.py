"""The importer's tests need onnx and onnxruntime, so they run in an environment of their own."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def python(requirements, *arguments):
    subprocess.run([ROOT / "dev", "python", requirements, *arguments], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    "options", [[], pytest.param(["--full", "-m", "full"], marks=pytest.mark.full)], ids=["quick", "long"]
)
def test_checks(options):
    python(HERE / "requirements.txt", "-m", "pytest", "-rP", *options, *sorted(HERE.glob("*_checks.py")))


@pytest.mark.parametrize("stride", [40, pytest.param(1, marks=pytest.mark.full)])
def test_converted_files_agree_with_arms_reference_model(stride, tmp_path):
    python(HERE / "requirements.txt", "-m", "tests.onnx.write_converted", tmp_path, str(stride))
    python(ROOT / "tests/oracle/requirements.txt", "-m", "tests.onnx.judge_converted", tmp_path)
