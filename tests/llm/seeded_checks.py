"""`tosavk.llm` on small seeded models, from their folders."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import tosavk
import transformers

from tests.llm.seeded import PROMPT, byte_tokenizer, greedy_tokens, write_model


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    return folder, write_model("llama", folder)


@pytest.mark.parametrize("kind", ["llama", "qwen3", "gemma3_text"])
def test_it_gives_pytorchs_greedy_tokens(kind, tmp_path):
    module = write_model(kind, tmp_path)
    device = tosavk.Device(validate=True, poison=True)
    model = tosavk.llm.load(tmp_path, block=16, device=device)
    prompt = model.tokenizer(PROMPT).input_ids
    expected = greedy_tokens(module, prompt, 64)
    assert len(set(expected)) > 10
    assert list(model.generate_tokens(prompt, max_tokens=64)) == expected
    assert "".join(model.generate(PROMPT, max_tokens=64)) == model.tokenizer.decode(expected)
    assert device.validation_messages == []


def test_a_later_turn_reads_only_itself(llama):
    folder, module = llama
    model = tosavk.llm.load(folder)
    messages = [{"role": "user", "content": "A first question"}]
    list(model.chat(messages, max_tokens=1))
    messages += [{"role": "assistant", "content": "Yes"}, {"role": "user", "content": "Why?"}]
    answer = "".join(model.chat(messages, max_tokens=16))
    new = "Yes\nuser: Why?\nassistant: "
    assert model.speed.prompt_tokens == len(new)
    prompt = model.tokenizer(f"user: A first question\nassistant: {new}").input_ids
    assert answer == model.tokenizer.decode(greedy_tokens(module, prompt, 16))


def test_a_second_start_needs_no_torch(llama):
    folder, module = llama
    tosavk.llm.load(folder)
    script = f"""
import sys
sys.modules["torch"] = None
import tosavk
print(list(tosavk.llm.load({str(folder)!r}).generate_tokens([1, 2, 3], max_tokens=4)))"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == str(greedy_tokens(module, [1, 2, 3], 4))


def test_the_chat_in_the_terminal_answers_and_survives_a_full_context(llama):
    command = [sys.executable, "-m", "tosavk.llm", llama[0], "--weights", "float", "--max-tokens", "5"]
    done = subprocess.run(command, input=f"Hello\n{'long ' * 200}\nAgain\n", capture_output=True, text=True)
    assert done.returncode == 0
    assert done.stderr.count("wrote 4 at") == done.stderr.count("tokens a second, ") == 2
    assert "the context is full" in done.stderr


def test_the_chat_names_its_own_flag_for_a_limit(llama):
    command = [sys.executable, "-m", "tosavk.llm", llama[0], "--limit", "max_operators=20"]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert done.returncode == 1
    assert "raise it with --limit max_operators=N" in done.stderr


def test_a_changed_folder_is_converted_again_and_a_damaged_conversion_is_named(tmp_path):
    source, cache = tmp_path / "source", tmp_path / "cache"
    for layers in (2, 1):
        module = write_model("llama", source, num_hidden_layers=layers)
        model = tosavk.llm.load(source, cache=cache)
        assert list(model.generate_tokens([1, 2], max_tokens=8)) == greedy_tokens(module, [1, 2], 8)
    for path in cache.glob("models/*/weights.bin"):
        path.write_bytes(path.read_bytes()[:-4] + b"last")
    with pytest.raises(tosavk.InvalidModelError, match=f"the conversion in {cache}.* is damaged"):
        tosavk.llm.load(source, cache=cache)


@pytest.mark.parametrize(("weights", "bound"), [("int8", 0.03), ("int4", 0.4)])
def test_quantized_logits_stay_near(llama, weights, bound):
    folder, module = llama
    logits = tosavk.llm.load(folder, weights=weights, block=16).logits(range(20))
    expected = module(torch.arange(20)[None]).logits[0, -1].detach().numpy()
    assert 0 < np.linalg.norm(logits - expected) / np.linalg.norm(expected) < bound


def test_an_unsupported_architecture_is_named_and_nothing_is_kept(tmp_path):
    transformers.ViTModel(transformers.ViTConfig(hidden_size=24, num_hidden_layers=1)).save_pretrained(
        tmp_path
    )
    byte_tokenizer().save_pretrained(tmp_path)
    with pytest.raises(tosavk.UnsupportedError, match=f"the architecture of {tmp_path} is not supported"):
        tosavk.llm.load(tmp_path, cache=tmp_path / "cache")
    assert not list((tmp_path / "cache/models").iterdir())


def test_a_context_past_the_models_is_refused(llama):
    with pytest.raises(tosavk.InputError, match="context must be at most 512"):
        tosavk.llm.load(llama[0], context=513)


@pytest.mark.parametrize("cache", [True, False], ids=["kept", "converted"])
def test_limits_reach_the_model(llama, cache):
    tosavk.llm.load(llama[0])
    with pytest.raises(tosavk.LimitError, match='limits={"max_operators": N}'):
        tosavk.llm.load(llama[0], cache=cache, limits={"max_operators": 20})
    with pytest.raises(tosavk.InputError, match="when opening it"):
        tosavk.llm.load(llama[0], device=tosavk.Device(), limits={"max_operators": 30_000})


def test_too_little_memory_says_what_would_help(llama, monkeypatch):
    def refuse(*_, **__):
        raise tosavk.LimitError("allocating 9 bytes")

    monkeypatch.setattr("tosavk._runtime.model.load", refuse)
    with pytest.raises(tosavk.LimitError, match="too large for .*: allocating 9 bytes; a shorter `context`"):
        tosavk.llm.load(llama[0])


def test_a_model_that_four_bits_ruin_is_refused(tmp_path):
    """What the rows of its output matrix share leaves no bits for what tells them apart."""
    module = write_model("llama", tmp_path)
    module.lm_head.weight.data += 50 * torch.randn(64)
    module.save_pretrained(tmp_path)
    with pytest.raises(tosavk.ExportError, match="Four bits may be too few"):
        tosavk.llm.load(tmp_path, weights="int4")
