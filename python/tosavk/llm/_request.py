"""What a load asks of a conversion, and whether the model and the device can give that."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from .._runtime.device import Device
from ..errors import InputError, LimitError, UnsupportedError
from ._model_cache import Recipe, StateShapes, with_context

_USUAL_CONTEXT, _LEAST_USEFUL_CONTEXT = 4096, 64
# Advice leaves the rest of the memory to intermediate results, and to what loading needs on the way.
_ADVISED_SHARE = 0.85

# Gives the bytes of a model's weights, for a choice of `weights` and of `dtype`.
Weigher: TypeAlias = Callable[[str | None, str], int]


@dataclass(frozen=True)
class Request:
    context: int | None
    block: int
    device: Device

    def choose_context(self, source: str, longest: int) -> int:
        if self.context and self.context > longest:
            raise InputError(f"context must be at most {longest} for {source}, not {self.context}")
        return self.context or min(_USUAL_CONTEXT, longest)

    def too_large(self, source: str, cause: object) -> LimitError:
        return LimitError(f"{source} is too large for {self.device.info.name}: {cause}")

    def require_room(self, recipe: Recipe, context: int, state: StateShapes, weigh: Weigher) -> None:
        total, limit = self.device._native.capacity(self.device._limits)
        room = min(total - self.device.memory_bytes, limit)
        weights, cache = weigh(recipe.weights, recipe.dtype), _state_bytes(state, context, recipe.dtype)
        if weights + cache <= room:
            return
        needs = f"its weights take {_text(weights)} and a context of {context} takes {_text(cache)}"
        has = f"there is room for {_text(room)}"
        if room == limit:
            has = f'the limit is {_text(room)} (limits={{"max_memory_bytes": N}})'
        fitting = ", or ".join(_find_options(recipe, context, state, weigh, int(room * _ADVISED_SHARE)))
        advice = f"it would fit with {fitting}" if fitting else "no choice of options leaves enough room"
        raise self.too_large(recipe.source, f"{needs}, but {has}; {advice}")


def _find_options(
    recipe: Recipe, context: int, state: StateShapes, weigh: Weigher, room: int
) -> Iterator[str]:
    """From the most precise to the least. Each allows a longer context than the one before."""
    narrow = recipe.dtype if recipe.weights or recipe.dtype != "float32" else "float16"
    options = {"": (recipe.weights, recipe.dtype), 'dtype="float16"': (recipe.weights, "float16")}
    options |= {f'weights="{codes}"': (codes, narrow) for codes in ("int8", "int4")}
    longest = min(_LEAST_USEFUL_CONTEXT, context) - 1
    for option, (codes, dtype) in options.items():
        spare = room - weigh(codes, dtype)
        size = partial(_state_bytes, state, dtype=dtype)
        if (fitting := bisect_right(range(1, context + 1), spare, key=size)) > longest:
            shorter, longest = f"context={fitting}" if fitting < context else "", fitting
            yield " and ".join(filter(None, (option, shorter)))


def unsupported(source: str, cause: Exception) -> UnsupportedError:
    return UnsupportedError(f"the architecture of {source} is not supported: {first_line(cause)}")


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _state_bytes(state: StateShapes, context: int, dtype: str) -> int:
    """Recurrent state is held in FP32, and so is a variable of BF16."""
    return sum(
        math.prod(shape) * (2 if dtype == "float16" and 0 in state[name] else 4)
        for name, shape in with_context(state, context).items()
    )


def _text(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
