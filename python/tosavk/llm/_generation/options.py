"""The options of a generation, and their defaults from the model's generation_config.json."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ...errors import InputError, UnsupportedError

# What transformers would apply and we lack, each with the value at which it does nothing.
_LACKING = {
    "num_beams": 1,
    "penalty_alpha": 0,
    "dola_layers": None,
    "constraints": None,
    "force_words_ids": None,
    "guidance_scale": 1,
    "encoder_repetition_penalty": 1,
    "encoder_no_repeat_ngram_size": 0,
    "exponential_decay_length_penalty": None,
    "forced_bos_token_id": None,
    "token_healing": False,
    "watermarking_config": None,
    "max_time": None,
}
_LACKING_IN_SAMPLING = {"typical_p": 1, "epsilon_cutoff": 0, "eta_cutoff": 0, "top_h": None}

_LARGEST = 1e30  # FP32 holds it and its reciprocal.


@dataclass(frozen=True, kw_only=True)
class Options:
    """The defaults here are for what neither the caller nor the model sets."""

    max_tokens: int = 256
    temperature: float = 0
    top_k: int = 50  # As in transformers.
    top_p: float = 1
    min_p: float = 0
    repetition_penalty: float = 1
    presence_penalty: float = 0
    frequency_penalty: float = 0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    stop: str | Sequence[str] = ()
    seed: int | None = None

    def __post_init__(self) -> None:
        def require(name: str, holds: bool, wanted: str) -> None:
            if not holds:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r:.80}")

        for name in "max_tokens", "top_k", "seed":
            require(name, operator.index(getattr(self, name) or 0) >= 0, "zero or more")
        for name in "presence_penalty", "frequency_penalty":
            require(name, abs(getattr(self, name)) <= 2, "from -2 to 2")
        require("temperature", 0 <= self.temperature < _LARGEST, "zero or more")
        require("top_p", 0 < self.top_p <= 1, "above 0 and at most 1")
        require("min_p", 0 <= self.min_p <= 1, "from 0 to 1")
        require("repetition_penalty", 1 / _LARGEST < self.repetition_penalty < _LARGEST, "above 0")
        require("logit_bias", all(abs(bias) <= 100 for bias in self.logit_bias.values()), "from -100 to 100")
        require("stop", all(isinstance(text, str) and text for text in self.stops), "strings that have text")

    @property
    def stops(self) -> Sequence[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop


OPTION_NAMES = frozenset(each.name for each in fields(Options))


def resolve(
    given: Mapping[str, Any], config: Mapping[str, Any], prompt_length: int, room: int | None = None
) -> Options:
    """What the caller gives wins over the model's `config`. In both, None is the same as nothing.

    `room`, if given, is the most that `max_tokens` can be, and its default where the model has none.
    """
    config = without_none(config)
    defaults = {name: config.get(name) for name in ("top_k", "top_p", "min_p", "repetition_penalty")}
    defaults["temperature"] = config.get("temperature", 1) if config.get("do_sample") else 0
    defaults["stop"] = config.get("stop_strings")
    left = config.get("max_length", 0) - prompt_length
    defaults["max_tokens"] = config.get("max_new_tokens", left if left > 0 else room)
    options = Options(**without_none(defaults) | without_none(given))

    for name, neutral in (_LACKING | _LACKING_IN_SAMPLING if options.temperature else _LACKING).items():
        if config.get(name, neutral) != neutral:
            raise UnsupportedError(
                f"the model's generation_config sets {name}, which tosavk lacks; "
                "to go without it, remove it from `model.generation_config`"
            )
    return options if room is None else replace(options, max_tokens=min(options.max_tokens, room))


def without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
