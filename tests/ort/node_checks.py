"""ONNX's own cases: each that passes on the CPU provider passes through the plugin."""

from collections import Counter
from functools import cache

import numpy as np
import onnxruntime
import pytest

from tests.onnx import node_cases

cases = cache(node_cases.collect)


def as_fed(value):
    if value is None or isinstance(value, list):
        return value and [as_fed(item) for item in value]
    return node_cases.as_array(value)


def failure(case, session):
    """Why the case fails in the session, if it does."""
    given, wanted = case.data_sets[0]
    names = [value.name for value in case.model.graph.input]
    outputs = session.run(None, dict(zip(names, map(as_fed, given), strict=False)))
    for actual, expected in zip(outputs, map(as_fed, wanted), strict=True):
        if expected is None or (isinstance(expected, np.ndarray) and expected.dtype.kind in "OU"):
            cause = None if np.array_equal(actual, expected) else "it differs"
        elif isinstance(expected, list):
            cause = node_cases.difference(case, actual, expected)
        else:
            cause = node_cases.difference(case, [actual], [expected])
        if cause:
            return None if node_cases.is_closer(case, outputs) else cause
    return None


def passes_on_the_cpu(case):
    try:
        return not failure(case, onnxruntime.InferenceSession(case.model.SerializeToString()))
    except Exception:
        return False


def test_only_an_answer_that_is_closer_may_miss_the_expected_one():
    (case,) = (case for case in cases() if case.name == "test_attention_4d_fp16")
    (expected,) = map(node_cases.as_array, case.data_sets[0][1])
    # What matrix units give in place of 0.4839. Evaluated in float64, it is 0.48361.
    for answer, is_closer in (0.4834, True), (0.4844, False), (0.4831, False):
        outputs = [np.where(expected == np.float16(0.4839), np.float16(answer), expected)]
        assert node_cases.difference(case, outputs, [expected])
        assert node_cases.is_closer(case, outputs) == is_closer


@pytest.mark.parametrize("stride", [60, pytest.param(1, marks=pytest.mark.full)])
def test_cases_that_pass_on_the_cpu(open_session, capfd, stride):
    onnxruntime.set_default_logger_severity(4)
    counts, failures = Counter(), {}
    for case in filter(passes_on_the_cpu, cases()[::stride]):
        try:
            opened = open_session(case.model.SerializeToString())
            failures[case.name] = failure(case, opened.session)
        except Exception as error:
            failures[case.name] = repr(error)
            continue
        is_whole = opened.taken == opened.nodes > 0 and "tosavk:" not in capfd.readouterr().err
        counts["all on tosavk" if is_whole else "some or all on the CPU"] += 1
    print(dict(counts))
    assert {name: cause for name, cause in failures.items() if cause} == {}
    assert counts["all on tosavk"] > counts.total() / 2
