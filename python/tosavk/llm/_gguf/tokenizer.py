"""The tokenizer of a GGUF file, and how the file says to generate."""

import json
from pathlib import Path
from typing import Any

import transformers
from tokenizers import Tokenizer, pre_tokenizers
from transformers.integrations.gguf.gguf_tokenizer_mapping import GGUF_PRE_TOKENIZER_SPLITS as _SPLITS

from ...errors import UnsupportedError

# A byte-level vocabulary names its pre-tokenizer, and transformers takes any that it does not know for
# GPT-2's. That is right for the first of these, and for the second once each digit is set apart.
_CUT_AS_GPT2 = ("gpt-2", "olmo", "mpt")
_CUT_AT_DIGITS = ("smollm", "starcoder", "refact", "command-r")
# With these a word that is a token stays whole, and a text has a start token unless the file says otherwise.
_LIKE_LLAMA_3 = "llama3 llama-v3 llama-bpe falcon3 falcon-h1 pixtral midm-2.0 lfm2 jina-v5-nano tekken"
# A file names one or two tokens that end a text. llama.cpp knows the others by their spelling.
_ENDS = "<|endoftext|> <|end_of_text|> <|im_end|> <|eot_id|> <|eom_id|> <|end|> <end_of_turn> <eos>"
_SAMPLING = {
    "temp": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "penalty_repeat": "repetition_penalty",
}


def read_tokenizer(path: Path, metadata: dict[str, Any]) -> Any:
    kind, cut = metadata["tokenizer.ggml.model"], metadata.get("tokenizer.ggml.pre")
    if kind != "llama" and (kind != "gpt2" or cut not in (*_SPLITS, *_CUT_AS_GPT2, *_CUT_AT_DIGITS)):
        raise UnsupportedError(f"its tokenizer, {kind!a} with the pre-tokenizer {cut!a}, is not supported")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(path.parent, gguf_file=path.name)
    core = tokenizer.backend_tokenizer
    if cut in _CUT_AT_DIGITS:
        core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), core.pre_tokenizer])
    if cut in _LIKE_LLAMA_3.split():
        core.model.ignore_merges = True
        tokenizer.add_bos_token = metadata.get("tokenizer.ggml.add_bos_token", True)
    is_spaced = metadata.get("tokenizer.ggml.add_space_prefix", True)
    if not is_spaced and isinstance(core.pre_tokenizer, pre_tokenizers.Metaspace):
        core.pre_tokenizer.prepend_scheme = "never"
    # transformers adds GPT-2's end token to a vocabulary that lacks it, but the model has no row for that.
    description, size = json.loads(core.to_str()), core.get_vocab_size(with_added_tokens=False)
    description["added_tokens"] = [token for token in description["added_tokens"] if token["id"] < size]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(description)),
        chat_template=tokenizer.chat_template,
        **tokenizer.special_tokens_map,
    )


def read_generation_config(metadata: dict[str, Any], tokenizer: Any) -> Any:
    added = tokenizer.get_added_vocab()
    ends: set[Any] = {metadata.get(f"tokenizer.ggml.{name}_token_id") for name in ("eos", "eot", "eom")}
    ends |= {added.get(spelling) for spelling in _ENDS.split()}
    given = {name: metadata.get(f"general.sampling.{key}") for key, name in _SAMPLING.items()}
    sampling = {name: value for name, value in given.items() if value is not None}
    samples = sampling.keys() - {"repetition_penalty"} and sampling.get("temperature") != 0
    return transformers.GenerationConfig(
        eos_token_id=sorted(ends - {None}), do_sample=bool(samples), **sampling
    )
