"""The benchmark's machinery, at sizes that say nothing about speed."""

import json
import subprocess
import sys

import numpy as np
import pytest

from bench import architectures, cases
from bench.contestants import Contestant
from bench.operands import relative_error
from bench.targets import judge
from examples.cases import ROOT

SMALL = [
    "linear-fp16-16x16x32",
    "matmul-int8-1x16x32",
    "quantized-fp16-16x64",
    *(f"{work}-fp32-8x32" for work in cases.STREAMS),
    cases.LATENCY,
]


def bench(out, *arguments):
    command = [sys.executable, "-m", "bench.run", "--quick", "--seconds", "0.001", "--out", out, *arguments]
    status = subprocess.run(command, cwd=ROOT).returncode
    results = json.loads((out / "results.json").read_text())["cases"]
    return status, {name: case["tosavk"] for name, case in results.items()}


def test_every_kind_of_kernel_is_checked_timed_and_profiled(tmp_path):
    status, records = bench(tmp_path, *SMALL)
    assert status == 0
    assert list(records) == SMALL
    for record in records.values():
        assert record["us"] > 0
        assert len(record["errors"]) == 1
        assert len(record["profile"]) == record["dispatches"]


def test_a_failing_case_does_not_cost_the_others(tmp_path):
    status, records = bench(tmp_path, "softmax-int8-8x32", cases.LATENCY)
    assert status == 1
    assert "int8" in records["softmax-int8-8x32"]["failed"]
    assert records[cases.LATENCY]["us"] > 0


@pytest.mark.parametrize(("value", "wrong"), [(1.00001, False), (1.001, True), (np.nan, True)])
def test_a_wrong_result_is_marked(value, wrong, tmp_path):
    contestant = Contestant("peer", cases.Case.parse(cases.LATENCY), tmp_path, None)
    contestant.result = np.full(4, value)
    contestant.check("NumPy", np.ones(4))
    assert ("wrong" in contestant.record) == wrong


def test_a_huge_value_hides_no_error(tmp_path):
    contestant = Contestant("peer", cases.Case.parse(cases.LATENCY), tmp_path, None)
    contestant.result = np.array([1, 2, -1e9, -1e9, -1e9])
    contestant.check("NumPy", np.array([1, 3, -1e9, -1e9, -1e9]))
    assert contestant.record["errors"]["NumPy"] == pytest.approx(0.1**0.5)


def test_targets_are_judged_only_if_our_results_are_right():
    results = {name: {"tosavk": {"us": 100}, "graph": {"us": 200}} for name in cases.CLASSIC_NETWORKS}
    ours = results["vit-fp32-b32"]["tosavk"]
    ours["us"] = 800
    mean, worst = (v for v in judge(results) if v.what.startswith("The first 16"))
    (eager,) = (v for v in judge(results) if "eager" in v.what)
    assert (mean.figure, mean.outcome) == ("1.76", "met")  # 2 ** (13 / 16)
    assert (worst.figure, worst.outcome) == ("0.25", "missed")
    assert eager.outcome == "not measured"
    results["vit-fp32-b32"]["graph"]["wrong"] = "differs"
    assert [v for v in judge(results) if v.what.startswith("The first 16")] == [mean, worst]
    ours["wrong"] = "differs"
    assert all(verdict.outcome == "not measured" for verdict in judge(results))


def test_a_draw_repeats_and_has_none_of_the_networks_that_were_tuned_on():
    drawn = architectures.draw(30, seed=1)
    assert drawn == architectures.draw(30, seed=1) != architectures.draw(30, seed=2)
    networks = {cases.Case.parse(name).work for name in drawn}
    assert len(networks) == 30
    assert not networks & architectures.FIXED.keys()
    assert not architectures.HELD_OUT.keys() & (architectures.FIXED | architectures.POOL).keys()


def test_a_result_of_another_size_is_wrong():
    assert relative_error(np.ones(6), np.ones(3)) == np.inf
