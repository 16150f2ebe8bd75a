"""Trained models from the Hugging Face Hub, against PyTorch."""

import statistics
import subprocess
import sys
import wave
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
import tosavk
import transformers
from tosavk.llm._sources.blocks import Blocks

import onnx
from examples.cases import ROOT
from tests.llm.seeded import greedy_tokens

NAMES = ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"]
PAGE = (ROOT / "tests/llm/page.txt").read_text()
# Of Python's manual, which the quantizer has not seen.
TOPICS = ["objects", "execmodel", "truth", "assignment", "import", "booleans", "comparisons"]
OPTIONS = {"context": 512, "block": 16}


def in_pytorch(name):
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_pytorchs_greedy_tokens(name):
    model = tosavk.llm.load(name, **OPTIONS)
    model.stop_tokens.clear()
    prompt = model.tokenizer(PAGE).input_ids[:24]
    assert list(model.generate_tokens(prompt, max_tokens=64)) == greedy_tokens(in_pytorch(name), prompt, 64)


def perplexity(logits, tokens):
    return float(torch.nn.functional.cross_entropy(logits.flatten(0, -2), tokens.flatten()).exp())


def take_kept_weights(module, folder):
    """Gives the module the weights that the conversion holds in blocks."""
    graph = onnx.load(folder / "model.onnx").graph
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Dequantize":
            weight = torch.from_numpy(Blocks(*map(arrays.get, node.input)).dequantize())
            name, is_transposed, _ = node.output[0].removeprefix("model.").partition(".transposed")
            module.get_parameter(name).data = weight.T if is_transposed else weight


@torch.no_grad()
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("weights", "bound"), [("int8", 1.02), ("int4", 1.1)])
def test_perplexity(name, weights, bound, tmp_path):
    model, module = tosavk.llm.load(name, weights=weights, cache=tmp_path, **OPTIONS), in_pytorch(name)
    (folder,) = tmp_path.glob("models/*")
    size = (folder / "weights.bin").stat().st_size
    bits = 8 * size / module.num_parameters()
    # Nearly half of distilgpt2 is its output matrix.
    assert bits < (8.6 if weights == "int8" else 5.2 if name == NAMES[0] else 5.8)
    # The weights are there once, for both programs, and as small as they were written.
    cache = sum(np.prod(variable.shape) * 2 for variable in model._decoder.step.info.variables)
    held = model._decoder.step.plan.constant_bytes - cache
    again = model._decoder.block.plan.constant_bytes - model._decoder.block.plan.shared_bytes
    assert held + again < 1.1 * size

    # A step gives the logits of one token, and a software device would need an hour for all of these. So
    # PyTorch reads them with the kept weights, and the device must agree with it on the start.
    prose = " ".join(" ".join(topics[topic] for topic in TOPICS).split())
    texts = torch.tensor(model.tokenizer(PAGE + prose).input_ids[: 10 * 512]).reshape(10, 512)

    def measure():
        each = [perplexity(module(text[None, :-1]).logits, text[1:]) for text in texts]
        return statistics.geometric_mean(each)

    exact = measure()
    take_kept_weights(module, folder)
    quantized = measure()
    print(f"{bits:.2f} bits: {quantized:.3f} against {exact:.3f}, {quantized / exact - 1:+.2%}")
    assert quantized / exact < bound

    start = texts[0, :48]
    logits = torch.tensor(np.array([model.logits(start[:end].tolist()) for end in range(1, len(start))]))
    expected = perplexity(module(start[None, :-1]).logits, start[1:])
    assert perplexity(logits.float(), start[1:]) == pytest.approx(expected, rel=0.01)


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
