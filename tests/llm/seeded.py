"""Small Hugging Face models with seeded weights, and what PyTorch generates with any model."""

import torch
import transformers

from tests.llm.tokenizing import byte_tokenizer

PROMPT = "Twenty-one bytes long"
SIZES = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 512,
    # With the usual 0.02, so small a model repeats one token.
    "initializer_range": 0.2,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}
# Gemma's window is shorter than the text, so that it shows.
OWN_SIZES = {
    "gemma3_text": {
        "sliding_window": 24,
        "layer_types": ["sliding_attention", "full_attention"],
        "tie_word_embeddings": False,
    }
}


def write_model(kind, folder, **sizes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | OWN_SIZES.get(kind, {}) | sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return model


@torch.no_grad()
def greedy_tokens(model, prompt, count):
    """With no cache, and past any token that ends a text."""
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(model(torch.tensor([tokens]), use_cache=False).logits[0, -1].argmax()))
    return tokens[len(prompt) :]
