"""The buffers that a module updates, as further inputs and outputs that the importer joins into variables."""

from collections.abc import Callable

import torch

from ..errors import ExportError
from .signature import FlatModule


def find_state(module: torch.nn.Module, run: Callable[[], object]) -> dict[str, torch.Tensor]:
    """Calls `run`, and gives the buffers that it updates, with the values that they had before."""
    before = {name: buffer.clone() for name, buffer in module.named_buffers()}
    # One that only the first call sets is a table that is made late, and no state.
    names = _updated(module, run) and _updated(module, run)
    for name in names:
        if name not in before or before[name].shape != module.get_buffer(name).shape:
            raise ExportError(f"`forward` changes the shape of {name}, but a variable keeps its shape")
    return {name: before[name] for name in names}


def _updated(module: torch.nn.Module, run: Callable[[], object]) -> list[str]:
    before = {name: (buffer, buffer._version) for name, buffer in module.named_buffers()}
    run()
    return [
        name
        for name, buffer in module.named_buffers()
        if name not in before or before[name][0] is not buffer or before[name][1] != buffer._version
    ]


class StatefulModule(torch.nn.Module):
    """Takes the values of the named buffers after its inputs, and gives their new ones after its results."""

    def __init__(self, flat: FlatModule, names: list[str]) -> None:
        super().__init__()
        self.flat = flat
        self._names = [f"module.{name}" for name in names]

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        count = len(tensors) - len(self._names)
        buffers = {name: value.clone() for name, value in zip(self._names, tensors[count:], strict=True)}
        results = torch.func.functional_call(self.flat, buffers, tensors[:count])
        return (*results, *buffers.values())
