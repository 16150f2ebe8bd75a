"""Converting a weight and a kind of layer at a time, checking the result, and refusing what cannot fit."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import tosavk
from safetensors.torch import load_file, save_file
from tosavk.llm._conversion import convert
from tosavk.llm._sources import checkpoints
from tosavk.llm._tracing import layers, stepper

import onnx
from tests.llm.position_checks import assert_logits
from tests.llm.seeded import greedy_tokens, write_model

DEEP = {"num_hidden_layers": 4, "max_position_embeddings": 96}


def test_another_context_or_block_converts_nothing(tmp_path):
    module, cache = write_model("llama", tmp_path), tmp_path / "cache"
    tosavk.llm.load(tmp_path, context=1, block=1, cache=cache)
    script = f"""
import sys
sys.modules["torch"] = None
import tosavk
model = tosavk.llm.load({str(tmp_path)!r}, context=300, block=7, cache={str(cache)!r})
print(list(model.generate_tokens(range(200), max_tokens=4)))"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == str(greedy_tokens(module, range(200), 4))
    with pytest.raises(tosavk.InputError, match="context must be at most 512"):
        tosavk.llm.load(tmp_path, context=513, cache=cache)
    assert len([*cache.glob("models/*")]) == 1


@pytest.mark.parametrize(
    ("kind", "sizes", "originals"),
    [
        ("llama", {}, {1: 0, 2: 0, 3: 0}),
        ("gemma3_text", {"layer_types": ["sliding_attention", "full_attention"] * 2}, {2: 0, 3: 1}),
        # These differ only in a number, and in the values of a buffer.
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, {}),
        ("gpt_neo", {"attention_types": [[["global", "local"], 2]], "window_size": 24}, {2: 0, 3: 1}),
    ],
)
@torch.no_grad()
def test_only_layers_that_do_the_same_are_copied(tmp_path, kind, sizes, originals):
    module = write_model(kind, tmp_path, **DEEP, **sizes)
    repeats = layers.find_repeats(stepper.Stepper(checkpoints.read(str(tmp_path), "").model, 96), 96)
    assert {int(layer[-1]): int(repeat.original[-1]) for layer, repeat in repeats.items()} == originals
    model = tosavk.llm.load(tmp_path, block=16)
    assert_logits(model, module, [1, 2, 20, 21, model.context])


def test_the_cache_keeps_to_the_lengths_for_which_the_trace_holds(tmp_path, monkeypatch):
    def attend(query, key, *arguments, attend=torch.nn.functional.scaled_dot_product_attention, **options):
        """It takes another path for few keys, and another for very many."""
        if key.shape[2] < 40:
            return attend(query, key, *arguments, **options).clone()
        return attend(query, key, *arguments, **options) * (2 if key.shape[2] > 10_000 else 1)

    module = write_model("llama", tmp_path, num_hidden_layers=1, max_position_embeddings=20_000)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attend)
    model = tosavk.llm.load(tmp_path, context=8, block=4)
    assert (model.context, model._decoder.step.info.variables[0].shape[2]) == (8, 40)
    assert_logits(model, module, [7, 8])
    with pytest.raises(tosavk.InputError, match="context must be at most 10000 "):
        tosavk.llm.load(tmp_path, context=10_001)


@pytest.mark.parametrize("layout", ["sharded", "bfloat16", "pickled"])
def test_the_layouts_of_a_checkpoint(tmp_path, layout):
    module = write_model("llama", tmp_path, num_hidden_layers=1)
    (tmp_path / "model.safetensors").unlink()
    if layout == "pickled":
        torch.save(module.state_dict(), tmp_path / "pytorch_model.bin")
    elif layout == "sharded":
        module.save_pretrained(tmp_path, max_shard_size="50KB")
        assert len([*tmp_path.glob("*.safetensors")]) > 2
    else:
        for parameter in module.parameters():
            parameter.data = parameter.data.bfloat16()
        module.save_pretrained(tmp_path)
        module.float()
    assert_logits(tosavk.llm.load(tmp_path, block=16), module, [20, 21])


@pytest.mark.parametrize("scale", [1, -1])
def test_a_checkpoint_may_have_both_of_two_tied_weights(tmp_path, scale):
    """As in transformers, they are one only if they are equal."""
    write_model("llama", tmp_path, num_hidden_layers=1, tie_word_embeddings=True)
    tensors = load_file(tmp_path / "model.safetensors")
    head = tensors["model.embed_tokens.weight"] * scale
    save_file(tensors | {"lm_head.weight": head}, tmp_path / "model.safetensors", {"format": "pt"})
    readers = checkpoints.read(str(tmp_path), "").readers
    assert ("lm_head.weight" in readers) == (scale != 1)
    assert torch.equal(readers.get("lm_head.weight", readers["model.embed_tokens.weight"])(), head)


def test_another_thread_that_loads_a_model_meanwhile_gets_its_weights(tmp_path, monkeypatch):
    module, loaded = write_model("llama", tmp_path, num_hidden_layers=1), []

    def meanwhile(*arguments, load=checkpoints._load_hollow, **options):
        with ThreadPoolExecutor() as pool:
            loaded.append(pool.submit(type(module).from_pretrained, tmp_path).result())
        return load(*arguments, **options)

    monkeypatch.setattr(checkpoints, "_load_hollow", meanwhile)
    checkpoints.read(str(tmp_path), "")
    assert torch.equal(loaded[0].lm_head.weight, module.lm_head.weight)


@pytest.mark.parametrize(("weights", "bits"), [(None, 16), ("int8", 8.5)])
def test_each_weight_is_stored_once_in_its_final_type(tmp_path, weights, bits):
    sizes = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 8192, "tie_word_embeddings": True}
    module = write_model("llama", tmp_path, **sizes, initializer_range=0.05)
    model = tosavk.llm.load(tmp_path, weights=weights, dtype="float16", block=16, cache=tmp_path / "cache")
    (path,) = tmp_path.glob("cache/models/*/weights.bin")
    assert path.stat().st_size == pytest.approx(module.num_parameters() * bits / 8, rel=0.01)
    assert_logits(model, module, [20, 21], 0.03)


def test_a_small_fault_is_found_under_the_noise_of_four_bits_and_its_layer_is_named(tmp_path, monkeypatch):
    def with_fault(*arguments, trace=convert.trace):
        model, contexts = trace(*arguments)
        (node,) = (n for n in model.graph.node if "model.model.layers.2.input_layernorm.weight" in n.input)
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(64, 1.1, np.float32), "wrong"))
        node.input[[name.endswith(".weight") for name in node.input].index(True)] = "wrong"
        return model, contexts

    write_model("llama", tmp_path, **DEEP, initializer_range=0.1)
    monkeypatch.setattr(convert, "trace", with_fault)
    with pytest.raises(tosavk.ExportError, match="off by .*; the keys of layer 2 are the first to differ$"):
        tosavk.llm.load(tmp_path, weights="int4", block=16, cache=tmp_path / "cache")
    assert not [*tmp_path.glob("cache/models/*")]


def test_a_model_that_cannot_fit_is_refused_before_converting_with_what_would(tmp_path, monkeypatch):
    write_model(
        "llama", tmp_path, hidden_size=256, intermediate_size=2048, head_dim=128, initializer_range=0.02
    )
    limits = {"max_memory_bytes": 5_700_000}
    with monkeypatch.context() as patch, pytest.raises(tosavk.LimitError, match="is too large for") as raised:
        patch.setattr(convert, "trace", None)
        tosavk.llm.load(tmp_path, limits=limits, block=4)
    assert "\n" not in str(raised.value)
    shorter = re.search(
        r'would fit with weights="int8" and context=(\d+), or weights="int4"$', str(raised.value)
    )
    assert tosavk.llm.load(tmp_path, weights="int8", context=int(shorter[1]), limits=limits, block=4)
    with pytest.raises(tosavk.LimitError, match="no choice of options leaves enough room"):
        tosavk.llm.load(tmp_path, limits={"max_memory_bytes": 1_000_000})


def test_a_model_that_cannot_be_traced_is_refused_in_one_line_and_prints_nothing(tmp_path, capfd):
    """MPT takes a size from the cache's values."""
    write_model("mpt", tmp_path, max_seq_len=96)
    device = tosavk.Device()
    capfd.readouterr()
    with pytest.raises(tosavk.UnsupportedError, match="^the architecture of .* is not supported: .*$"):
        tosavk.llm.load(tmp_path, device=device)
    assert capfd.readouterr() == ("", "")
