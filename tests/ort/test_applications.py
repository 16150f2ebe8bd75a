"""Applications from PyPI, unchanged, give under `python -m tosavk.ort` what they give without it."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent / "applications"
ROOT = HERE.parents[2]
ALL = HERE / "requirements.txt"


def python(requirements, *arguments):
    done = subprocess.run([ROOT / "dev", "python", requirements, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def compare(requirements, application, folder):
    """Gives the results with tosavk."""
    program = [HERE / "use.py", application, folder]
    usual = python(requirements, *program)
    ours = python(requirements, "-m", "tosavk.ort", "--device", "software", *program)
    expected, results = (json.loads(done.stdout.splitlines()[-1]) for done in (usual, ours))
    np.testing.assert_allclose(results.pop("numbers", []), expected.pop("numbers", []), atol=5e-3)
    assert results == expected

    log = [line for line in ours.stderr.splitlines() if line.startswith("tosavk:")]
    print(*log, sep="\n")
    shares = [re.match(r"tosavk: took (\d+) of (\d+) nodes", line) for line in log]
    assert shares and all(shares), "a part went back to ONNX Runtime"
    taken, nodes = np.sum([list(map(int, share.groups())) for share in shares], axis=0)
    assert taken >= 0.95 * nodes
    return results


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    python(ALL, HERE / "use.py", "record", folder)
    return folder


def test_ddddocr(tmp_path):
    assert compare(HERE / "quick-requirements.txt", "ddddocr", tmp_path)["text"] == ["7k3m", "b52x8"]


@pytest.mark.full
def test_rapidocr(tmp_path):
    assert compare(ALL, "rapidocr", tmp_path)["text"] == ["Invoice number 20481", "Total due: 317.50"]


@pytest.mark.full
def test_piper(tmp_path):
    compare(ALL, "piper", tmp_path)


@pytest.mark.full
def test_faster_whispers_vad(recording):
    assert len(compare(ALL, "faster_whisper", recording)["spans"]) == 2


@pytest.mark.full
def test_openwakeword(recording):
    assert "alexa" in compare(ALL, "openwakeword", recording)["words"]


@pytest.mark.full
def test_silero_vad(recording, tmp_path, monkeypatch):
    # It needs PyTorch, which is too large to install twice.
    with_torch = ROOT / "examples/requirements.txt"
    python(with_torch, "-m", "pip", "install", "--no-deps", "--target", tmp_path, "silero-vad==6.2.3")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert len(compare(with_torch, "silero", recording)["spans"]) == 2
