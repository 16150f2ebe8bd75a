"""Trained models from the Hugging Face Hub, against PyTorch."""

import subprocess
import sys
import wave

import numpy as np
import pytest
import torch
import tosavk
import transformers

from examples.cases import ROOT
from tests.llm.seeded import greedy_tokens

NAMES = ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"]
PAGE = (ROOT / "tests/llm/page.txt").read_text()
OPTIONS = {"context": 512, "block": 16}


def in_pytorch(name):
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_pytorchs_greedy_tokens(name):
    model = tosavk.llm.load(name, **OPTIONS)
    model.stop_tokens.clear()
    prompt = model.tokenizer(PAGE).input_ids[:24]
    assert list(model.generate_tokens(prompt, max_tokens=64)) == greedy_tokens(in_pytorch(name), prompt, 64)


def test_a_model_that_four_bits_ruin_is_refused():
    """They raise distilgpt2's perplexity more than fourfold."""
    with pytest.raises(tosavk.ExportError, match="Four bits may be too few"):
        tosavk.llm.load(NAMES[1], weights="int4", **OPTIONS)


@pytest.mark.parametrize(("name", "weights"), [(NAMES[0], "int8"), (NAMES[0], "int4"), (NAMES[1], "int8")])
def test_perplexity(name, weights):
    model, module = tosavk.llm.load(name, weights=weights, **OPTIONS), in_pytorch(name)
    # The weights are there once, for both programs, and as small as they were written.
    bits = {"int8": 8.5, "int4": 4.5}[weights]
    cache = sum(np.prod(variable.shape) * 2 for variable in model._decoder.step.info.variables)
    held = model._decoder.step.plan.constant_bytes - cache
    again = model._decoder.block.plan.constant_bytes - model._decoder.block.plan.shared_bytes
    assert held + again < 1.1 * module.num_parameters() * bits / 8

    tokens = model.tokenizer(PAGE).input_ids
    logits = torch.tensor(np.array([model.logits(tokens[:end]) for end in range(1, len(tokens))]))
    with torch.no_grad():
        expected = module(torch.tensor([tokens[:-1]])).logits[0]
    ours, theirs = (
        torch.nn.functional.cross_entropy(x, torch.tensor(tokens[1:])).exp() for x in (logits, expected)
    )
    print(f"{len(tokens)} tokens: {ours:.3f} against {theirs:.3f}, {ours / theirs - 1:+.2%}")
    # Four bits have no target, so their bound only tells noise from a fault.
    assert ours / theirs < {"int8": 1.02, "int4": 2}[weights]


def test_the_whisper_example_gives_pytorchs_text(tmp_path):
    """Any sound will do for the comparison, since Whisper hears words in it."""
    time = np.arange(48_000) / 16_000
    samples = (8000 * np.sin(900 * time + 40 * np.sin(7 * time)) * np.sin(9 * time) ** 2).astype(np.int16)
    with wave.open(str(tmp_path / "sound.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features = processor(samples / 32768, sampling_rate=16_000, return_tensors="pt").input_features
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    tokens = processor.tokenizer.convert_tokens_to_ids(start)
    with torch.no_grad():
        heard = whisper.model.encoder(features)
        while tokens[-1] != processor.tokenizer.eos_token_id and len(tokens) < 448:
            logits = whisper(decoder_input_ids=torch.tensor([tokens]), encoder_outputs=heard).logits
            tokens.append(int(logits[0, -1].argmax()))
    expected = processor.decode(tokens, skip_special_tokens=True).strip()
    assert expected

    example = ROOT / "examples/transcribe.py"
    assert len(example.read_text().splitlines()) < 40
    assert (
        subprocess.check_output([sys.executable, example, tmp_path / "sound.wav"], text=True).strip()
        == expected
    )
