"""From text to tokens, through the decoder, and back."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ._generation.decoder import Decoder
from ._generation.generation import Generation, Speed
from ._generation.options import OPTION_NAMES, resolve
from ._generation.prompts import chat_tokens, text_tokens


class LanguageModel:
    """A model from `load`. Its cache holds one text, whose start each call reuses as far as it can.

    The methods that generate take the options `max_tokens`, `temperature`, `top_k`, `top_p`, `min_p`,
    `repetition_penalty`, `presence_penalty`, `frequency_penalty`, `logit_bias`, `stop` and `seed`. Their
    defaults come from `generation_config`. They raise LimitError if the context fills up before they end.
    """

    def __init__(
        self,
        decoder: Decoder,
        tokenizer: Any,
        stop_tokens: Iterable[int],
        vocabulary: int,
        generation_config: Mapping[str, Any] | None = None,
        model_type: str = "",
    ) -> None:
        self.tokenizer = tokenizer
        self.stop_tokens = set(stop_tokens)
        self.generation_config = dict(generation_config or {})
        self.context = decoder.context
        self.device = decoder.step.device
        self.speed = Speed()  # Of the latest generation, so far.
        self._decoder = decoder
        self._vocabulary = vocabulary
        self._model_type = model_type

    def generate(self, prompt: str, **options: Any) -> Iterator[str]:
        """Yields the text that follows `prompt`, as it comes."""
        return self._prepare(text_tokens(self.tokenizer, prompt), options).text(
            self.tokenizer, continues=True
        )

    def chat(self, messages: Sequence[Mapping[str, Any]], **options: Any) -> Iterator[str]:
        """Yields the answer to `messages`, which are such as {"role": "user", "content": "Hello"}.

        Other arguments than the options go to the chat template, such as `tools` and `enable_thinking`.
        """
        arguments = {name: options.pop(name) for name in options.keys() - OPTION_NAMES}
        tokens = chat_tokens(self.tokenizer, messages, arguments)
        return self._prepare(tokens, options).text(self.tokenizer, continues=False)

    def generate_tokens(self, prompt: Iterable[int], **options: Any) -> Iterator[int]:
        """Yields the tokens that follow those of `prompt`."""
        if options.get("stop"):
            raise InputError("`stop` is for text; add a token to `model.stop_tokens` instead")
        return self._prepare(prompt, options).tokens()

    def logits(self, tokens: Iterable[int]) -> NDArray[np.float32]:
        """Those of the token after `tokens`."""
        return self._decoder.logits(self._checked(tokens))

    def _checked(self, prompt: Iterable[int]) -> list[int]:
        tokens = [operator.index(token) for token in prompt]
        if not tokens:
            raise InputError("the prompt has no token")
        self._require_known(tokens, "the prompt")
        self._decoder.require_room(len(tokens))
        return tokens

    def _require_known(self, tokens: Iterable[int], what: str) -> None:
        if not all(0 <= token < self._vocabulary for token in tokens):
            raise InputError(f"{what} has a token outside the model's {self._vocabulary}")

    def _prepare(self, prompt: Iterable[int], given: Mapping[str, Any], *, fills: bool = False) -> Generation:
        """Refuses bad arguments at once. One that `fills` the context ends there at the latest."""
        tokens = self._checked(prompt)
        room = self.context + 1 - len(tokens) if fills else None
        options = resolve(given, self.generation_config, len(tokens), room)
        self._require_known(options.logit_bias, "logit_bias")
        generation = Generation(self._decoder, tokens, options, self.generation_config, self.stop_tokens)
        self.speed = generation.speed
        return generation
