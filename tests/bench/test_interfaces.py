"""The benchmark of interfaces, at a size that says nothing about speed."""

import subprocess

import numpy as np
import pytest

from bench.interfaces.table import Cell, Table
from examples.cases import ROOT


def test_a_wrong_result_and_a_failure_cost_only_their_own_cells(capsys):
    results = {"a": np.ones(3), "b": np.ones(3) * 1.01, "d": np.ones(3)}
    table = Table("abcde")
    table.add(lambda name: {"Work": Cell({"Time": 2}, results[name])}, "abcd")
    assert capsys.readouterr().out.endswith("| Work | Time | 2.00 | 2.00 (wrong) | failed | 2.00 |  |\n")
    assert table.has_failed


@pytest.mark.full
def test_all_interfaces_agree():
    sizes = ["--device", "software", "--scale", "0.0625", "--decoder", "tiny"]
    text = subprocess.check_output([ROOT / "dev", "bench", "interfaces", *sizes], text=True)
    rows = [line.split("|")[3:-1] for line in text.splitlines() if "Peak memory" in line]
    filled = [sum(float(cell.replace(",", "")) > 0 for cell in row if cell.strip()) for row in rows]
    assert filled == [5] * 5 + [3] * 4 + [1, 4, 4]
