"""A Hugging Face model as a module with the inputs and outputs of _decoder.py, and its cache as buffers."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._export.utils import _compiling_state_context
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from transformers.cache_utils import Cache, DynamicCache, StaticLayer

from . import _experts
from ._keeping import StateShapes, with_context
from ._rotary import Rotaries

# FP32 holds every position up to this.
LONGEST_CONTEXT = 2**24


class _Rows(torch.nn.Module):
    """The keys and values of one layer. An axis of size zero stands for the context."""

    def __init__(self, keys: torch.Tensor, values: torch.Tensor) -> None:
        super().__init__()
        for name, like in (("keys", keys), ("values", values)):
            self.register_buffer(name, torch.zeros(*like.shape[:2], 0, like.shape[3]))


class _Layer(StaticLayer):
    """Writes at the positions that it is told. A layer with a window keeps all rows too, and masks them."""

    def __init__(self, rows: _Rows, positions: torch.Tensor, context: int) -> None:
        super().__init__(context)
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
    """Serves any context up to `limit`. It is called through `functional_call`, with a `blank_state`."""

    def __init__(self, model: torch.nn.Module, limit: int) -> None:
        super().__init__()
        self.model = model
        self.rotaries = Rotaries(model, limit)
        # One token shows how many layers have keys, and of which shapes.
        probe = DynamicCache()
        with self.faked(), self.rotaries.applied(model, torch.ones(())):
            model(input_ids=torch.zeros(1, 1, dtype=torch.int64), cache=probe, use_cache=True)
        if not probe.layers:
            raise ValueError("it keeps no keys and values")
        self.cache = torch.nn.ModuleList(_Rows(layer.keys, layer.values) for layer in probe.layers)
        self.state: StateShapes = {name: [*x.shape] for name, x in self.cache.named_buffers("cache")}

    @contextmanager
    def faked(self) -> Iterator[None]:
        """Inside, the model runs as it is traced, and computes only shapes."""
        fakes = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
        with fakes, _compiling_state_context(), _experts.applied(self.model):
            yield

    def blank_state(self, context: int, without: Collection[str] = ()) -> dict[str, torch.Tensor]:
        shapes = with_context(self.state, context)
        return {name: torch.zeros(shape) for name, shape in shapes.items() if name not in without}

    def forward(self, words: torch.Tensor) -> dict[str, torch.Tensor]:
        words, context = words.long(), self.cache[0].keys.shape[2]
        # The bounds let the importer compute positions in 32 bits. One past the cache still fails the run.
        start, last = words[-2].clamp(0, LONGEST_CONTEXT), words[-1:].clamp(0, LONGEST_CONTEXT)
        tokens = words[:-2]
        positions = start + torch.arange(tokens.shape[0])
        length, last = start + last[0] + 1, last.clamp(max=tokens.shape[0] - 1)
        with self.rotaries.applied(self.model, length):
            output = self.model(
                input_ids=tokens[None],
                position_ids=positions[None],
                cache=Cache([_Layer(rows, positions, context) for rows in self.cache]),
                use_cache=True,
                logits_to_keep=last,
            )
        # A model that knows no `logits_to_keep` gives them all.
        logits = (output.logits[0] if output.logits.shape[1] == 1 else output.logits[0, last])[0]
        best = torch.where(logits.amax(0, keepdim=True).isfinite(), logits.argmax(0, keepdim=True), -1)
        return {"best": best, "logits": logits}
