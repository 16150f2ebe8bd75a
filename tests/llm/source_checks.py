"""Which checkpoints `tosavk.llm` takes, and when it converts one again."""

import json
import os
import subprocess
import sys

import huggingface_hub
import pytest
import torch
import tosavk
import transformers
from safetensors.torch import load_file, save_file
from tosavk.llm._conversion import convert
from tosavk.llm._sources import checkpoints

from tests.llm.seeded import SIZES, byte_tokenizer, greedy_tokens, write_model

SMALL = {"context": 32, "block": 2}
UP = "model.layers.0.mlp.up_proj.weight"


def edit(folder, changes):
    """None removes a tensor."""
    tensors = load_file(folder / "model.safetensors") | changes
    kept = {name: tensor.clone() for name, tensor in tensors.items() if tensor is not None}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})


def assert_is(model, module):
    assert list(model.generate_tokens([1, 2], max_tokens=8)) == greedy_tokens(module, [1, 2], 8)


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("llama", {UP: None}, f"lacks {UP}"),
        ("llama", {"lm_head.weight": None}, "lacks lm_head.weight"),
        ("llama", {f"{UP}_scale": torch.ones(1)}, f"has the unknown {UP}_scale"),
        ("llama", {"model.layers.0.self_attn.q_proj.bias": torch.ones(64)}, "unknown .*q_proj.bias"),
        ("llama", {UP: torch.ones(95, 64)}, rf"has {UP} as \[95, 64\] for \[96, 64\]"),
        ("mixtral", {"model.layers.0.block_sparse_moe.experts.3.w2.weight": None}, "layers.0.*experts"),
        ("mixtral", {"model.layers.0.block_sparse_moe.experts.3.w1.weight": None}, "layers.0.*experts"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_by_name(tmp_path, kind, changes, cause):
    write_model(kind, tmp_path)
    edit(tmp_path, changes)
    with pytest.raises(tosavk.InvalidModelError, match=cause) as raised:
        tosavk.llm.load(tmp_path, cache=tmp_path / "cache")
    assert "\n" not in str(raised.value)
    assert not list((tmp_path / "cache/models").iterdir())


def test_a_checkpoint_with_more_layers_than_its_configuration_is_refused(tmp_path):
    write_model("llama", tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1}))
    with pytest.raises(tosavk.InvalidModelError, match="unknown model.layers.1.* and 4 more"):
        tosavk.llm.load(tmp_path)


def test_weights_that_are_cut_off_are_refused(tmp_path):
    write_model("llama", tmp_path)
    os.truncate(tmp_path / "model.safetensors", 10_000)
    with pytest.raises(tosavk.InvalidModelError, match="are damaged"):
        tosavk.llm.load(tmp_path)


@pytest.mark.parametrize(
    ("kind", "stale"),
    [
        ("llama", ["model.layers.0.self_attn.rotary_emb.inv_freq"]),
        ("gpt2", ["transformer.h.0.attn.bias", "transformer.h.0.attn.masked_bias"]),
    ],
)
def test_tied_weights_and_stale_buffers_are_fine(tmp_path, kind, stale):
    module = write_model(kind, tmp_path, num_hidden_layers=1, tie_word_embeddings=True)
    assert "lm_head.weight" not in load_file(tmp_path / "model.safetensors")
    edit(tmp_path, {name: torch.ones(8) for name in stale})
    assert_is(tosavk.llm.load(tmp_path, **SMALL), module)


def test_the_parts_of_a_checkpoint_that_are_not_for_text_are_left_out(tmp_path):
    text = SIZES | {"intermediate_size_mlp": 96, "num_local_experts": 2}
    vision = {"hidden_size": 16, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision |= dict.fromkeys(("vision_output_dim", "projector_input_dim", "projector_output_dim"), 16)
    config = transformers.Llama4Config(text_config=text, vision_config=vision)
    whole = transformers.Llama4ForConditionalGeneration(config)
    whole.save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    readers = checkpoints.read(str(tmp_path), "").readers
    assert torch.equal(readers["lm_head.weight"](), whole.language_model.lm_head.weight)
    edit(tmp_path, {"language_model.model.norm.bias": torch.ones(64)})
    with pytest.raises(tosavk.InvalidModelError, match="unknown .*model.norm.bias$"):
        checkpoints.read(str(tmp_path), "")


def test_a_file_that_keeps_its_size_and_date_is_still_seen_to_change(tmp_path):
    module, path = write_model("llama", tmp_path, num_hidden_layers=1), tmp_path / "model.safetensors"
    tosavk.llm.load(tmp_path, **SMALL)
    before = path.stat()
    edit(tmp_path, {"lm_head.weight": module.lm_head.weight.data.neg_()})
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert_is(tosavk.llm.load(tmp_path, **SMALL), module)
    with pytest.raises(tosavk.InputError, match="is a folder"):
        tosavk.llm.load(tmp_path, revision="main")


def test_a_folder_that_changes_during_its_conversion_is_refused(tmp_path, monkeypatch):
    write_model("llama", tmp_path, num_hidden_layers=1)
    monkeypatch.setattr(convert, "find_checksums", lambda _: edit(tmp_path, {}))
    with pytest.raises(OSError, match="changed while it was converted"):
        tosavk.llm.load(tmp_path, **SMALL)


def test_a_conversion_follows_the_commit_in_the_hubs_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    name, repository, old, new = "some/model", tmp_path / "models--some--model", "a" * 40, "b" * 40
    modules = {}
    for layers, commit in enumerate((old, new), 1):
        modules[commit] = write_model("llama", repository / "snapshots" / commit, num_hidden_layers=layers)
        (repository / "snapshots" / commit / "chat_template.jinja").write_text(commit)
    (repository / "refs").mkdir()
    for branch in ("main", "first"):
        (repository / "refs" / branch).write_text(old)

    def assert_loads(commit, **options):
        model = tosavk.llm.load(name, cache=tmp_path / "cache", **SMALL, **options)
        assert_is(model, modules[commit])
        assert model.tokenizer.chat_template == commit

    # The branch moves on while the first conversion starts.
    def read_late(*arguments, read=checkpoints.read):
        (repository / "refs/main").write_text(new)
        return read(*arguments)

    monkeypatch.setattr(checkpoints, "read", read_late)
    assert_loads(old)
    assert_loads(new)
    assert_loads(old, revision="first")
    assert_loads(old, revision=old)
    assert len(list(tmp_path.glob("cache/models/*"))) == 2

    command = [sys.executable, "-m", "tosavk.llm", name, "--weights", "float", "--revision", "first"]
    folders = {"HF_HUB_CACHE": str(tmp_path), "TOSAVK_CACHE": str(tmp_path / "chat")}
    subprocess.run(command, env=os.environ | folders | {"HF_HUB_OFFLINE": "1"}, input=b"", check=True)
    (facts,) = tmp_path.glob("chat/models/*/tosavk.json")
    assert json.loads(facts.read_text())["revision"] == old
