"""A Hugging Face model as a module with the inputs and outputs of _decoder.py, and its cache as buffers."""

import copy
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicCache, StaticLayer

from ._rotary import Rotaries


class _Rows(torch.nn.Module):
    """The keys and values of one layer."""

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, context: int) -> None:
        super().__init__()
        for name, like in (("keys", keys), ("values", values)):
            self.register_buffer(name, like.new_zeros(*like.shape[:2], context, like.shape[3]))


class _Layer(StaticLayer):
    """Writes at the positions that it is told. A layer with a window keeps all rows too, and masks them."""

    def __init__(self, rows: _Rows, positions: torch.Tensor) -> None:
        super().__init__(rows.keys.shape[2])
        self.keys, self.values, self.is_initialized = rows.keys, rows.values, True
        self.cumulative_length = positions[0]
        self._positions = positions

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, ...]:
        return self.keys.index_copy_(2, self._positions, keys), self.values.index_copy_(
            2, self._positions, values
        )


class Stepper(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, context: int) -> None:
        super().__init__()
        self.model, self.context = model, context
        self.rotaries = Rotaries(model, context)
        # One token shows how many layers have keys, and of which shapes.
        probe = DynamicCache()
        model(input_ids=torch.zeros(1, 1, dtype=torch.int64), cache=probe, use_cache=True)
        if not probe.layers:
            raise ValueError("it keeps no keys and values")
        self.cache = torch.nn.ModuleList(_Rows(layer.keys, layer.values, context) for layer in probe.layers)

    def forward(self, words: torch.Tensor) -> dict[str, torch.Tensor]:
        words = words.long()
        # The bounds let the importer compute positions in 32 bits. One past the cache still fails the run.
        start, last = words[-2].clamp(0, self.context), words[-1:].clamp(0, self.context)
        tokens = words[:-2]
        positions = start + torch.arange(len(tokens))
        length, last = start + last[0] + 1, last.clamp(max=len(tokens) - 1)
        with self.rotaries.applied(self.model, length):
            output = self.model(
                input_ids=tokens[None],
                position_ids=positions[None],
                cache=Cache([_Layer(rows, positions) for rows in self.cache]),
                use_cache=True,
                logits_to_keep=last if len(tokens) > 1 else 1,
            )
        # A model that knows no `logits_to_keep` gives them all.
        logits = (output.logits[0] if output.logits.shape[1] == 1 else output.logits[0, last])[0]
        best = torch.where(logits.amax(0, keepdim=True).isfinite(), logits.argmax(0, keepdim=True), -1)
        return {"best": best, "logits": logits}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Stepper":
        """Exporting copies a module, and the weights would double the memory that it takes."""
        memo.update({id(weight): weight for weight in self.parameters()})
        twin = Stepper.__new__(Stepper)
        twin.__setstate__(copy.deepcopy(self.__dict__, memo))
        return twin
