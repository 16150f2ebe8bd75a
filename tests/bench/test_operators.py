"""The table of single operators, and its machinery at a size that says nothing about speed."""

import re
import subprocess

import pytest

from bench.operators.table import CASES
from examples.cases import ROOT


def test_each_case_is_of_an_operator_that_the_importer_takes():
    listed = re.findall(r"^\| (\S+) \|", (ROOT / "docs/onnx-operators.md").read_text(), re.MULTILINE)
    assert {case.name.split()[0] for case in CASES.values()} <= set(listed)


@pytest.mark.full
def test_cases_are_checked_timed_and_sorted(tmp_path):
    options = ["--jobs", "2", "--seconds", "0.001", "--out", tmp_path]
    subprocess.run(["./dev", "bench", "operators", "Scatter*, small", *options], cwd=ROOT, check=True)
    rows = re.findall(r"^\| Scatter.*?\| (\S+) ", (tmp_path / "operators.md").read_text(), re.MULTILINE)
    ratios = [float(ratio) for ratio in rows]
    assert len(ratios) == 5
    assert ratios == sorted(ratios, reverse=True)
    assert ratios[-1] > 0
