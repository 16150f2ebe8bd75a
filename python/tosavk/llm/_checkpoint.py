"""Reads a model and its tokenizer from one revision, and refuses tensors that do not fit the architecture."""

import traceback
from collections.abc import Iterable
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from ..errors import InvalidModelError

_MOST_NAMES = 5


def read(source: str, revision: str) -> tuple[Any, Any]:
    """`revision` is from `resolve_revision`. transformers ignores that of a folder."""
    options = {"revision": revision, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(source, **options)
    try:
        # transformers would fill the gaps with random numbers, and only log that.
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            source, dtype=torch.float32, output_loading_info=True, ignore_mismatched_sizes=True, **options
        )
    except SafetensorError as error:
        raise InvalidModelError(f"the weights of {source} are damaged: {error}") from error
    except RuntimeError as error:
        # When it cannot join tensors, as those of experts, the names are only in the frame that raised this.
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if not (unjoined := getattr(frame.f_locals.get("loading_info"), "conversion_errors", None)):
            raise
        cause = f"the parts of {_some(unjoined)} are missing or do not fit"
        raise InvalidModelError(f"in the checkpoint of {source}, {cause}") from error
    unknown = [name for name in report["unexpected_keys"] if not _is_harmless(name, model, config)]
    misshapen = [
        f"{name} as {list(given)} for {list(wanted)}" for name, given, wanted in report["mismatched_keys"]
    ]
    faults = {"lacks": report["missing_keys"], "has the unknown": unknown, "has": misshapen}
    if any(faults.values()):
        listed = "; it ".join(f"{verb} {_some(names)}" for verb, names in faults.items() if names)
        raise InvalidModelError(
            f"the checkpoint of {source} does not fit {type(model).__name__}: it {listed}"
        )
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    if not tokenizer.is_fast:
        raise ValueError("its tokenizer is not one of the `tokenizers` library")
    return model, tokenizer


def _is_harmless(name: str, model: Any, config: Any) -> bool:
    """Whether it is a constant that older releases saved, or belongs to a part that is not for text."""
    buffers = {buffer for buffer, _ in model.named_buffers()}
    if name.endswith(".masked_bias") or {name, f"{model.base_model_prefix}.{name}"} & buffers:
        return True
    is_only_a_part = type(config) is not type(model.config)
    return is_only_a_part and name.partition(".")[0] not in {*dict(model.named_children()), "language_model"}


def _some(names: Iterable[str]) -> str:
    ordered = sorted(ascii(name)[1:-1] for name in names)
    more = f" and {len(ordered) - _MOST_NAMES} more" if len(ordered) > _MOST_NAMES else ""
    return ", ".join(ordered[:_MOST_NAMES]) + more
