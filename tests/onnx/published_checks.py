"""Models as their publishers wrote them."""

import numpy as np
import pytest
import tosavk
from huggingface_hub import hf_hub_download

from tests.onnx.graphs import oracle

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
