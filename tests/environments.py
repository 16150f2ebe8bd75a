"""Runs Python in the environments that tests make for large packages. Files named *_checks.py run there."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]
ONNX, TORCH = "tests/onnx/requirements.txt", "examples/requirements.txt"
ONLY_LONG = ["--full", "-m", "full"]


def python(requirements, *arguments):
    subprocess.run([ROOT / "dev", "python", ROOT / requirements, *arguments], cwd=ROOT, check=True)


def run_checks(requirements, *arguments):
    python(requirements, "-m", "pytest", "-rP", *arguments)


def shards(name, count):
    """Parameters that divide one file's checks among `count` tests."""
    return [(name, f"{index}/{count}") for index in range(1, count + 1)]
