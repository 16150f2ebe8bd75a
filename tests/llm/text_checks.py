"""Streamed text, against decoding all the tokens at once."""

import numpy as np
import pytest
import tosavk
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from tosavk.llm._detokenizing import detokenize

from tests.llm.seeded import byte_tokenizer


def with_byte_fallback():
    """As Llama 2 and Phi-3 have."""
    names = [f"<0x{byte:02X}>" for byte in range(256)] + ["▁", "▁a", "b", "▁c"]
    tokenizer = Tokenizer(models.BPE({name: i for i, name in enumerate(names)}, [], byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    return tokenizer


def of_words(names, decoder):
    tokenizer = Tokenizer(models.WordLevel({name: i for i, name in enumerate(names)}, names[0]))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoder
    return tokenizer


TOKENIZERS = {
    "bytes": lambda: byte_tokenizer().backend_tokenizer,
    "fallback": with_byte_fallback,
    "metaspace": lambda: of_words(["▁a", "b", "▁", "▁c"], decoders.Metaspace()),
    "wordpiece": lambda: of_words(["a", "##b", ".", "c"], decoders.WordPiece()),
    "suffix": lambda: of_words(["a</w>", "b", "c</w>"], decoders.BPEDecoder()),
    "plain": lambda: of_words(["a", "b"], None),
}


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_random_tokens_stream_as_they_decode(kind):
    tokenizer, random = TOKENIZERS[kind](), np.random.default_rng(0)
    tokenizer.add_special_tokens(["<s>"])
    size = tokenizer.get_vocab_size()
    # Whole characters, their single bytes, words, the special token, and one that only the model has.
    runs = [tokenizer.encode(text).ids for text in ("é", "語", "🙂", "\ufffd", "\n")]
    runs += [[token] for run in runs for token in run]
    runs += [[token] for token in range(max(size - 5, 0), size + 1)]
    for prompt in ([], tokenizer.encode("a b").ids, [*tokenizer.encode("b").ids, size - 1]):
        for _ in range(300):
            tokens = [token for pick in random.integers(len(runs), size=8) for token in runs[pick]]
            text = "".join(detokenize(tokenizer, prompt, iter(tokens)))
            assert tokenizer.decode(prompt) + text == tokenizer.decode(prompt + tokens)


@pytest.mark.parametrize("kind", ["bytes", "fallback"])
@pytest.mark.parametrize("prompt", ["b\ufffd", "bé"])
def test_the_prompts_last_character_stays_out_of_the_new_text(kind, prompt):
    tokenizer = TOKENIZERS[kind]()
    ids = tokenizer.encode(prompt).ids
    *_, lead, trail, space, letter = tokenizer.encode("é b").ids

    def text(*tokens):
        return "".join(detokenize(tokenizer, ids, iter(tokens)))

    assert text(space, letter) == " b"
    assert text(lead, trail) == "é"
    assert text(trail, letter) == "\ufffdb"


def test_text_comes_as_soon_as_it_is_certain_and_all_of_it_before_a_full_context():
    def tokens():
        yield from (257, 0xC3, 0xA9, 258, 0xC3, 0xA9)
        raise tosavk.LimitError("full")

    parts = []
    with pytest.raises(tosavk.LimitError):
        parts.extend(detokenize(with_byte_fallback(), [], tokens()))
    assert parts == ["a", "éb", "é"]
