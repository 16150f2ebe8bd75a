"""Each operator has the property of open_shapes.py."""

import re
from pathlib import Path

import pytest

from tests.onnx.open_cases import CASES
from tests.onnx.open_nodes import Node
from tests.onnx.open_shapes import check

# With an int64 sum and a padding, whose last elements a loop of symbolic length stores; and trees.
QUICK = list(dict.fromkeys([*list(CASES)[::16], "Add-1", "Pad-1", "ai.onnx.ml.TreeEnsembleClassifier-0"]))


def operators(node):
    return {node.op}.union(*(operators(each) for each in node.operands if isinstance(each, Node)))


def test_every_operator_of_the_table_has_a_case():
    table = (Path(__file__).parents[2] / "docs/onnx-operators.md").read_text()
    _, *listed = re.findall(r"^\| (\S+) \|", table, re.MULTILINE)
    assert set(listed) == set().union(*(operators(case.node) for case in CASES.values()))


@pytest.mark.parametrize("name", QUICK)
def test_a_few_shapes(name, device):
    check(CASES[name].open_model(), device, thorough=False)


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_both_sides_of_every_guard(name, device):
    check(CASES[name].open_model(), device, thorough=True, seed=1)
