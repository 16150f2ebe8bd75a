"""The streams' requests and arithmetic, and their machinery at a size that says nothing about speed."""

import json
import subprocess

import numpy as np
import pytest

from bench.streams import report
from bench.streams.catalog import STREAMS
from examples.cases import ROOT


@pytest.mark.parametrize("name", STREAMS)
def test_requests_repeat_and_differ_in_size(name):
    stream = STREAMS[name]
    np.testing.assert_equal(stream.request(0, 3), stream.request(0, 3))
    assert len({stream.request(0, index)[0].shape for index in range(8)}) > 1


def record(load_s, times_s, **more):
    return {"requests": 10, "load_s": load_s, "times_s": times_s, **more}


def test_a_capped_peer_is_scaled_from_its_warm_requests_and_marked():
    records = {"cpu": record(1, [9, 5, 2, 2])}
    assert report.total_s(records["cpu"]) == 1 + 18 + 6 * 2
    assert "scaled from 4 requests" in report.race_row("voice", records, "cpu")


def test_only_right_results_count():
    records = {"tosavk": record(5, [0.5] * 10), "cpu": record(0, [6] * 10), "webgpu": record(0, [2] * 10)}
    assert report.speedup(records, "tosavk") == 2
    records["webgpu"]["wrong"] = "differs"
    assert report.speedup(records, "tosavk") == 6
    records["tosavk"]["wrong"] = "differs"
    assert report.speedup(records, "tosavk") is None


@pytest.mark.full
def test_a_stream_is_exported_timed_and_checked(tmp_path):
    options = ["--share", "0.004", "--fixed", "1", "--contestants", "tosavk,plugin,cpu", "--out", tmp_path]
    subprocess.run(["./dev", "bench", "streams", "sentences", *options], cwd=ROOT, check=True)
    ours = json.loads((tmp_path / "streams.json").read_text())["sentences"]["tosavk"]
    assert len(ours["times_s"]) == len(ours["errors"]) == 4
    assert ours["new_shapes"][0]["kernels"] > 0
    assert ours["device"][0]["fixed_us"] > 0
