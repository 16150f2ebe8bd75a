"""Recurrent and convolutional state as a layer of transformers' cache, in the slots of snapshots.py."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from transformers.cache_utils import LinearAttentionLayer

from .._generation.snapshots import SLOTS


class Run:
    """What the words of decoder.py say about the state. `size` counts the padding too."""

    def __init__(self, words: torch.Tensor, start: torch.Tensor, size: int) -> None:
        # With these bounds the device need check no index.
        self._source, self._target = words[0:1].clamp(0, SLOTS - 1), words[1:2].clamp(0, SLOTS - 1)
        # The first token is never padding. Counted so, a single one has a constant count, and needs no mask.
        self.count = 1 + (torch.arange(1, size) < words[2]).sum()
        self.is_text = (torch.arange(size) < self.count)[:, None]
        self.start, self._has_past = start, start > 0
        self.is_state_known = False  # Whether a rule of rules.py has given the state that is written next.

    def read(self, slots: torch.Tensor) -> torch.Tensor:
        return torch.where(self._has_past, slots.index_select(0, self._source), 0)

    def write(self, slots: torch.Tensor, state: torch.Tensor) -> None:
        slots.index_copy_(0, self._target, state.reshape(1, *slots.shape[1:]))


def slot_shapes(probe: LinearAttentionLayer) -> Iterator[tuple[str, tuple[int, ...]]]:
    """By name, for a layer that has seen a token. A convolution's state has a row for each token."""
    for kind, states in (("conv", probe.conv_states), ("recurrent", probe.recurrent_states)):
        for index, state in states.items():
            if state is None:
                continue
            if not state.is_floating_point():
                raise ValueError("its cache holds state that is not floating point")
            yield f"{kind}{index}", (SLOTS, *(state.mT if kind == "conv" else state).shape[1:])


class RecurrentLayer(LinearAttentionLayer):
    """Always has a past, which is zeros at the start of a text.

    It reads a state only when asked, so that reading is among the operators of the model's own layer.
    """

    record_past = False

    def __init__(self, held: torch.nn.Module, run: Run) -> None:
        self._held, self._run = held, run
        self.cumulative_length_linear = run.start
        self.has_previous_state: dict[int, bool] = defaultdict(lambda: True)

    @property
    def conv_states(self) -> dict[int, torch.Tensor]:
        return {index: self._run.read(slots).mT for index, slots in self._slots("conv").items()}

    @property
    def recurrent_states(self) -> dict[int, torch.Tensor]:
        return {index: self._run.read(slots) for index, slots in self._slots("recurrent").items()}

    def update_conv_state(self, new: torch.Tensor, state_idx: int = 0, **_: Any) -> torch.Tensor:
        """Takes [1, channels, tokens], and gives them with those of the state before them."""
        slots = self._slots("conv")[state_idx]
        whole = torch.cat([self._run.read(slots), new.mT], 1)
        self._run.write(slots, whole.index_select(1, self._run.count + torch.arange(slots.shape[1])))
        return whole.mT

    def update_recurrent_state(self, state: torch.Tensor, state_idx: int = 0, **_: Any) -> torch.Tensor:
        # Any other rule would take in the padding of a block.
        if not self._run.is_state_known:
            raise ValueError("it updates its recurrent state by a rule of its own")
        self._run.is_state_known = False
        self._run.write(self._slots("recurrent")[state_idx], state)
        return state

    def _slots(self, kind: str) -> dict[int, torch.Tensor]:
        buffers = self._held.named_buffers()
        return {int(name.removeprefix(kind)): slots for name, slots in buffers if name.startswith(kind)}
