"""Rotary embeddings whose frequencies depend on the length of the text.

transformers takes that length from the greatest position of a call. Here a call has only a part of the text,
and perhaps padding past its end. So each such module is replaced by frozen copies, one for each range of
lengths, and the true length chooses among them.

LongRoPE has two ranges. Dynamic NTK has one up to the model's limit, which no context passes.
"""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_map
from transformers.modeling_rope_utils import dynamic_rope_update


class _Ranges(torch.nn.Module):
    """Stands in for one rotary module."""

    def __init__(self, name: str, rotary: Any, context: int) -> None:
        super().__init__()
        self.name = name
        parameters = rotary.config.rope_parameters
        limits = {
            (parameters[layer_type] if layer_type else parameters)["original_max_position_embeddings"]
            for layer_type, kind in _kinds(rotary).items()
            if kind == "longrope"
        }
        self.thresholds = sorted(limit for limit in limits if limit < context)
        self.copies = torch.nn.ModuleList(_frozen(rotary, length) for length in (*self.thresholds, context))

    def forward(self, length: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        result, *longer = (rotary(*args, **kwargs) for rotary in self.copies)
        for threshold, other in zip(self.thresholds, longer, strict=True):
            result = tree_map(partial(torch.where, length <= threshold), result, other)
        return result


class Rotaries(torch.nn.Module):
    """All those of a model. Keys and values hold only while the text's length passes none of `thresholds`."""

    def __init__(self, model: torch.nn.Module, context: int) -> None:
        super().__init__()
        self.parts = torch.nn.ModuleList(
            _Ranges(name, module, context)
            for name, module in model.named_modules()
            if any(kind == "longrope" or "dynamic" in kind for kind in _kinds(module).values())
        )
        self.thresholds = sorted({threshold for part in self.parts for threshold in part.thresholds})

    @contextmanager
    def applied(self, model: torch.nn.Module, length: torch.Tensor) -> Iterator[None]:
        with ExitStack() as stack:
            for part in self.parts:
                stack.enter_context(
                    mock.patch.object(model.get_submodule(part.name), "forward", partial(part, length))
                )
            yield


def _kinds(module: torch.nn.Module) -> dict[str | None, str]:
    """Its kind of scaling for each type of layer, or under None for all."""
    kinds = getattr(module, "rope_type", {})
    return {None: kinds} if isinstance(kinds, str) else kinds or {}


def _frozen(rotary: Any, length: int) -> Any:
    """A copy with the frequencies that transformers takes for a text of that length."""
    twin, kinds = copy.deepcopy(rotary), _kinds(rotary)
    update = dynamic_rope_update(lambda *_, **__: None)
    for layer_type in kinds:
        update(twin, torch.zeros(1), torch.tensor([[length - 1]]), layer_type)
    twin.rope_type = "default" if None in kinds else dict.fromkeys(kinds, "default")
    return twin
