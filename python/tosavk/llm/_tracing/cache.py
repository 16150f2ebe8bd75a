"""What a layer of a model keeps between runs: as buffers, and as a layer of transformers' cache."""

from typing import Any

import torch
from transformers import cache_utils
from transformers.cache_utils import DummyLayer, LinearAttentionLayer, StaticLayer

from .recurrence import RecurrentLayer, Run, slot_shapes

# A subclass of one may keep more.
_KNOWN_LAYERS = (
    cache_utils.DummyLayer,
    cache_utils.DynamicLayer,
    cache_utils.DynamicSlidingWindowLayer,
    cache_utils.LinearAttentionLayer,
    cache_utils.LinearAttentionAndFullAttentionLayer,
    cache_utils.LinearAttentionAndSlidingWindowAttentionLayer,
)


class LayerState(torch.nn.Module):
    """Has the shapes of `probe`, which has seen a token. An axis of size zero stands for the context."""

    def __init__(self, probe: Any) -> None:
        super().__init__()
        if type(probe) not in _KNOWN_LAYERS:
            raise ValueError(f"its cache has a {type(probe).__name__}, whose state is of an unknown kind")
        shapes = dict(slot_shapes(probe)) if isinstance(probe, LinearAttentionLayer) else {}
        self._is_recurrent, self._has_rows = bool(shapes), getattr(probe, "keys", None) is not None
        if self._has_rows:
            for name, like in (("keys", probe.keys), ("values", probe.values)):
                shapes[name] = (*like.shape[:2], 0, like.shape[3])
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(()).expand(shape))

    def layer(self, positions: torch.Tensor, run: Run | None) -> Any:
        if run and self._is_recurrent:
            return _HybridLayer(self, positions, run) if self._has_rows else RecurrentLayer(self, run)
        return _AttentionLayer(self, positions) if self._has_rows else DummyLayer()


class _AttentionLayer(StaticLayer):
    """Writes at the positions that it is told. A layer with a window keeps all rows too, and masks them."""

    def __init__(self, state: LayerState, positions: torch.Tensor) -> None:
        super().__init__(state.keys.shape[2])
        self.keys, self.values, self.is_initialized = state.keys, state.values, True
        self.cumulative_length = positions[0]
        self._positions = positions

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, ...]:
        return self.keys.index_copy_(2, self._positions, keys), self.values.index_copy_(
            2, self._positions, values
        )


class _HybridLayer(_AttentionLayer, RecurrentLayer):
    def __init__(self, state: LayerState, positions: torch.Tensor, run: Run) -> None:
        _AttentionLayer.__init__(self, state, positions)
        RecurrentLayer.__init__(self, state, run)
