"""Models with recurrent or convolutional state, against PyTorch on the whole text with no cache."""

import numpy as np
import pytest
import torch
import tosavk
import transformers

from tests.llm.seeded import SIZES, greedy_tokens, write_model
from tests.llm.tokenizing import byte_tokenizer

TEXT, OTHER = np.random.default_rng(0).integers(256, size=(2, 256)).tolist()

DELTA = {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 8,
}
HEADS = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_n_groups": 2}
# Two layers of a kind show that a repeated one has its own state.
FAMILIES = {
    "qwen3_5_text": {
        "num_hidden_layers": 3,
        "layer_types": ["linear_attention", "full_attention", "linear_attention"],
        **DELTA,
    },
    "lfm2": {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]},
    "mamba": {"state_size": 8, "intermediate_size": 128},
}
FURTHER = {
    "mamba2": {"num_heads": 8, "state_size": 8, "n_groups": 2, "chunk_size": 32},
    "falcon_h1": {"mamba_d_ssm": 128, "mamba_chunk_size": 32, **HEADS},
    "granitemoehybrid": {
        "layer_types": ["mamba", "attention"],
        "num_local_experts": 0,
        "shared_intermediate_size": 96,
        "mamba_chunk_size": 32,
        **HEADS,
    },
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "mamba_d_state": 8},
    # Its delta rule has a decay for each element of a key.
    "kimi_linear": {
        "layer_types": ["linear_attention", "full_attention"],
        "num_key_value_heads": 4,
        **dict.fromkeys(["linear_head_dim", "kv_lora_rank", "qk_nope_head_dim", "v_head_dim"], 16),
        **dict.fromkeys(["linear_num_heads", "num_experts"], 4),
        "qk_rope_head_dim": 8,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
    },
    "nemotron_h": {
        "num_hidden_layers": 3,
        "layers_block_type": ["mamba", "mlp", "attention"],
        "mamba_num_heads": 8,
        "mamba_head_dim": 16,
        "ssm_state_size": 8,
        "n_groups": 2,
        "chunk_size": 32,
    },
}


def write_lasting(kind, folder):
    """As they are initialized, most heads forget a token in a few steps, which would hide a wrong state."""
    module = write_model(kind, folder, **(FAMILIES | FURTHER)[kind])
    for name, parameter in module.named_parameters():
        if name.endswith("A_log"):
            parameter.detach().uniform_(-5, 0)
    module.save_pretrained(folder)
    return module


@torch.no_grad()
def assert_logits(model, module, texts, bound=1e-4):
    for text in texts:
        expected = module(torch.tensor([text]), use_cache=False).logits[0, -1].numpy()
        assert np.linalg.norm(model.logits(text) - expected) / np.linalg.norm(expected) < bound, len(text)


def starts(*lengths):
    return [TEXT[:length] for length in lengths]


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    module = write_lasting(request.param, folder)
    return tosavk.llm.load(folder, context=256, block=80), module, folder


def test_the_logits_are_right_by_steps_by_blocks_and_after_a_rewind(family):
    model, module, _ = family
    assert_logits(model, module, starts(*range(1, 12), 87, 88, 89, 170, 170, 169, 165, 2, 168, 256, 256, 1))
    assert_logits(model, module, [OTHER[:89], TEXT[:88], TEXT[:30] + OTHER[:70], OTHER[:3]])


def test_a_later_turn_that_rewrites_the_answer_reads_little_more_than_itself(family):
    model, module, _ = family
    text = TEXT[:60]
    for turn in range(3):
        assert list(model.generate_tokens(text, max_tokens=6)) == greedy_tokens(module, text, 6)
        assert model.speed.prompt_tokens <= 8 + 30 or turn == 0
        text = text[:-4] + OTHER[34 * turn :][:34]


def test_ctrl_c_during_a_run_spoils_no_state(family, monkeypatch):
    def interrupt(*arguments, running=tosavk.Model._running):
        with running(*arguments):
            raise KeyboardInterrupt

    model, module, _ = family
    for interrupted in starts(41, 100, 35):
        model.logits(TEXT[:40])
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(tosavk.Model, "_running", interrupt)
            model.logits(interrupted)
        assert_logits(model, module, [TEXT[:40] + OTHER[:1]])


def test_only_recurrent_state_stays_fp32_in_a_quantized_model(family):
    _, module, folder = family
    model = tosavk.llm.load(folder, weights="int8", context=256, block=80)
    assert_logits(model, module, starts(100, 101, 102), 8e-2)
    for variable in model._decoder.step.info.variables:
        assert str(variable.dtype) == ("float32" if "recurrent" in variable.name else "float16")


@pytest.mark.parametrize("kind", FURTHER)
def test_further_hybrids_are_right(kind, tmp_path):
    module = write_lasting(kind, tmp_path)
    assert_logits(tosavk.llm.load(tmp_path, context=96, block=16), module, starts(1, 2, 45, 46, 40, 20, 96))


def test_the_text_part_of_a_qwen3_5_that_also_sees_is_loaded(tmp_path):
    """That is the form in which its checkpoints are published."""
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
    config = transformers.Qwen3_5Config(text_config=SIZES | FAMILIES["qwen3_5_text"], vision_config=vision)
    torch.manual_seed(0)
    module = transformers.Qwen3_5ForConditionalGeneration(config).eval()
    module.save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    assert_logits(tosavk.llm.load(tmp_path, context=96, block=16), module, starts(45, 46))


REFUSED = {
    "rwkv": ({"attention_hidden_size": 64}, "in a form of its own"),
    "recurrent_gemma": ({"lru_width": 64, "block_types": ["recurrent", "attention"]}, "outside the cache"),
    "zaya": ({}, "a rule of its own"),
    "deepseek_v32": ({}, "state is of an unknown kind"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_state_of_another_kind_is_refused_in_one_line(kind, tmp_path):
    sizes, cause = REFUSED[kind]
    write_model(kind, tmp_path, **sizes)
    with pytest.raises(
        tosavk.UnsupportedError, match=rf"\Athe architecture of .* is not supported: .*{cause}.*\Z"
    ):
        tosavk.llm.load(tmp_path)
