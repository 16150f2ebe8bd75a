"""The exporters' packages are large, so their tests run in environments of their own."""

from pathlib import Path

import pytest

from tests.environments import TORCH, run_checks, shards

pytestmark = pytest.mark.full

FILES = {path.name.removesuffix("_checks.py"): path for path in Path(__file__).parent.glob("*_checks.py")}
SHARDS = {"open_architecture": 4}
WITH_TORCH = [
    shard for name in sorted(FILES.keys() - {"convert"}) for shard in shards(name, SHARDS.get(name, 1))
]


@pytest.mark.parametrize(("name", "shard"), WITH_TORCH)
def test_newest_torch(name, shard):
    run_checks(TORCH, "--full", f"--shard={shard}", FILES[name])


@pytest.mark.parametrize("name", ["export", "dynamic", "translation"])
def test_oldest_torch(name):
    run_checks("tests/models/oldest-torch.txt", FILES[name])


def test_tflite():
    run_checks("examples/tflite/requirements.txt", FILES["convert"])
