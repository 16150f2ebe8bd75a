"""Chooses the context, and proves in PyTorch that the stepper gives the model's own results in it."""

from bisect import bisect_left
from typing import Any

import torch
from transformers.cache_utils import DynamicCache

from .._checking import BOUNDS, describe_difference
from .._trials import Expected
from ..errors import InputError
from ._keeping import Recipe
from ._stepping import Stepper

_USUAL_CONTEXT, _LEAST_CONTEXT = 4096, 16


def choose_context(recipe: Recipe, model: Any, sample: list[int]) -> int:
    """Raises the model's own error if no context works."""
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    wanted = recipe.context or _USUAL_CONTEXT
    context = min(wanted, limit) if limit and limit > 0 else wanted

    def fails(length: int) -> bool:
        try:
            _require_stepping(model, length, sample)
        except (IndexError, RuntimeError, ValueError):
            return True
        return False

    # A configuration need not tell where its positions end, or its windows need a cache that grows.
    if fails(context):
        _require_stepping(model, least := min(_LEAST_CONTEXT, context), sample)
        context = least + bisect_left(range(least + 1, context), True, key=fails)
    if recipe.context and context < wanted:
        raise InputError(f"context must be at most {context} for {recipe.source}, not {wanted}")
    return context


def _require_stepping(model: Any, context: int, sample: list[int]) -> None:
    """State that the model keeps anywhere but in the cache shows here, before quantizing could hide it."""
    stepper, sample = Stepper(model, context), sample[:context]
    if len(sample) > 1:
        stepper(torch.tensor([*sample[:-1], 0, len(sample) - 1]))
    whole = model(input_ids=torch.tensor([sample]), use_cache=False)
    _require_step(stepper, sample[-1], len(sample) - 1, whole)

    # Reading a whole context could take PyTorch an hour. So the last step follows keys and values of noise,
    # which the model gets in its own kind of cache.
    cache, generator = DynamicCache(), torch.Generator().manual_seed(0)
    for index, rows in enumerate(stepper.cache):
        cache.update(*(x.normal_(generator=generator)[:, :, :-1] for x in (rows.keys, rows.values)), index)
    last = model(input_ids=torch.tensor([sample[-1:]]), cache=cache, use_cache=True)
    _require_step(stepper, sample[-1], context - 1, last)


def _require_step(stepper: Stepper, token: int, position: int, expected: Any) -> None:
    logits = stepper(torch.tensor([token, position, 0]))["logits"].numpy()
    if describe_difference(logits, Expected("logits", expected.logits[0, -1].numpy()), BOUNDS["float32"]):
        raise ValueError("with a cache of keys and values it gives other results than without")
