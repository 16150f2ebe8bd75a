"""Chooses tokens from logits as transformers' processors would. python/sampling.cpp does the arithmetic."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ... import _native
from ..._runtime import arrays
from ...errors import InputError
from .options import Options

_BAN = -math.inf


class Sampler:
    """For one generation. Its work for each token does not grow with the text, but for penalties."""

    def __init__(
        self, options: Options, config: Mapping[str, Any], prompt: Sequence[int], ends: Collection[int]
    ) -> None:
        self.tokens: list[int] = []  # The prompt, and then what was appended.
        self._options, self._start = options, len(prompt)
        seed = int(np.random.SeedSequence(options.seed).generate_state(1, np.uint64)[0])
        top_k = options.top_k if options.top_k < 2**32 else 0
        self._native = _native.Sampler(
            options.temperature, top_k, options.top_p, options.min_p, options.repetition_penalty, seed
        )
        self._penalized: set[int] = set()
        self._generated: set[int] = set()

        self._ngram: int = config.get("no_repeat_ngram_size") or 0
        self._first_bans = [(token, _BAN) for token in config.get("begin_suppress_tokens") or ()]
        self._end_bans = [(token, _BAN) for token in ends]
        least_new = config.get("min_new_tokens")
        self._least_length = (config.get("min_length") or 0) if least_new is None else len(prompt) + least_new
        forced = config.get("forced_eos_token_id")
        self._forced_last: int | None = min(forced) if isinstance(forced, list) else forced

        # By the length of a text's ending, and then by that ending, the biases for the token after it.
        self._after: dict[int, dict[tuple[int, ...], dict[int, float]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        bad_words = config.get("bad_words_ids") or ()
        sequences = [
            *(config.get("sequence_bias") or ()),
            *((word, _BAN) for word in bad_words if len(word) > 1 or word[0] not in ends),
            *(([token], _BAN) for token in config.get("suppress_tokens") or ()),
            *(([token], bias) for token, bias in options.logit_bias.items()),
        ]
        for (*ending, token), bias in sequences:
            if ending:
                self._after[len(ending)][tuple(ending)][token] = bias
            else:
                self._native.bias(token, bias)

        has_penalty = options.repetition_penalty != 1 or options.presence_penalty or options.frequency_penalty
        has_ban = self._ngram or self._first_bans or self._least_length > len(prompt)
        # If not, the likeliest token will do, which the device finds.
        self.needs_logits = bool(
            options.temperature or has_penalty or has_ban or sequences or forced is not None
        )
        if self.needs_logits:
            for token in prompt:
                self.append(token)
        else:
            self.tokens += prompt

    def append(self, token: int) -> None:
        options, tokens = self._options, self.tokens
        tokens.append(token)
        if options.repetition_penalty != 1 and token not in self._penalized:
            self._penalized.add(token)
            self._native.penalize(token)
        if 0 < self._ngram <= len(tokens):
            self._after[self._ngram - 1][tuple(tokens[-self._ngram : -1])][token] = _BAN
        if (options.presence_penalty or options.frequency_penalty) and len(tokens) > self._start:
            presence = 0 if token in self._generated else options.presence_penalty
            self._generated.add(token)
            self._native.bias(token, -presence - options.frequency_penalty)

    def choose(self, logits: arrays.Array) -> int:
        length = len(self.tokens)
        if self._forced_last is not None and length + 1 == self._start + self._options.max_tokens:
            return self._forced_last
        biases: list[tuple[int, float]] = []
        if length == self._start:
            biases += self._first_bans
        if length < self._least_length:
            biases += self._end_bans
        for size, endings in self._after.items():
            biases += endings.get(tuple(self.tokens[max(length - size, 0) :]), {}).items()
        token = self._native.choose(arrays.to_native(logits, "the logits"), biases)
        if token is None:
            raise InputError("the model's generation_config bans every token that could come next")
        return token
