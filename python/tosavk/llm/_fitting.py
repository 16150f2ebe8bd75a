"""What a load asks of a conversion, and whether the model and the device can give that."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..device import Device
from ..errors import InputError, LimitError, UnsupportedError
from ._keeping import Recipe, StateShapes, with_context

_USUAL_CONTEXT, _LEAST_USEFUL_CONTEXT = 4096, 64
# Advice leaves the rest of the memory to intermediate results, and to what loading needs on the way.
_ADVISED_SHARE = 0.85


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

    def require_room(
        self, recipe: Recipe, context: int, state: StateShapes, weigh: Callable[[str | None, str], int]
    ) -> None:
        """`weigh` gives the bytes of the model's weights, for a choice of `weights` and of `dtype`."""
        total, limit = self.device._native.capacity(self.device._limits)
        room = min(total - self.device.memory_bytes, limit)
        weights, cache = weigh(recipe.weights, recipe.dtype), _state_bytes(state, context, recipe.dtype)
        if weights + cache <= room:
            return

        others = {
            "": (recipe.weights, recipe.dtype),
            'dtype="float16"': (recipe.weights, "float16"),
            'weights="int8"': ("int8", "float16"),
            'weights="int4"': ("int4", "float16"),
        }
        advice, longest = [], _LEAST_USEFUL_CONTEXT - 1
        for option, (codes, dtype) in others.items():
            fixed = _state_bytes(state, 1, dtype)
            spare = int(room * _ADVISED_SHARE) - weigh(codes, dtype) - fixed
            fitting = min(spare // max(_state_bytes(state, 2, dtype) - fixed, 1), context)
            if fitting > longest or fitting == context and not advice:
                shorter = f"context={fitting}" if (longest := fitting) < context else ""
                advice.append(" with ".join(filter(None, (option, shorter))))
        there = f'the limit is {_text(room)} (limits={{"max_memory_bytes": N}})'
        raise self.too_large(
            recipe.source,
            f"its weights take {_text(weights)} and a context of {context} takes {_text(cache)}, but "
            f"{there if room == limit else f'there is room for {_text(room)}'}; "
            + (f"it would fit with {', or '.join(advice)}" if advice else "no choice of options would fit"),
        )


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
