"""Chooses a token from the logits."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

# Sorting a whole vocabulary takes longer than a step, and most of the time so many tokens make up `top_p`.
_LIKELY_ENOUGH = 256


class Sampler:
    def __init__(self, temperature: float, top_p: float, seed: int | None) -> None:
        if not 0 <= temperature < math.inf:
            raise InputError(f"temperature must be zero or more, not {temperature}")
        if not 0 < top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, not {top_p}")
        if seed is not None and operator.index(seed) < 0:
            raise InputError(f"seed must be zero or more, not {seed}")
        self.is_greedy = temperature == 0
        self._temperature, self._top_p = temperature, top_p
        self._random = np.random.default_rng(seed)

    def choose(self, logits: NDArray[Any]) -> int:
        """At random, among the fewest of the likeliest tokens whose probabilities reach `top_p`."""
        with np.errstate(over="ignore"):
            shares = np.exp((logits.astype(np.float64) - logits.max()) / self._temperature)
        tokens = self._nucleus(shares) if self._top_p < 1 else np.arange(shares.size)
        totals = np.cumsum(shares[tokens])
        return int(tokens[np.searchsorted(totals, self._random.random() * totals[-1], side="right")])

    def _nucleus(self, shares: NDArray[Any]) -> NDArray[Any]:
        wanted = self._top_p * shares.sum()
        tokens = np.argpartition(-shares, min(_LIKELY_ENOUGH, shares.size) - 1)[:_LIKELY_ENOUGH]
        if shares[tokens].sum() < wanted:
            tokens = np.arange(shares.size)
        tokens = tokens[np.argsort(-shares[tokens], kind="stable")]
        return tokens[: np.searchsorted(np.cumsum(shares[tokens]), wanted) + 1]
