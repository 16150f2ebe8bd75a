"""Choosing the provider, its options, and programs that know nothing of it."""

import os
import subprocess
import sys

import onnxruntime
import pytest
import tosavk.ort

from tests.onnx.graphs import parse

MODEL = parse("(float[N] x) => (y) { y = Neg(x) }")
PROGRAM = """
import sys
import numpy as np
import onnxruntime
from beside import path

session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
print(__name__, sys.argv[1:], session.get_providers(), session.run(None, {"x": np.ones(2, "f4")})[0])
sys.exit(3)
"""
PRINTED = "__main__ ['-m', '--device'] ['TosavkExecutionProvider', 'CPUExecutionProvider'] [-1. -1.]\n"


@pytest.fixture
def launch(tmp_path):
    (tmp_path / "neg.onnx").write_bytes(MODEL)
    (tmp_path / "app").mkdir()
    for folder in tmp_path, tmp_path / "app":
        (folder / "program.py").write_text(PROGRAM)
    (tmp_path / "app/beside.py").write_text("path = 'neg.onnx'")

    def run(*arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "TOSAVK_DEVICE"}
        command = [sys.executable, "-m", "tosavk.ort", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True
        )

    return run


def test_a_script_runs_with_the_provider_first(launch):
    done = launch("--device", "software", "app/program.py", "-m", "--device")
    assert (done.returncode, done.stdout) == (3, PRINTED)
    assert 'tosavk: took 1 of 1 nodes of "neg.onnx", in 1 part, on llvmpipe' in done.stderr


def test_a_module_does_too(launch, tmp_path):
    (tmp_path / "app/beside.py").rename(tmp_path / "beside.py")
    done = launch("-m", "program", "-m", "--device", TOSAVK_DEVICE="software")
    assert (done.returncode, done.stdout) == (3, PRINTED)
    assert "tosavk: took 1 of 1 nodes" in done.stderr


@pytest.mark.linux
def test_a_software_driver_is_not_taken_unasked(launch):
    done = launch("app/program.py", "-m", "--device", VK_DRIVER_FILES=os.environ["VK_ADD_DRIVER_FILES"])
    assert (done.returncode, done.stdout) == (3, PRINTED)
    assert "tosavk: found no GPU" in done.stderr
    assert "took" not in done.stderr


def test_the_command_needs_a_program(launch):
    done = launch("absent.py")
    assert done.returncode == 2
    assert "there is no file 'absent.py'" in done.stderr


@pytest.fixture
def installed(monkeypatch):
    method = "_create_inference_session"
    monkeypatch.setattr(onnxruntime.InferenceSession, method, getattr(onnxruntime.InferenceSession, method))
    tosavk.ort.install(device="no such device")
    tosavk.ort.install(device="software")


def test_install_keeps_the_provider_first(installed):
    session = onnxruntime.InferenceSession(MODEL)
    assert session.get_providers() == [tosavk.ort.get_ep_name(), "CPUExecutionProvider"]
    session.set_providers(["CPUExecutionProvider", tosavk.ort.get_ep_name()], [{}, {"dtype": "float16"}])
    assert session.get_providers() == [tosavk.ort.get_ep_name(), "CPUExecutionProvider"]


def test_a_program_can_still_save_its_optimized_model(installed, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    onnxruntime.InferenceSession(MODEL, options, enable_fallback=0)
    assert b"Neg" in (tmp_path / "saved.onnx").read_bytes()


def test_a_preference_for_gpus_picks_it(monkeypatch):
    monkeypatch.setenv("TOSAVK_DEVICE", "software")
    tosavk.ort.register()
    options = onnxruntime.SessionOptions()
    options.set_provider_selection_policy(onnxruntime.OrtExecutionProviderDevicePolicy.PREFER_GPU)
    assert onnxruntime.InferenceSession(MODEL, options).get_providers()[0] == tosavk.ort.get_ep_name()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "int8"}, 'dtype must be float32, float16 or bfloat16, not "int8"'),
        ({"devise": "0"}, 'there is no option "devise"'),
        ({"device": "no such device"}, "no such device"),
    ],
)
def test_a_bad_option_is_named(open_session, options, message):
    with pytest.raises(Exception, match=message):
        open_session(MODEL, **options)
