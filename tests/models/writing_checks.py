"""What `export` keeps of the files that it meets, and what a killed one leaves."""

import os
import signal
import subprocess
import sys
import tempfile

import pytest
import torch
import tosavk

from tests.cli.conftest import mode

X = torch.ones(1, 128)


class Untraceable(torch.nn.Module):
    def forward(self, x):
        raise AssertionError("the refusal must come first")


@pytest.mark.parametrize(("path", "other"), [("b.onnx", "b.onnx"), ("model", "model.safetensors")])
def test_another_tools_file_is_refused_before_the_work(tmp_path, path, other):
    (tmp_path / other).write_bytes(b"\x08\x09\x12\x07")
    with pytest.raises(tosavk.InputError, match=other):
        tosavk.export(Untraceable(), X, tmp_path / path, split=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"\x08\x09\x12\x07"]


def test_a_link_and_a_mode_are_kept(tmp_path):
    (tmp_path / "kept").touch(0o600)
    (tmp_path / "m.tosa").symlink_to("kept")
    tosavk.export(
        torch.nn.Linear(128, 128), X, tmp_path / "m.tosa", dtype="int8", calibration=[X], split=True
    )
    assert (tmp_path / "m.tosa").is_symlink()
    assert [mode(path) for path in tmp_path.iterdir()] == [0o600] * 4
    assert tosavk.inspect(tmp_path / "m.tosa").inputs[0].quantization


# The calibration's batches are asked for once the ONNX files are on disk.
KILLED = """
import os, signal, sys, torch, tosavk
def batches():
    os.kill(os.getpid(), signal.SIGKILL)
    yield
tosavk.export(torch.nn.Linear(128, 128), torch.ones(1, 128), sys.argv[1], dtype="int8", calibration=batches())
"""


def test_the_next_export_removes_what_a_kill_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    command = [sys.executable, "-c", KILLED, tmp_path / "m.tosa"]
    assert subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}).returncode == -signal.SIGKILL
    assert {mode(path.parent) for path in tmp_path.rglob("model.data")} == {0o700}
    tosavk.export(torch.nn.Linear(128, 128), X, tmp_path / "m.tosa")
    assert [*tmp_path.glob(".tosavk*"), *tmp_path.rglob("model.*")] == []
