"""Models as their publishers wrote them."""

import shutil
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
import tosavk
from huggingface_hub import hf_hub_download

import onnx
from tests.onnx.graphs import assert_close, normal, oracle, oracle_session

pytestmark = pytest.mark.full


def minilm(name):
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}")


def sentences():
    rng = np.random.default_rng(0)
    for batch, tokens in (1, 7), (3, 20), (2, 65):
        mask = (np.arange(tokens) < rng.integers(tokens // 2, tokens + 1, (batch, 1))).astype("i8")
        ids = rng.integers(1000, 30000, mask.shape)
        yield {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def distance(actual, expected):
    return np.linalg.norm(actual[0] - expected[0]) / np.linalg.norm(expected[0])


def test_minilm_at_three_shapes_from_one_load(device):
    model = tosavk.load(minilm("model.onnx"), device)
    errors = [distance(model.run(**inputs), oracle(minilm("model.onnx"), inputs)) for inputs in sentences()]
    print(errors)
    assert max(errors) < 1e-4


def test_quantized_minilm_at_three_shapes_from_one_load(device):
    """A last bit can flip a code, which flips more in each layer. So the scale is quantization's error."""
    model = tosavk.load(minilm("model_quantized.onnx"), device)
    for inputs in sentences():
        ours = model.run(**inputs)
        theirs, exact = (oracle(minilm(name), inputs) for name in ("model_quantized.onnx", "model.onnx"))
        print(distance(ours, theirs), distance(ours, exact), distance(theirs, exact))
        assert distance(ours, theirs) < distance(theirs, exact) / 2
        assert distance(ours, exact) < 1.05 * distance(theirs, exact)


def test_minilm_at_ten_shapes_has_its_weights_once():
    device, names = tosavk.Device(), ["input_ids", "attention_mask", "token_type_ids"]
    shapes = [(1, 128), (1, 1), (1, 7), (1, 16), (1, 33), (2, 20), (4, 64), (8, 32), (3, 77), (1, 512)]
    models, held = [], []
    for shape in shapes:
        models.append(tosavk.load(minilm("model.onnx"), device, shapes=dict.fromkeys(names, shape)))
        held.append(device.memory_bytes - sum(model.plan.arena_bytes for model in models))
    uploads = [model.plan.uploaded_bytes for model in models]
    print(held, uploads)
    assert held[-1] < 1.2 * held[0]
    assert max(uploads[1:]) < 0.001 * uploads[0]  # Masks, positions and the like belong to a shape.


def test_silero_at_both_sample_rates(device, tmp_path):
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", tmp_path, "silero-vad==6.3"]
    subprocess.run(download, check=True)
    file = zipfile.Path(next(tmp_path.glob("*.whl")), "silero_vad/data/silero_vad.onnx").read_bytes()
    model, theirs, rng = tosavk.load(file, device), oracle_session(file), np.random.default_rng(0)
    for rate, samples in (16000, 576), (8000, 288), (16000, 576):
        inputs = {"input": normal(rng, 1, samples) / 8, "state": normal(rng, 2, 1, 128), "sr": np.array(rate)}
        assert_close(model.run(**inputs), theirs(inputs), 1e-4)
    assert model.compile_counts.classes == 2


def test_piper_with_no_noise(device):
    file = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    model, theirs, rng = tosavk.load(file, device), oracle_session(file), np.random.default_rng(0)
    for length in 11, 12:
        inputs = {"input": rng.integers(1, 60, (1, length)), "input_lengths": np.array([length])}
        inputs["scales"] = np.array([0, 1, 0], "f4")
        assert distance(model.run(**inputs), theirs(inputs)) < 1e-3


def kokoro():
    return hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")


def spectrogram(sound):
    frames = np.lib.stride_tricks.sliding_window_view(sound[0], 512)[::128]
    return np.abs(np.fft.rfft(frames * np.hanning(512)))


@pytest.mark.skipif(not shutil.which("npm"), reason="the voice is in a package of npm's")
def test_kokoro_speaks(device, tmp_path):
    """The angles of the next test change the waveform, but hardly its spectrum."""
    subprocess.run(["npm", "pack", "--silent", "kokoro-js@1.2.1"], cwd=tmp_path, check=True)
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as package:
        styles = np.frombuffer(package.extractfile("package/voices/af_heart.bin").read(), "<f4")
    hello_world = [50, 83, 54, 156, 31, 16, 65, 156, 87, 123, 54, 46, 4]
    inputs = {"input_ids": np.array([[0, *hello_world, 0]]), "speed": np.ones(1, "f4")}
    inputs["style"] = styles.reshape(-1, 1, 256)[len(hello_world) - 1]
    (ours,), (theirs,) = tosavk.load(kokoro(), device).run(**inputs), oracle(kokoro(), inputs)
    assert ours.shape == theirs.shape
    error = distance([spectrogram(ours)], [spectrogram(theirs)])
    print(error)
    assert error < 0.15


def test_kokoro_but_for_its_angles(device):
    """It takes the angles of bins that hold only rounding errors. Here their imaginary parts stand in."""
    model = onnx.load(kokoro())
    producers = {node.output[0]: node for node in model.graph.node}
    (atan,) = (node for node in model.graph.node if node.op_type == "Atan")
    (angle,) = (node for node in model.graph.node if node.input[2:] == atan.output)
    angle.CopyFrom(onnx.helper.make_node("Identity", producers[atan.input[0]].input[:1], angle.output))
    inputs = {"input_ids": np.array([[0, 50, 83, 54, 0]]), "speed": np.array([2], "f4")}
    inputs["style"] = normal(np.random.default_rng(0), 1, 256) / 10
    file = model.SerializeToString()
    error = distance(tosavk.load(file, device).run(**inputs), oracle(file, inputs))
    print(error)
    assert error < 1e-2
