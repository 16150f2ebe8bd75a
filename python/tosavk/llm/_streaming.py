"""Runs a model with hollow parameters in PyTorch. Each operator gets the values that it needs, in FP32."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from ._checkpoint import Readers, Weight

# Gets the name of a matrix, its values, and the inputs [..., terms] that it is about to multiply.
Observer: TypeAlias = Callable[[str, Weight, torch.Tensor], None]

aten = torch.ops.aten

# How many weights a product widens at a time, and how many of those one thread dequantizes.
_CHUNK, _PIECE = 1 << 22, 1 << 18


@contextmanager
def streaming(model: torch.nn.Module, readers: Readers, observe: Observer | None = None) -> Iterator[None]:
    # So that `linear` arrives whole, and not as a transpose and a product.
    below_autograd = torch._C._AutoDispatchBelowADInplaceOrView
    with ThreadPoolExecutor() as pool, below_autograd(), _Streaming(model, readers, observe, pool):
        yield


class _Streaming(TorchDispatchMode):
    def __init__(
        self, model: torch.nn.Module, readers: Readers, observe: Observer | None, pool: Executor
    ) -> None:
        super().__init__()
        self._names = {id(parameter): name for name, parameter in model.named_parameters()}
        # A loop over experts goes back and forth between two tables, which may be costly to join.
        self._read = lru_cache(2)(lambda name: readers[name]())
        self._observe, self._pool = observe or (lambda *_: None), pool

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        first, second, third = (self._names.get(id(x)) for x in (*args, None, None, None)[:3])
        if func is aten.linear.default and second:
            return self._linear(args[0], second, *map(self._filled, args[2:]))
        if func is aten.embedding.default and first:
            return self._rows(self._read(first), args[1])
        if func is aten.select.int and first and args[1] == 0 and args[0].ndim > 2:
            return self._rows(self._read(first), torch.tensor(args[2]))
        if func is aten.addmm.default and third:
            self._observe(third, self._read(third), args[1])
        args, kwargs = tree_map_only(torch.Tensor, self._filled, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _filled(self, tensor: Any) -> Any:
        name = self._names.get(id(tensor))
        return self._widened(self._read(name)).to(tensor.dtype) if name else tensor

    def _linear(self, inputs: torch.Tensor, name: str, bias: torch.Tensor | None = None) -> torch.Tensor:
        weight = self._read(name)
        self._observe(name, weight, inputs)
        chunks = _split(weight.shape, _CHUNK)
        result = torch.cat([inputs @ self._widened(weight[rows]).float().T for rows in chunks], -1)
        return result if bias is None else result + bias

    def _rows(self, table: Weight, indices: torch.Tensor) -> torch.Tensor:
        if indices.min() < 0:  # Indexing would count it from the end.
            raise IndexError("a table is read at a negative index")
        rows = self._widened(table[indices.flatten().numpy()]).float()
        return rows.reshape(*indices.shape, *table.shape[1:])

    def _widened(self, weight: Weight) -> torch.Tensor:
        if isinstance(weight, torch.Tensor):
            return weight
        floats = np.empty(weight.shape, np.float32)

        def fill(rows: slice) -> None:
            floats[rows] = weight[rows].dequantize()

        list(self._pool.map(fill, _split(weight.shape, _PIECE)))
        return torch.from_numpy(floats)


def _split(shape: tuple[int, ...], count: int) -> list[slice]:
    """The first axis, in runs of about `count` elements."""
    step = max(count // math.prod(shape[1:]), 1)
    return [slice(start, start + step) for start in range(0, shape[0], step)]
