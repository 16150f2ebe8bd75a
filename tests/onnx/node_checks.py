"""ONNX's own cases: each is right or refused."""

from collections import Counter

import pytest

from tests.onnx import node_cases


@pytest.fixture(scope="module")
def cases():
    return node_cases.collect()


def count(cases, device, as_constants=False):
    verdicts = {case.name: node_cases.verdict(case, device, as_constants) for case in cases}
    assert {name: cause for name, (verdict, cause) in verdicts.items() if verdict == "wrong"} == {}
    counts = Counter(verdict for verdict, _ in verdicts.values())
    print(dict(counts))
    return counts


def test_a_sample_of_every_operator(cases, device):
    cases = [case for case in cases if not node_cases.has_float64(case)]
    sample = {case.name: case for case in [*node_cases.one_of_each(cases), *cases[::40]]}
    assert count(sample.values(), device)["right"] >= 180


@pytest.mark.full
@pytest.mark.parametrize("as_constants", [False, True], ids=["on-the-device", "on-the-host"])
def test_all(cases, device, as_constants):
    assert count(cases, device, as_constants)["right"] >= (1500 if as_constants else 1900)
