"""Finds the longest context, and proves in PyTorch that the stepper gives the model's own results in it.

Only the first layer of each kind is run, so this takes little time and memory for any model.
"""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import DynamicCache

from ..._conversion.comparison import BOUNDS, describe_difference
from ..._conversion.trials import Expected
from .._model_cache import is_recurrent
from .._sources.checkpoints import Readers
from .._tracing.layers import Repeats, find_repeats, own_names, wrapping
from .._tracing.stepper import LONGEST_CONTEXT, Stepper
from .streaming import streaming

# A model that works at the greater of these is taken at its word for the rest.
_LEAST_TRIED, _MOST_TRIED = 16, 8192


@dataclass(frozen=True)
class Proof:
    longest: int  # The longest context.
    tried: int  # The longest that was run.
    repeats: Repeats  # At that length.


def stated_limit(model: Any) -> int:
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    return min(limit, LONGEST_CONTEXT) if limit and limit > 0 else LONGEST_CONTEXT


def prove_context(stepper: Stepper, readers: Readers, sample: list[int]) -> Proof:
    """Raises the model's own error if no context works."""
    limit = stated_limit(stepper.model)
    most = min(limit, _MOST_TRIED)
    proofs = []

    def prove(context: int) -> None:
        repeats = find_repeats(stepper, context)
        skip = wrapping(stepper, repeats, lambda name, _, hidden: repeats[name].result(hidden))
        with skip, streaming(stepper.model, readers):
            _require_stepping(stepper, stepper.blank_state(context, own_names(repeats)), context, sample)
        proofs.append(Proof(limit if context == most else context, context, repeats))

    def fails(context: int) -> bool:
        try:
            prove(context)
        except (IndexError, RuntimeError, ValueError):
            return True
        return False

    # A configuration need not tell where its positions end, or its windows need a cache that grows.
    if fails(most):
        prove(least := min(_LEAST_TRIED, most))
        bisect_left(range(least + 1, most), True, key=fails)
    return proofs[-1]


def _require_stepping(
    stepper: Stepper, state: dict[str, torch.Tensor], context: int, sample: list[int]
) -> None:
    """State that the model keeps anywhere but in the cache shows here, before quantizing could hide it."""
    # Some models take their queries for the last rows of the cache, so the text must end before those.
    model, sample = stepper.model, sample[: max(context // 2, 1)]

    def step(tokens: list[int], start: int, source: int, target: int) -> torch.Tensor:
        words = stepper.words(tokens, start, source, target)
        return torch.func.functional_call(stepper, state, words)["logits"]

    # The first token has only its own key, so no other can hide a wrong mask.
    first = model(input_ids=torch.tensor([sample[:1]]), use_cache=False)
    _require_same(step(sample[:1], 0, source=0, target=1), first)
    if len(sample) > 1:
        step(sample[:-1], 0, source=0, target=1)
    whole = model(input_ids=torch.tensor([sample]), use_cache=False)
    _require_same(step(sample[-1:], len(sample) - 1, source=1, target=2), whole)

    # Reading a whole context could take PyTorch an hour. So the last step follows keys and values of noise,
    # which the model gets in its own kind of cache. Any recurrent state is zero.
    cache, generator = DynamicCache(config=model.config), torch.Generator().manual_seed(0)
    for index in range(len(stepper.cache)):
        if rows := [state[name] for part in ("keys", "values") if (name := f"cache.{index}.{part}") in state]:
            cache.update(*(x.normal_(generator=generator)[:, :, :-1] for x in rows), index)
    positions = {"position_ids": torch.tensor([[context - 1]])} if is_recurrent(stepper.state) else {}
    last = model(input_ids=torch.tensor([sample[-1:]]), cache=cache, use_cache=True, **positions)
    _require_same(step(sample[-1:], context - 1, source=0, target=1), last)


def _require_same(logits: torch.Tensor, output: Any) -> None:
    expected = Expected("logits", output.logits[0, -1].numpy())
    if describe_difference(logits.numpy(), expected, BOUNDS["float32"]):
        raise ValueError("with a cache it gives other results than without")
