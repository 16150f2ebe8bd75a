"""From text to tokens, through the decoder, and back."""

import operator
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ._decoder import Decoder
from ._detokenizing import detokenize
from ._sampling import Sampler


@dataclass
class Speed:
    """Of one generation. The first new token comes with the prompt, and counts towards that."""

    prompt_tokens: int = 0  # Those that were not in the cache.
    prompt_seconds: float = 0
    later_tokens: int = 0
    later_seconds: float = 0

    def __str__(self) -> str:
        def rate(tokens: int, seconds: float) -> str:
            return f"{tokens} at {tokens / seconds if seconds else 0:.1f} tokens a second"

        prompt, later = (
            rate(self.prompt_tokens, self.prompt_seconds),
            rate(self.later_tokens, self.later_seconds),
        )
        return f"read {prompt}, wrote {later}"


class LanguageModel:
    """A model from `load`. Its cache holds one text, whose start each call reuses as far as it can.

    The methods that generate are greedy unless `temperature` is above zero. They end after `max_tokens` or at
    a token that ends a text, and raise LimitError if the context fills up first.
    """

    def __init__(self, decoder: Decoder, tokenizer: Any, stop_tokens: Iterable[int], vocabulary: int) -> None:
        self.tokenizer = tokenizer
        self.stop_tokens = set(stop_tokens)
        self.context = decoder.context
        self.device = decoder.step.device
        self.speed = Speed()  # Of the latest generation, so far.
        self._decoder = decoder
        self._vocabulary = vocabulary

    def generate(
        self,
        prompt: str,
        *,
        max_tokens: int = 256,
        temperature: float = 0,
        top_p: float = 1,
        seed: int | None = None,
    ) -> Iterator[str]:
        """Yields the text that follows `prompt`, as it comes."""
        if not isinstance(prompt, str):
            raise InputError(f"the prompt is a {type(prompt).__name__}, not a str")
        tokens = self.tokenizer(prompt, verbose=False).input_ids
        new = self._start(tokens, max_tokens, Sampler(temperature, top_p, seed))
        return detokenize(self.tokenizer.backend_tokenizer, tokens, new)

    def chat(
        self,
        messages: Sequence[Mapping[str, str]],
        *,
        max_tokens: int = 256,
        temperature: float = 0,
        top_p: float = 1,
        seed: int | None = None,
    ) -> Iterator[str]:
        """Yields the answer to `messages`, which are such as {"role": "user", "content": "Hello"}."""
        if self.tokenizer.chat_template is None:
            raise InputError("the model has no chat template; use `generate`")
        if not messages or not all(
            isinstance(m, Mapping) and {"role", "content"} <= m.keys() for m in messages
        ):
            raise InputError('messages must be a list such as [{"role": "user", "content": "Hello"}]')
        text = self.tokenizer.apply_chat_template(list(messages), add_generation_prompt=True, tokenize=False)
        tokens = self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        new = self._start(tokens, max_tokens, Sampler(temperature, top_p, seed))
        return detokenize(self.tokenizer.backend_tokenizer, [], new)

    def generate_tokens(
        self,
        prompt: Iterable[int],
        *,
        max_tokens: int = 256,
        temperature: float = 0,
        top_p: float = 1,
        seed: int | None = None,
    ) -> Iterator[int]:
        """Yields the tokens that follow those of `prompt`."""
        return self._start(prompt, max_tokens, Sampler(temperature, top_p, seed))

    def logits(self, tokens: Iterable[int]) -> NDArray[np.float32]:
        """Those of the token after `tokens`."""
        return self._decoder.logits(self._checked(tokens))

    def _checked(self, prompt: Iterable[int]) -> list[int]:
        tokens = [operator.index(token) for token in prompt]
        if not tokens:
            raise InputError("the prompt has no token")
        if min(tokens) < 0 or max(tokens) >= self._vocabulary:
            raise InputError(f"the prompt has a token outside the model's {self._vocabulary}")
        self._decoder.require_room(len(tokens))
        return tokens

    def _start(self, prompt: Iterable[int], max_tokens: int, sampler: Sampler) -> Iterator[int]:
        """No generator itself, so that bad arguments are refused at once."""
        if operator.index(max_tokens) < 0:
            raise InputError(f"max_tokens must be zero or more, not {max_tokens}")
        return self._continue(self._checked(prompt), max_tokens, sampler)

    def _continue(self, tokens: list[int], max_tokens: int, sampler: Sampler) -> Iterator[int]:
        decoder, speed = self._decoder, Speed()
        self.speed = speed
        for count in range(max_tokens):
            start, read = time.perf_counter(), decoder.tokens_read
            token = decoder.best(tokens) if sampler.is_greedy else sampler.choose(decoder.logits(tokens))
            if count == 0:
                speed.prompt_tokens, speed.prompt_seconds = (
                    decoder.tokens_read - read,
                    time.perf_counter() - start,
                )
            else:
                speed.later_tokens += 1
                speed.later_seconds += time.perf_counter() - start
            if token in self.stop_tokens:
                return
            tokens.append(token)
            yield token
