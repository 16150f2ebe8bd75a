"""The configuration of the model in a GGUF file.

For most architectures transformers drops settings without a word, rotary scaling and the size of a head among
them. So those are read here, and a file with a setting that nothing reads is refused.
"""

from pathlib import Path
from typing import Any

import transformers

from ...errors import UnsupportedError

_MODEL_TYPES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3moe": "qwen3_moe",
    "gemma2": "gemma2",
    "gemma3": "gemma3_text",
    "phi3": "phi3",
}
# transformers reads all their settings but rotary scaling.
_READ_BY_TRANSFORMERS = ("lfm2", "qwen35", "qwen35moe")
# The tensors' shapes show these, or they change nothing.
_IGNORED = {
    "vocab_size",
    "attention.value_length",
    "expert_shared_feed_forward_length",
    "rope.scaling.finetuned",
}
# The only Gemmas whose scores are not scaled by the size of a head. No setting says so.
_LAYERS_OF_GEMMA_27B = {"gemma2": 46, "gemma3": 62}
_ORIGINAL = "original_max_position_embeddings"


def read_config(path: Path, architecture: str, settings: dict[str, Any], tensors: dict[str, Any]) -> Any:
    """`settings` are those under the architecture's name. It takes the rotary tables out of `tensors`."""
    settings = {key: value for key, value in settings.items() if key not in _IGNORED}
    if architecture in _READ_BY_TRANSFORMERS:
        config = transformers.AutoConfig.from_pretrained(path.parent, gguf_file=path.name)
        unread = [key for key in settings if key.startswith("rope.scaling.")]
    elif architecture in _MODEL_TYPES:
        config = transformers.AutoConfig.for_model(**_options(architecture, settings, tensors))
        unread = list(settings)
    else:
        known = ", ".join(sorted([*_MODEL_TYPES, *_READ_BY_TRANSFORMERS]))
        raise UnsupportedError(f"its architecture is {architecture!a}, which is none of {known}")
    if unread:
        raise UnsupportedError(f"its setting {unread[0]!a} is not supported")
    return config


def _options(architecture: str, settings: dict[str, Any], tensors: dict[str, Any]) -> dict[str, Any]:
    """It takes what it reads out of `settings`."""
    take = settings.pop
    width, heads, layers = take("embedding_length"), take("attention.head_count"), take("block_count")
    head = take("attention.key_length", width // heads)
    options = {
        "model_type": _MODEL_TYPES[architecture],
        "vocab_size": int(tensors["token_embd.weight"].shape[1]),
        "tie_word_embeddings": "output.weight" not in tensors,
        "hidden_size": width,
        "intermediate_size": take("feed_forward_length"),
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": take("attention.head_count_kv", heads),
        "head_dim": head,
        "rms_norm_eps": take("attention.layer_norm_rms_epsilon"),
        "attention_bias": "blk.0.attn_output.bias" in tensors,
        "max_position_embeddings": take("context_length"),
        **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id")),
    }
    rope = options["rope_parameters"] = _rope(settings, tensors, options["max_position_embeddings"])
    if architecture == "phi3":
        rope["partial_rotary_factor"] = take("rope.dimension_count", head) / head
        options["sliding_window"] = take("attention.sliding_window", 0) or None
        # Its configuration has this in two places.
        options[_ORIGINAL] = rope.get(_ORIGINAL, options["max_position_embeddings"])
    elif settings.get("rope.dimension_count") == head:
        take("rope.dimension_count")

    if architecture in ("llama", "qwen3moe"):
        experts, used = take("expert_count", 0), take("expert_used_count", 0)
        if architecture == "qwen3moe":
            options |= {"moe_intermediate_size": take("expert_feed_forward_length"), "norm_topk_prob": True}
            options |= {"num_experts": experts, "num_experts_per_tok": used}
        elif experts:
            options |= {"model_type": "mixtral", "num_local_experts": experts, "num_experts_per_tok": used}

    if architecture in _LAYERS_OF_GEMMA_27B:
        options["query_pre_attn_scalar"] = (
            width // heads if layers == _LAYERS_OF_GEMMA_27B[architecture] else head
        )
        options["sliding_window"] = take("attention.sliding_window")
        options["final_logit_softcapping"] = take("final_logit_softcapping", None) or None
    if architecture == "gemma2":
        options["attn_logit_softcapping"] = take("attn_logit_softcapping")
    if architecture == "gemma3":
        local = {"rope_type": "default", "rope_theta": take("rope.freq_base_swa", 10000.0)}
        options["rope_parameters"] = {"full_attention": rope, "sliding_attention": local}
    return options


def _rope(settings: dict[str, Any], tensors: dict[str, Any], context: int) -> dict[str, Any]:
    take = settings.pop
    rope = {"rope_type": "default", "rope_theta": take("rope.freq_base", 10000.0)}
    original = take("rope.scaling.original_context_length", context)
    if "rope_freqs.weight" in tensors or "rope_factors_long.weight" in tensors:
        # Llama 3's scaling is a divisor for each frequency: LongRoPE with one table for all lengths.
        if "rope_freqs.weight" in tensors:
            short = long = tensors.pop("rope_freqs.weight")
            original = context
        else:
            short, long = (tensors.pop(f"rope_factors_{length}.weight") for length in ("short", "long"))
        if settings.get("rope.scaling.type") in ("none", "longrope"):
            take("rope.scaling.type")
        return rope | {
            "rope_type": "longrope",
            "short_factor": short.data.tolist(),
            "long_factor": long.data.tolist(),
            "factor": context / original,
            "attention_factor": take("rope.scaling.attn_factor", 1.0),
            _ORIGINAL: original,
        }
    factor = take("rope.scaling.factor", take("rope.scale_linear", 1.0))
    kind = take("rope.scaling.type", "linear")
    if kind == "none" or factor in (0, 1):
        return rope
    if kind == "linear":
        return rope | {"rope_type": kind, "factor": factor}
    if kind != "yarn":
        raise UnsupportedError(f"its rotary scaling {kind!a} is not supported")
    fast, slow = take("rope.scaling.yarn_beta_fast", 32.0), take("rope.scaling.yarn_beta_slow", 1.0)
    return rope | {
        "rope_type": kind,
        "factor": factor,
        "beta_fast": fast,
        "beta_slow": slow,
        _ORIGINAL: original,
    }
