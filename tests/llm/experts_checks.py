"""Small seeded mixtures of experts, against PyTorch on the whole text with no cache."""

import json

import pytest
import torch
import tosavk
from safetensors.torch import load_file, save_file

from tests.llm.position_checks import assert_logits, scaled
from tests.llm.seeded import write_model

ROUTING = {"num_experts_per_tok": 2, "num_local_experts": 8}
MODELS = {
    "mixtral": ROUTING | {"sliding_window": 20},
    "qwen3_moe": ROUTING | {"moe_intermediate_size": 32, "norm_topk_prob": True},
    "gpt_oss": ROUTING | {"sliding_window": 20} | scaled("yarn", original_max_position_embeddings=24),
    "deepseek_v3": {
        "num_experts_per_tok": 3,
        "n_routed_experts": 16,
        "n_group": 4,
        "topk_group": 2,
        "moe_intermediate_size": 32,
        "first_k_dense_replace": 1,
        "num_key_value_heads": 4,
        "q_lora_rank": 32,
        "kv_lora_rank": 32,
        "qk_nope_head_dim": 8,
        "qk_rope_head_dim": 16,
        "v_head_dim": 16,
    }
    | scaled("yarn", original_max_position_embeddings=24),
}


def write_mixture(kind, folder, **sizes):
    """With biases that count, where transformers starts from zeros."""
    module = write_model(kind, folder, max_position_embeddings=96, **MODELS[kind] | sizes)
    for name, tensor in module.state_dict().items():
        if name.endswith(("bias", "sinks")):
            tensor.normal_(0, 2 if name.endswith("sinks") else 0.2)
    module.save_pretrained(folder)
    return module


@pytest.mark.parametrize("kind", MODELS)
def test_prompts_and_steps_give_pytorchs_logits(kind, tmp_path):
    module = write_mixture(kind, tmp_path)
    device = tosavk.Device(validate=True, poison=True)
    model = tosavk.llm.load(tmp_path, block=32, device=device)
    assert_logits(model, module, [*range(1, 30), 70, 71, 72, 96])
    assert device.validation_messages == []
    for program in model._decoder.step, model._decoder.block:
        assert [each.family for each in program.plan.dispatches].count("attention") == 2


@pytest.mark.parametrize("kind", ["mixtral", "gpt_oss"])
@pytest.mark.parametrize(("weights", "bits", "bound"), [("int8", 8.5, 0.05), ("int4", 5, 0.5)])
def test_experts_are_quantized(tmp_path, kind, weights, bits, bound):
    """Each token takes all the experts, so that quantizing cannot change their choice."""
    module = write_mixture(kind, tmp_path, num_hidden_layers=1, num_experts_per_tok=8)
    model = tosavk.llm.load(tmp_path, weights=weights, context=32, block=16)
    assert_logits(model, module, [20, 21], bound)
    # The embedding is too short a table, and stays in FP16.
    most = 1.2 * module.num_parameters() * bits / 8 + 2 * module.get_input_embeddings().weight.numel()
    assert max(program.plan.constant_bytes for program in (model._decoder.step, model._decoder.block)) < most


def rewrite(folder, method, pack):
    """`pack` gives the tensors that stand for one, or None."""
    tensors = {}
    for name, tensor in load_file(folder / "model.safetensors").items():
        tensors |= pack(name, tensor) or {name: tensor}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": method}))


def test_experts_in_mxfp4(tmp_path):
    module, numbers = write_mixture("gpt_oss", tmp_path), torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])

    def pack(name, tensor):
        if tensor.ndim != 3:
            return None
        experts, terms, rows = tensor.shape
        codes = torch.randint(16, (experts, rows, terms // 32, 32))
        powers = torch.randint(-6, -3, codes.shape[:3])
        values = torch.cat([numbers, -numbers])[codes] * 2.0 ** powers[..., None]
        module.get_parameter(name).data = values.flatten(2).mT.contiguous()
        pairs = codes[..., ::2] | codes[..., 1::2] << 4
        return {f"{name}_blocks": pairs.byte(), f"{name}_scales": (powers + 127).byte()}

    rewrite(tmp_path, {"quant_method": "mxfp4"}, pack)
    assert_logits(tosavk.llm.load(tmp_path, block=32), module, [40, 41])


def test_matrices_in_fp8(tmp_path):
    source, plain = tmp_path / "source", tmp_path / "plain"
    module = write_mixture("deepseek_v3", source)
    write_mixture("deepseek_v3", plain)
    restored = {}

    def pack(name, tensor):
        if "proj" not in name:
            return None
        scales = (torch.rand(tensor.shape[0] // 16, tensor.shape[1] // 16) + 1) / 400
        spread = torch.kron(scales, torch.ones(16, 16))
        codes = (tensor / spread).clamp(-448, 448).to(torch.float8_e4m3fn)
        restored[name] = codes.float() * spread
        return {name: codes, f"{name}_scale_inv": scales}

    rewrite(source, {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [16, 16]}, pack)
    save_file(
        load_file(source / "model.safetensors") | restored, plain / "model.safetensors", {"format": "pt"}
    )
    assert_logits(tosavk.llm.load(source, block=32), module.from_pretrained(plain), [40, 41])


def test_another_way_of_quantizing_is_refused_in_a_line(tmp_path):
    write_mixture("mixtral", tmp_path)
    rewrite(tmp_path, {"quant_method": "awq"}, lambda *_: None)
    with pytest.raises(tosavk.UnsupportedError, match=r"\A[^\n]* is quantized with 'awq'[^\n]*\Z"):
        tosavk.llm.load(tmp_path)
