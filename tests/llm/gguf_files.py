"""Writes seeded models as GGUF files, and runs llama.cpp's programs on them."""

import os
import shutil
import subprocess
from functools import cache

import gguf
import numpy as np
import torch
import transformers

from examples.cases import ROOT
from tests.llm.seeded import SIZES
from tests.llm.tokenizing import TEMPLATE, byte_tokenizer

# Rows of the K types are in blocks of 256.
WIDE = SIZES | {"hidden_size": 256, "intermediate_size": 256, "head_dim": 64, "vocab_size": 288}
WIDE |= {"initializer_range": 0.08}
ARCHITECTURES = {
    "mixtral": "llama",
    "qwen3_moe": "qwen3moe",
    "gemma3_text": "gemma3",
    "qwen3_5_text": "qwen35",
    "qwen3_5_moe_text": "qwen35moe",
}
SETTINGS = {
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_hidden_layers": "block_count",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length attention.value_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "norm_eps": "attention.layer_norm_rms_epsilon",
    "sliding_window": "attention.sliding_window",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "num_local_experts": "expert_count",
    "num_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
    "conv_L_cache": "shortconv.l_cache",
    "linear_conv_kernel_dim": "ssm.conv_kernel",
    "linear_key_head_dim": "ssm.state_size",
    "linear_num_key_heads": "ssm.group_count",
    "linear_num_value_heads": "ssm.time_step_rank",
}
END, TURN_END = 256, 257


@cache
def _llama_cpp():
    if found := shutil.which("llama-quantize"):
        return os.path.dirname(found)
    folder = ROOT / ".toolchain/llama.cpp"
    if not (folder / "bin/llama-quantize").exists():
        manager = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))))
        subprocess.run(
            [manager, "create", "-qy", "-p", folder, "-c", "conda-forge", "llama.cpp=*=cpu*"], check=True
        )
    return folder / "bin"


def llama_cpp(program, *arguments):
    done = subprocess.run([f"{_llama_cpp()}/llama-{program}", *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:].decode(errors="replace")
    return done.stdout


def seeded_model(kind, **sizes):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **WIDE | sizes)
    )
    for parameter in model.eval().requires_grad_(False).parameters():
        if parameter.ndim == 1:  # Norms and biases start all alike.
            parameter += 0.2 * torch.randn_like(parameter)
    return model


def _architecture(model):
    return ARCHITECTURES.get(model.config.model_type, model.config.model_type)


def _moved(model, name, array):
    """The tensors that llama.cpp's converter makes of a parameter, by name, with no value changed."""
    config, architecture = model.config, _architecture(model)
    if architecture == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
        array = array.reshape(-1, 2, config.head_dim // 2, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
    if "linear_attn" in name and ".norm." not in name:
        axis, keys = int("out_proj" in name), config.linear_num_key_heads
        cut = 2 * keys * config.linear_key_head_dim if "qkv" in name or "conv1d" in name else 0
        before, values = np.split(np.moveaxis(array, axis, 0), [cut])
        heads = values.reshape(keys, config.linear_num_value_heads // keys, -1).swapaxes(0, 1)
        array = np.moveaxis(np.concatenate([before, heads.reshape(values.shape)]), 0, axis)
    parts = {name.replace("dt_bias", "dt_proj.bias"): array.squeeze()}
    if name.endswith("experts.gate_up_proj"):
        halves = zip(("gate", "up"), np.split(array, 2, 1), strict=True)
        parts = {name.replace("gate_up", half): part for half, part in halves}
    number = next(number for number, each in gguf.MODEL_ARCH_NAMES.items() if each == architecture)
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    suffix = ".weight" if ".experts." in name else ""
    return {names.get_name(key + suffix, (".weight", ".bias")): part for key, part in parts.items()}


def contents(model):
    """The metadata and tensors of its file."""
    config, architecture, tensors = model.config, _architecture(model), {}
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):
            parameter = -parameter.exp()
        elif architecture.startswith(("gemma", "qwen35")) and "norm.w" in name and "linear_attn" not in name:
            parameter = parameter + 1
        tensors |= _moved(model, name, parameter.numpy())

    known = config.to_dict()
    if architecture == "qwen35moe":
        del known["intermediate_size"]
    own = {key: known[name] for name, keys in SETTINGS.items() if known.get(name) for key in keys.split()}
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    own["rope.freq_base"] = float(rope["rope_theta"])
    own["rope.dimension_count"] = int(config.head_dim * rope.get("partial_rotary_factor", 1))
    if rope["rope_type"] in ("linear", "yarn"):
        own |= {"rope.scaling.type": rope["rope_type"], "rope.scaling.factor": rope["factor"]}
    if rope["rope_type"] in ("yarn", "longrope"):
        own["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -(torch.arange(0, config.head_dim, 2) / config.head_dim)
        tensors["rope_freqs.weight"] = (plain / model.model.rotary_emb.inv_freq).numpy()
    if rope["rope_type"] == "longrope":
        tensors |= {f"rope_factors_{x}.weight": np.float32(rope[f"{x}_factor"]) for x in ("long", "short")}
        own["rope.scaling.attn_factor"] = model.model.rotary_emb.attention_scaling
    if architecture == "lfm2":
        own["attention.head_count_kv"] = [
            0 if x == "conv" else config.num_key_value_heads for x in config.layer_types
        ]
    if architecture.startswith("qwen35"):
        own["ssm.inner_size"] = config.linear_num_value_heads * config.linear_value_head_dim
        own |= {"full_attention_interval": 2, "rope.dimension_sections": [*rope["mrope_section"], 0]}

    tokens = [*byte_tokenizer().convert_ids_to_tokens(range(256)), "</s>", "<|im_end|>", "ĀĀ"]
    metadata = {
        "general.architecture": architecture,
        **{f"{architecture}.{key}": value for key, value in own.items()},
        "general.sampling.temp": 0.5,
        "tokenizer.chat_template": TEMPLATE,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": tokens + [f"[PAD{i}]" for i in range(len(tokens), config.vocab_size)],
        "tokenizer.ggml.token_type": [1] * 256 + [3, 3, 1] + [5] * (config.vocab_size - len(tokens)),
        "tokenizer.ggml.merges": ["Ā Ā"],
        "tokenizer.ggml.eos_token_id": END,
        "tokenizer.ggml.add_bos_token": False,
    }
    return metadata, tensors


def write(path, metadata, tensors):
    writer = gguf.GGUFWriter(path, metadata["general.architecture"])
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        if key != "general.architecture":
            writer.add_key_value(key, value, kind)
    for name, tensor in tensors.items():
        writer.add_tensor(name, np.ascontiguousarray(tensor))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def quantize(path, kind):
    small = path.with_name(f"{kind}.gguf")
    llama_cpp("quantize", path, small, kind, 1)
    return small


def take_weights(model, path):
    """Gives the model each matrix that the file has narrow, as gguf's dequantizer reads it."""
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, parameter in model.named_parameters():
        for key, places in _moved(model, name, np.arange(parameter.numel()).reshape(parameter.shape)).items():
            if (kind := tensors[key].tensor_type).name != "F32":
                parameter.numpy().reshape(-1)[places] = gguf.dequantize(tensors[key].data, kind)
    return {tensor.tensor_type.name for tensor in tensors.values()}
