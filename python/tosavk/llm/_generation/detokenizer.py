"""Turns tokens into text as they come. The parts add up to what decoding all of them gives."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...errors import LimitError

# A tokenizer with byte fallback decodes a run of these as a whole, and one stray byte spoils all of the run.
_BYTE_TOKEN = re.compile("<0x[0-9A-Fa-f]{2}>")


def detokenize(
    tokenizer: Any, prompt: list[int], tokens: Iterator[int], keeps_special: bool = False
) -> Iterator[str]:
    """`tokenizer` is from the `tokenizers` library. Text waits while a later token could change it."""
    added = {} if keeps_special else tokenizer.get_added_tokens_decoder()
    special = {token for token, each in added.items() if each.special}
    decode = tokenizer.decoder.decode if tokenizer.decoder else " ".join

    def spellings(ids: Iterable[int]) -> Iterator[str]:
        return filter(None, (tokenizer.id_to_token(token) for token in ids if token not in special))

    def waiting_text() -> str:
        return str(decode(before + waiting)[len(decode(before)) :])

    # A leading space depends on the token before. The prompt's characters are whole, so a letter can stand
    # for its last byte, which must not join a run of new ones.
    before = ["a" if _BYTE_TOKEN.fullmatch(last) else last for last in [*spellings(prompt)][-1:]]
    waiting: list[str] = []
    full = None
    try:
        for spelling in spellings(tokens):
            waiting.append(spelling)
            if _BYTE_TOKEN.fullmatch(spelling) or (text := waiting_text()).endswith("\ufffd"):
                continue
            before, waiting = [spelling], []
            if text:
                yield text
    except LimitError as error:
        full = error
    if text := waiting_text():
        yield text
    if full:
        raise full
