"""The checks that need PyTorch or transformers, in environments that have them."""

import subprocess

import pytest

from examples.cases import ROOT


@pytest.mark.full
@pytest.mark.parametrize(
    "checks",
    [
        "seeded",
        "source",
        "converting",
        "position",
        "experts",
        "recurrent",
        "generation",
        "keeping",
        "gguf",
        "trained",
    ],
)
def test_checks(checks):
    command = ["./dev", "python", "examples/requirements.txt", "-m", "pytest", "-rP"]
    subprocess.run([*command, f"tests/llm/{checks}_checks.py"], cwd=ROOT, check=True)


def test_text_and_serving():
    checks = [ROOT / f"tests/llm/{name}_checks.py" for name in ("text", "chat", "server")]
    subprocess.run(
        ["./dev", "python", "tests/llm/requirements.txt", "-m", "pytest", *checks], cwd=ROOT, check=True
    )
