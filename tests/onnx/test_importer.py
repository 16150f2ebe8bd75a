"""The importer's tests need onnx and onnxruntime, so they run in an environment of their own."""

from pathlib import Path

import pytest

from tests.environments import ONLY_LONG, ONNX, python, run_checks, shards

FILES = {path.name.removesuffix("_checks.py"): path for path in Path(__file__).parent.glob("*_checks.py")}
SHARDS = {"node": 2, "open": 2}
LONG = [
    shard
    for name, path in sorted(FILES.items())
    if "mark.full" in path.read_text()
    for shard in shards(name, SHARDS.get(name, 1))
]


def test_checks():
    run_checks(ONNX, *sorted(FILES.values()))


@pytest.mark.full
@pytest.mark.parametrize(("name", "shard"), LONG)
def test_long_checks(name, shard):
    run_checks(ONNX, *ONLY_LONG, f"--shard={shard}", FILES[name])


@pytest.mark.parametrize("stride", [40, pytest.param(1, marks=pytest.mark.full)])
def test_converted_files_agree_with_arms_reference_model(stride, tmp_path):
    python(ONNX, "-m", "tests.onnx.write_converted", tmp_path, str(stride))
    python("tests/oracle/requirements.txt", "-m", "tests.onnx.judge_converted", tmp_path)
