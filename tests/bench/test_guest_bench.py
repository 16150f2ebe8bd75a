"""The benchmark of guests, at a size that says nothing about speed."""

import subprocess

import pytest

from examples.cases import ROOT


@pytest.mark.full
def test_it_times_a_network_and_a_decoder():
    bench = [ROOT / "dev", "python", "examples/requirements.txt", "-m", "bench.guest"]
    sizes = ["--network", "mobilenetv2-fp16-b1", "--decoder", "tiny", "--runs", "1", "--tokens", "4"]
    parts = ["--only", "network", "decoding", "--", "--run-time", "1000"]
    rows = subprocess.check_output([*bench, *sizes, *parts], cwd=ROOT, text=True).splitlines()[-3:]
    assert all(float(row.split("|")[-2]) > 0 for row in rows)
