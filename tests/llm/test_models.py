"""The checks that need PyTorch and transformers, in an environment that has them."""

import subprocess

import pytest

from examples.cases import ROOT


@pytest.mark.full
@pytest.mark.parametrize(
    "checks", ["seeded", "source", "position", "text", "generation", "keeping", "trained"]
)
def test_checks(checks):
    command = ["./dev", "python", "examples/requirements.txt", "-m", "pytest", "-rP"]
    subprocess.run([*command, f"tests/llm/{checks}_checks.py"], cwd=ROOT, check=True)
