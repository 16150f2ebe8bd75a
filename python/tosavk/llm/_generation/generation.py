"""One generation: the loop over its tokens, and why it ended."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import LimitError
from .decoder import Decoder
from .detokenizer import detokenize
from .options import Options
from .sampling import Sampler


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


class Generation:
    """It runs once, as `tokens` or as `text`."""

    def __init__(
        self,
        decoder: Decoder,
        prompt: list[int],
        options: Options,
        config: Mapping[str, Any],
        ends: Collection[int],
    ) -> None:
        self.prompt = prompt
        self.speed = Speed()
        self.count = 0  # Of new tokens, with the one that ends a text.
        self.is_cut_short = False  # By `max_tokens`.
        self.check: Callable[[], None] = lambda: None  # Called before each run, and raises to give up.
        self._decoder, self._options, self._ends = decoder, options, ends
        self._sampler = Sampler(options, config, prompt, ends)

    def tokens(self) -> Iterator[int]:
        decoder, sampler, speed = self._decoder, self._sampler, self.speed
        choose = sampler.choose if sampler.needs_logits else None
        while self.count < self._options.max_tokens:
            start, read = time.perf_counter(), decoder.tokens_read
            token = decoder.next_token(sampler.tokens, choose, self.check)
            sampler.append(token)
            seconds = time.perf_counter() - start
            if self.count == 0:
                speed.prompt_tokens, speed.prompt_seconds = decoder.tokens_read - read, seconds
            else:
                speed.later_tokens += 1
                speed.later_seconds += seconds
            self.count += 1
            if token in self._ends:
                return
            yield token
        self.is_cut_short = True

    def text(self, tokenizer: Any, *, continues: bool, keeps_special: bool = False) -> Iterator[str]:
        """A text that `continues` the prompt may start with a space, where an answer would not."""
        before = self.prompt if continues else []
        pieces = detokenize(tokenizer.backend_tokenizer, before, self.tokens(), keeps_special)
        return self._until(self._options.stops, pieces) if self._options.stops else pieces

    def _until(self, stops: Sequence[str], pieces: Iterator[str]) -> Iterator[str]:
        """Ends before the first of `stops` to be complete. Text waits while it could be the start of one."""
        held = ""
        try:
            for piece in pieces:
                held += piece
                if found := [(at + len(stop), at) for stop in stops if (at := held.find(stop)) >= 0]:
                    held, self.is_cut_short = held[: min(found)[1]], False
                    break
                free = next(i for i in range(len(held) + 1) if any(s.startswith(held[i:]) for s in stops))
                if free:
                    yield held[:free]
                    held = held[free:]
        except LimitError:
            if held:
                yield held
            raise
        if held:
            yield held
