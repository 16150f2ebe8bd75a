"""Two programs that share a cache of keys and values, and the tokens that it holds.

One reads a block of tokens and the other a single one. Each takes int32 [tokens..., start, last]: the tokens
go to the cache from row `start` on, and `last` is the index among them of the text's last token, which may
lie past their end. If it does not, the program gives the likeliest token after that one, or -1 if the logits
are not finite, and those logits.

With recurrent state they take [tokens..., source, target, count, start, last]. The state in the slot `source`
takes in the first `count` tokens, and goes to the slot `target`.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._runtime import model as models
from ..._runtime.device import Device
from ..._runtime.info import ParsedModel, open_model
from ...errors import LimitError, UnsupportedError
from .._model_cache import GRAPH_FILE, Facts, is_recurrent
from .snapshots import Snapshots

# On a GPU a block takes about as long as one single step for each so many of its tokens.
_TOKENS_PER_STEP = 32


def open_program(folder: Path, facts: Facts, context: int, tokens: int, **options: Any) -> ParsedModel:
    """The one that reads so many tokens. The options are those of `open_model`."""
    shapes = {"words": [tokens + (5 if is_recurrent(facts.state) else 2)], **facts.shapes(context)}
    state = [(name, f"{name}.next") for name in facts.state]
    return open_model(folder / GRAPH_FILE, dtype=facts.dtype, shapes=shapes, state=state, **options)


class Decoder:
    def __init__(self, folder: Path, facts: Facts, context: int, block: int, device: Device) -> None:
        self.block_size, limits = min(block, context), dict(device._limits)
        program = partial(open_program, folder, facts, context, limits=limits, only_loads=True)
        self.step = models.load(program(1), device)
        self.block = models.load(program(self.block_size), share=self.step)
        self.context = context
        self.tokens_read = 0
        self._cached: list[int] = []
        self._snapshots = Snapshots() if is_recurrent(facts.state) else None
        self._thresholds, self._thresholds_passed = facts.thresholds, 0
        self._lock = threading.Lock()

    def next_token(
        self, tokens: list[int], choose: Callable[[NDArray[Any]], int] | None, check: Callable[[], None]
    ) -> int:
        """The one that `choose` takes from the logits, or else the likeliest. `check` precedes each run."""
        best, *logits = self._after(tokens, choose is not None, check)
        return choose(*logits) if choose else int(best[0])

    def logits(self, tokens: list[int]) -> NDArray[np.float32]:
        return self._after(tokens, True, lambda: None)[1].astype(np.float32)

    def forget(self) -> None:
        with self._lock:
            self._cached.clear()

    def require_room(self, count: int) -> None:
        if count > self.context:
            raise LimitError(f"the context is full: it holds {self.context} tokens, and {count} are needed")

    def _after(self, tokens: list[int], with_logits: bool, check: Callable[[], None]) -> list[NDArray[Any]]:
        self.require_room(len(tokens))
        with self._lock:
            if (passed := bisect_left(self._thresholds, len(tokens))) != self._thresholds_passed:
                self._cached, self._thresholds_passed = [], passed
            # The last token is read even if it is cached, since its logits are not.
            common, snapshots = min(_common_length(tokens, self._cached), len(tokens) - 1), self._snapshots
            del self._cached[snapshots.rewind(common, len(tokens)) if snapshots else common :]
            while True:
                check()
                model, start, piece, words = self._next_run(tokens)
                # An interrupted run must leave no row counted that it may have written.
                del self._cached[start:]
                with model._running(words) as outputs:
                    self._cached += piece
                    if snapshots:
                        snapshots.fill(len(self._cached))
                    self.tokens_read += len(piece)
                    if len(self._cached) == len(tokens):
                        results = outputs.all() if with_logits else [outputs.first()]
                        self._require_finite(int(results[0][0]))
                        return results

    def _next_run(self, tokens: list[int]) -> tuple[models.Model, int, list[int], NDArray[Any]]:
        """The program, where it starts, the tokens that it reads, and its words."""
        done, snapshots = len(self._cached), self._snapshots
        end = snapshots.stop(done, len(tokens)) if snapshots else len(tokens)
        # A block that would pass the context's end starts earlier, which recurrent state cannot.
        model, size, start = self.block, self.block_size, min(done, self.context - self.block_size)
        if end - done <= max(size // _TOKENS_PER_STEP, 1) or (snapshots and start < done):
            model, size, start = self.step, 1, done
        piece = tokens[start : min(start + size, end)]
        # No token sees the rows that the padding writes, until they are written again.
        padding = [piece[-1]] * (size - len(piece))
        slots = (*snapshots.take(start), len(piece)) if snapshots else ()
        words = np.array([*piece, *padding, *slots, start, len(tokens) - 1 - start], np.int32)
        return model, start, piece, words

    def _require_finite(self, best: int) -> None:
        if best >= 0:
            return
        # A NaN in the cache would spread even from a masked row.
        self._cached.clear()
        self.step.reset()
        raise UnsupportedError('the model overflows, and its logits are not finite; try dtype="float32"')


def _common_length(a: list[int], b: list[int]) -> int:
    a, b = sorted((a, b), key=len)
    return len(a) if a == b[: len(a)] else next(i for i in range(len(a)) if a[i] != b[i])
