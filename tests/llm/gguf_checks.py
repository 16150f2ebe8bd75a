"""GGUF files that llama.cpp's quantizer wrote, against gguf's dequantizer, PyTorch and llama.cpp itself."""

import json
import os

import gguf
import huggingface_hub
import numpy as np
import pytest
import torch
import tosavk
import transformers
from tosavk.llm._gguf import reader
from tosavk.llm._gguf.blocks import TYPES, repack
from tosavk.llm._sources.revisions import resolve_revision

from tests.llm import gguf_files as files
from tests.llm.tokenizing import byte_tokenizer

TEXT = "A text of some sixty bytes, which is longer than any window."
TOKENS = byte_tokenizer()(TEXT).input_ids
ORIGINAL = {"original_max_position_embeddings": 32}


def scaled(kind, **options):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 5000.0, **options}}


EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 256}
GEMMA = {"sliding_window": 24, "query_pre_attn_scalar": 64}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 64,
    "linear_value_head_dim": 64,
    **scaled("default", partial_rotary_factor=0.25, mrope_section=[3, 3, 2], mrope_interleaved=True),
}
MODELS = {
    "llama": ("llama", scaled("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **ORIGINAL)),
    "mixtral": ("mixtral", {"num_local_experts": 4}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True, **scaled("yarn", factor=16.0, **ORIGINAL)}),
    "qwen3": ("qwen3", {"head_dim": 128}),
    "qwen3moe": ("qwen3_moe", {"norm_topk_prob": True, **EXPERTS}),
    "gemma2": ("gemma2", {"attn_logit_softcapping": 5.0, "final_logit_softcapping": 3.0, **GEMMA}),
    "gemma3": (
        "gemma3_text",
        {
            "num_hidden_layers": 6,
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
            },
            **GEMMA,
        },
    ),
    "phi3": (
        "phi3",
        ORIGINAL
        | scaled("longrope", partial_rotary_factor=0.75, short_factor=[1.5] * 24, long_factor=[4.0] * 24),
    ),
    "lfm2": ("lfm2", {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False}),
    "qwen35": ("qwen3_5_text", LINEAR),
    "qwen35moe": ("qwen3_5_moe_text", LINEAR | EXPERTS | {"shared_expert_intermediate_size": 256}),
}


def written(name, folder):
    kind, sizes = MODELS[name]
    model = files.seeded_model(kind, **sizes)
    return model, files.write(folder / "F32.gguf", *files.contents(model))


def in_pytorch(model, tokens=TOKENS):
    return model(torch.tensor([tokens]), use_cache=False).logits[0, -1].numpy()


def as_read(path):
    """The logits in PyTorch of what the reader gives."""
    checkpoint = reader.read(str(path), None)
    for name, parameter in checkpoint.model.named_parameters():
        assert parameter.untyped_storage().nbytes() == 4
        parameter.data = checkpoint.readers[name]()
    return in_pytorch(checkpoint.model)


def assert_close(logits, expected, tolerance):
    np.testing.assert_allclose(logits, expected, rtol=0, atol=tolerance * expected.std())


@pytest.mark.parametrize("kind", TYPES)
def test_blocks_keep_their_values_exactly(kind):
    """Any bytes are blocks. Clearing a bit of each FP16 number keeps it under 2, and some are subnormal."""
    number = gguf.GGMLQuantizationType[kind]
    size = gguf.GGML_QUANT_SIZES[number][1]
    data = np.random.default_rng(0).integers(0, 256, (3, 2000, 3, size), "u1")
    data[..., {"Q6_K": [209], "Q8_0": [1], "Q4_0": [1], "Q5_0": [1]}.get(kind, [1, 3])] &= 0xBF
    data = data.reshape(3, 2000, -1)
    blocks = repack(data, kind)
    np.testing.assert_array_equal(blocks.dequantize(), gguf.dequantize(data, number))
    assert blocks.nbytes < 1.03 * data.nbytes


@pytest.mark.parametrize("name", MODELS)
def test_a_file_means_what_it_does_to_llama_cpp(name, tmp_path):
    _, path = written(name, tmp_path)
    exact = ["-fa", "off", "-ctk", "f32", "-ctv", "f32", "-c", 512, "-t", 1]
    files.llama_cpp("debug", "-m", path, "-p", TEXT, *exact, "--save-logits", "--logits-output-dir", tmp_path)
    # It has GELU from a table of FP16.
    tolerance = 1e-2 if name.startswith("gemma") else 1e-3
    assert_close(as_read(path), np.fromfile(tmp_path / "llamacpp-F32.bin", "f4"), tolerance)


@pytest.mark.parametrize(
    ("name", "kind", "types"),
    [
        *((name, "Q4_K_M", "Q4_K Q6_K") for name in MODELS),
        ("llama", "Q5_K_M", "Q5_K"),
        *(("llama", kind, kind) for kind in ("Q8_0", "Q4_0", "Q5_0", "Q4_1", "Q5_1", "F16", "BF16")),
    ],
)
def test_it_gives_the_logits_of_the_dequantized_weights(name, kind, types, tmp_path):
    module, wide = written(name, tmp_path)
    path = files.quantize(wide, kind)
    assert files.take_weights(module, path) >= set(types.split())
    model = tosavk.llm.load(path, dtype="float32", context=64, block=32, cache=False)
    for length in (len(TOKENS) - 1, len(TOKENS)):
        assert_close(model.logits(TOKENS[:length]), in_pytorch(module, TOKENS[:length]), 1e-3)


def test_by_default_the_blocks_stay_as_small_as_in_the_file(tmp_path):
    module, wide = written("llama", tmp_path)
    path = files.quantize(wide, "Q4_K_M")
    files.take_weights(module, path)
    model = tosavk.llm.load(tmp_path, gguf_file=path.name, context=64, cache=False)
    assert_close(model.logits(TOKENS), in_pytorch(module), 0.05)
    step = model._decoder.step
    cache = sum(np.prod(variable.shape) * 2 for variable in step.info.variables)
    assert step.plan.constant_bytes - cache < 1.05 * path.stat().st_size
    assert model.generation_config.items() >= {"do_sample": True, "temperature": 0.5}.items()
    assert model.stop_tokens == {files.END, files.TURN_END}
    assert isinstance("".join(model.chat([{"role": "user", "content": "Hi"}], max_tokens=2)), str)


def test_a_split_file_is_read_whole_and_a_change_to_any_part_shows(tmp_path):
    module, path = written("qwen3", tmp_path)
    files.llama_cpp("gguf-split", "--split-max-tensors", 13, path, tmp_path / "m")
    first, second = (tmp_path / f"m-0000{part}-of-00002.gguf" for part in (1, 2))
    assert_close(as_read(second), in_pytorch(module), 1e-4)
    revision = resolve_revision(str(first), None)
    path.unlink()
    assert resolve_revision(str(first), None) == revision
    second.rename(path)
    with pytest.raises(FileNotFoundError, match=second.name):
        tosavk.llm.load(first)
    with pytest.raises(tosavk.InvalidModelError, match="one of 2 parts"):
        tosavk.llm.load(first.rename(tmp_path / "renamed.gguf"))
    path.rename(second)
    (tmp_path / "renamed.gguf").rename(first)
    assert resolve_revision(str(first), None) != revision


def test_a_file_on_the_hub_comes_from_the_commit_that_was_resolved(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--name", "1" * 40
    (folder := repository / "snapshots" / commit / "wide").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    module, _ = written("qwen2", folder)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert resolve_revision("owner/name/wide/F32.gguf", None) == commit
    model = tosavk.llm.load("owner/name", gguf_file="wide/F32.gguf", weights="int8", context=64, cache=False)
    assert_close(model.logits(TOKENS), in_pytorch(module), 0.2)


UP = "blk.1.ffn_up.weight"


@pytest.mark.parametrize(
    ("settings", "tensors", "error", "cause"),
    [
        ({"general.architecture": "bloom"}, {}, tosavk.UnsupportedError, "architecture is 'bloom'"),
        ({"llama.logit_scale": 2.0}, {}, tosavk.UnsupportedError, "setting 'logit_scale'"),
        ({"llama.rope.dimension_count": 32}, {}, tosavk.UnsupportedError, "rope.dimension_count"),
        ({"tokenizer.ggml.pre": "falcon"}, {}, tosavk.UnsupportedError, "pre-tokenizer 'falcon'"),
        ({"llama.block_count": None}, {}, tosavk.InvalidModelError, "lacks 'block_count'"),
        ({"llama.block_count": 1 << 30}, {}, tosavk.InvalidModelError, "too few tensors"),
        ({}, {UP: None}, tosavk.InvalidModelError, "lacks model.layers.1.mlp.up_proj.weight"),
        (
            {},
            {"blk.0.attn_q.bias": np.ones(256, "f4")},
            tosavk.InvalidModelError,
            "unknown blk.0.attn_q.bias",
        ),
        ({}, {UP: np.ones((128, 512), "f4")}, tosavk.InvalidModelError, rf"{UP} as \[128, 512\]"),
    ],
)
def test_what_cannot_be_mapped_is_refused_in_one_line(settings, tensors, error, cause, tmp_path):
    metadata, weights = files.contents(files.seeded_model("llama"))
    changed = (
        {k: v for k, v in x.items() if v is not None} for x in (metadata | settings, weights | tensors)
    )
    with pytest.raises(error, match=cause) as raised:
        tosavk.llm.load(files.write(tmp_path / "m.gguf", *changed), cache=False)
    assert "\n" not in str(raised.value)


def test_another_type_of_block_is_refused(tmp_path):
    with pytest.raises(tosavk.UnsupportedError, match="is of the type Q3_K, which is none of F32"):
        tosavk.llm.load(files.quantize(written("llama", tmp_path)[1], "Q3_K_M"), cache=False)


@pytest.mark.parametrize("length", [0, 3, 200, 3000, 1 << 20])
def test_a_file_that_is_cut_off_is_refused(length, tmp_path):
    _, path = written("llama", tmp_path)
    os.truncate(path, length)
    with pytest.raises(tosavk.InvalidModelError, match="is damaged"):
        tosavk.llm.load(path, cache=False)


def tokenizer_of(folder, **vocabulary):
    metadata, tensors = files.contents(files.seeded_model("llama", vocab_size=300))
    metadata = {key: value for key, value in metadata.items() if not key.startswith("tokenizer.ggml.")}
    metadata |= {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    path = files.write(folder / "m.gguf", metadata, tensors)
    # As a later load finds it.
    reader.read(str(path), None).tokenizer.save_pretrained(folder)
    return path, transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def assert_cuts_as_llama_cpp(path, tokenizer, text):
    assert tokenizer(text).input_ids == json.loads(
        files.llama_cpp("tokenize", "-m", path, "-p", text, "--ids")
    )


@pytest.mark.parametrize("cut", ["gpt-2", "smollm", "qwen2", "llama-bpe", "tekken", "lfm2"])
def test_a_byte_level_tokenizer(cut, tmp_path):
    merges = ["Ġ Ġ", "1 2", "12 3", "123 4", "Ġ a", "Ċ Ċ", ". Ċ", "' S", "Ġ 1", "( a"]
    tokens = [
        *byte_tokenizer().convert_ids_to_tokens(range(256)),
        *(x.replace(" ", "") for x in merges),
        "Ġcat",
    ]
    path, tokenizer = tokenizer_of(
        tmp_path,
        model="gpt2",
        pre=cut,
        tokens=[*tokens, "<s>"],
        token_type=[1] * len(tokens) + [3],
        merges=merges,
        bos_token_id=len(tokens),
        eos_token_id=len(tokens),
    )
    assert_cuts_as_llama_cpp(path, tokenizer, "It'S a cat,   12345 (a).\n\n  1<s> é<|endoftext|>")


@pytest.mark.parametrize("is_spaced", [True, False])
def test_a_sentencepiece_tokenizer(is_spaced, tmp_path):
    pieces = ["▁a", "at", "cat", "▁cat", "▁", "a", "c", "t"]
    path, tokenizer = tokenizer_of(
        tmp_path,
        model="llama",
        tokens=["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces],
        token_type=[2, 3, 3] + [6] * 256 + [1] * len(pieces),
        scores=[0.0] * 259 + [-1.0 - i for i in range(len(pieces))],
        bos_token_id=1,
        eos_token_id=2,
        unknown_token_id=0,
        add_space_prefix=is_spaced,
    )
    assert_cuts_as_llama_cpp(path, tokenizer, "cat at a  tact é")
