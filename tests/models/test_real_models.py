"""Real exporter output, run whole through the command line and held to its source framework."""

import json
import re
import subprocess

import numpy as np
import pytest

from examples.cases import exported

pytestmark = pytest.mark.full

RESNET18 = ["resnet18-fp32", "resnet18-fp16", "resnet18-int8"]
MINILM = ["minilm-fp32", "minilm-fp16", "minilm-pair-fp16"]
FURTHER = [
    "mobilenetv2-fp32",
    "mobilenetv2-int8",
    "vit-fp32",
    "distilgpt2-fp32",
    "tflite-fp32",
    "tflite-int8",
]
STOCK_EXECUTORCH = [f"executorch-{case}" for case in ("cnn-fp32", "cnn-fp16", "cnn-int8", "encoder-fp32")]


def tosavk(*arguments):
    return subprocess.check_output(["tosavk", *arguments], text=True)


def run(case, out):
    folder = exported(case)
    inputs = [word for path in sorted(folder.glob("input_*.npy")) for word in ("-i", path)]
    tosavk("run", folder / "model.tosa", *inputs, "-o", out)
    return np.load(out / "output_0.npy"), np.load(folder / "expected_0.npy")


def plan(case):
    return json.loads(tosavk("inspect", exported(case) / "model.tosa", "--plan", "--json"))


@pytest.mark.parametrize("case", RESNET18 + MINILM + FURTHER + STOCK_EXECUTORCH)
def test_result(case, tmp_path):
    result, expected = run(case, tmp_path)
    assert result.shape == expected.shape
    if case.endswith("int8"):
        np.testing.assert_array_equal(result, expected, strict=True)
    else:
        error = np.linalg.norm(result.astype(np.float64) - expected) / np.linalg.norm(expected)
        assert error < (1e-4 if case.endswith("fp32") else 1e-2)
    if result.ndim == 2:  # A classifier must also choose the same label.
        assert result.argmax() == expected.argmax()


@pytest.mark.parametrize(
    ("case", "most"), [(case, 25) for case in RESNET18] + [(case, 80) for case in MINILM]
)
def test_dispatch_count(case, most):
    labels = [dispatch["label"] for dispatch in plan(case)["schedule"]]
    # A product that is split along K takes one more dispatch, to add up its parts.
    reductions = sum(int(count) > 1 for label in labels for count in re.findall(r" splits (\d+)", label))
    assert len(labels) - reductions <= most


@pytest.mark.parametrize("case", ["resnet18-fp16", "resnet18-int8"])
def test_all_twenty_convolutions_use_matrix_units(case):
    assert sum(kernel["dispatches"] for kernel in plan(case)["kernels"] if kernel["matrix_units"]) >= 20
