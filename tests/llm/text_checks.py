"""Prompts, stop strings, and streamed text against decoding all the tokens at once."""

import numpy as np
import pytest
import tosavk
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from tosavk.llm._generation.detokenizer import detokenize

from tests.llm.scripted import scripted
from tests.llm.tokenizing import byte_tokenizer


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


def test_text_ends_before_the_first_stop_string_and_waits_only_while_one_may_be_starting():
    model = scripted("a<b<<é>c<d>")
    assert list(model.generate("x", stop=["<d>", "<é>"])) == ["a", "<b", "<"]
    assert model._decoder.runs == len("a<b<<é>".encode())
    assert list(model.generate("x", stop="<d>!"))[-2:] == ["c", "<d>"]
    model.generation_config["stop_strings"] = "b"
    assert "".join(model.generate("x")) == "a<"
    assert "".join(model.generate("x", stop=[], max_tokens=4)) == "a<b<"


def test_text_that_waited_for_a_stop_string_comes_before_a_full_context():
    parts = []
    with pytest.raises(tosavk.LimitError):
        parts.extend(scripted("abcd").generate("x" * 1999, stop="bc"))
    assert parts == ["a", "b"]


def test_a_prompt_has_one_start_token():
    model = scripted("")
    model.tokenizer.add_special_tokens({"bos_token": "<s>"})
    model._vocabulary += 1
    start = [("<s>", model.tokenizer.bos_token_id)]
    model.tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, start)
    for prompt in "aa", "<s>aa", "", "<s>":
        list(model.generate(prompt))
    model.tokenizer.chat_template = "{{ bos_token }}{{ messages[0].content }}"
    list(model.chat([{"role": "user", "content": "aa"}]))
    assert model._decoder.prompts == ["<s>aa", "<s>aa", "<s>", "<s>", "<s>aa"]


def test_other_arguments_go_to_the_chat_template_if_it_knows_them():
    model, messages = scripted("Hi"), [{"role": "user", "content": "a"}]
    assert "".join(model.chat(messages, tools=[{"name": "f"}], enable_thinking=True, max_tokens=1)) == "H"
    assert model._decoder.prompts == ['[{"name": "f"}]\nuser: a\n<|im_start|>assistant\n<think>']
    model.tokenizer.chat_template = "{{ messages[0].content }} chat_template"
    assert "".join(model.chat(messages, tools=[], enable_thinking=False)) == "Hi"
    for name in "temprature", "tools", "chat_template":
        with pytest.raises(tosavk.InputError, match=f"'{name}' is neither"):
            model.chat(messages, **{name: "1"})
