"""What depends on a position or on the text's length, against PyTorch on the whole text with no cache."""

import numpy as np
import pytest
import torch
import tosavk

from tests.llm.seeded import greedy_tokens, write_model

TEXT = np.random.default_rng(0).integers(256, size=8192).tolist()


def longrope(threshold):
    factors = {"short_factor": np.linspace(1, 1.5, 8).tolist(), "long_factor": np.linspace(1, 9, 8).tolist()}
    return {"rope_type": "longrope", "original_max_position_embeddings": threshold, **factors}


def scaled(kind, **parameters):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 1e4, "factor": 4.0, **parameters}}


def phi3(threshold):
    return {"rope_parameters": longrope(threshold), "original_max_position_embeddings": threshold}


MODELS = {
    "longrope": ("phi3", phi3(40)),
    "longrope-by-layer": (
        "gemma3_text",
        {"rope_parameters": {"sliding_attention": longrope(24), "full_attention": longrope(40)}},
    ),
    "dynamic": ("llama", scaled("dynamic")),
    "linear": ("llama", scaled("linear")),
    "yarn": ("qwen3", scaled("yarn", original_max_position_embeddings=24)),
    "llama3": (
        "llama",
        scaled("llama3", original_max_position_embeddings=24, low_freq_factor=1.0, high_freq_factor=4.0),
    ),
    "window": ("mistral", {"sliding_window": 20}),
    "learned": ("gpt2", {}),
}


@torch.no_grad()
def assert_logits(model, module, lengths, bound=1e-3):
    for length in lengths:
        expected = module(torch.tensor([TEXT[:length]]), use_cache=False).logits[0, -1].numpy()
        error = np.linalg.norm(model.logits(TEXT[:length]) - expected) / np.linalg.norm(expected)
        assert error < bound, length


@pytest.mark.parametrize("name", MODELS)
def test_the_logits_are_right_at_every_length(name, tmp_path):
    kind, sizes = MODELS[name]
    module = write_model(kind, tmp_path, max_position_embeddings=96, **sizes)
    model = tosavk.llm.load(tmp_path, block=16)
    assert model.context == 96
    # By steps; then by blocks whose padding passes a threshold, and to and fro across it.
    assert_logits(model, module, [*range(1, 97), 2, 35, 40, 90, 39, 41, 24, 25, 96])
    assert list(model.generate_tokens(TEXT[:36], max_tokens=10)) == greedy_tokens(module, TEXT[:36], 10)


@pytest.mark.parametrize(("dtype", "bound"), [("float32", 1e-3), ("float16", 2e-2)])
def test_longrope_at_the_lengths_of_phi3(tmp_path, dtype, bound):
    module = write_model("phi3", tmp_path, num_hidden_layers=1, max_position_embeddings=131072, **phi3(4096))
    model = tosavk.llm.load(tmp_path, context=8192, dtype=dtype)
    assert_logits(model, module, [3950, 4096, 4097, 4500, 4000], bound)


@pytest.mark.parametrize(
    ("kind", "sizes", "most"),
    [
        ("llama", scaled("dynamic") | {"max_position_embeddings": 48}, 48),
        # Its learned positions end where only its own setting tells.
        ("whisper", {"max_target_positions": 48, "decoder_layers": 1, "decoder_attention_heads": 4}, 48),
    ],
)
def test_a_context_that_cannot_be_right_is_refused_and_is_not_the_default(tmp_path, kind, sizes, most):
    module = write_model(kind, tmp_path, **sizes)
    with pytest.raises(tosavk.InputError, match=f"context must be at most {most} "):
        tosavk.llm.load(tmp_path, context=most + 1)
    model = tosavk.llm.load(tmp_path, block=16)
    assert model.context == most
    assert_logits(model, module, range(1, most + 1))
