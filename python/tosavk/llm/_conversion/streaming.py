"""Runs a model with hollow parameters in PyTorch. Each operator gets the values that it needs, in FP32."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from .._sources.checkpoints import Readers, Weight

# Gets the name of a matrix, its values, and the inputs [..., terms] that it is about to multiply.
Observer: TypeAlias = Callable[[str, Weight, torch.Tensor], None]

aten = torch.ops.aten

_CHUNK = 1 << 21  # How many weights of a product one thread widens and multiplies at a time.


@contextmanager
def streaming(model: torch.nn.Module, readers: Readers, observe: Observer | None = None) -> Iterator[None]:
    # So that `linear` arrives whole, and not as a transpose and a product.
    below_autograd = torch._C._AutoDispatchBelowADInplaceOrView
    # PyTorch's own threads would spin while weights are dequantized, and on a busy host wait for each other.
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        with pool, below_autograd(), _Streaming(model, readers, observe, pool):
            yield
    finally:
        torch.set_num_threads(threads)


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
            return _rows(self._read(first), args[1])
        if func is aten.select.int and first and args[1] == 0 and args[0].ndim > 2:
            return _rows(self._read(first), torch.tensor(args[2]))
        if func is aten.addmm.default and third:
            self._observe(third, self._read(third), args[1])
        args, kwargs = tree_map_only(torch.Tensor, self._filled, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _filled(self, tensor: Any) -> Any:
        name = self._names.get(id(tensor))
        return _widened(self._read(name)).to(tensor.dtype) if name else tensor

    def _linear(self, inputs: torch.Tensor, name: str, bias: torch.Tensor | None = None) -> torch.Tensor:
        weight = self._read(name)
        self._observe(name, weight, inputs)
        count, terms = weight.shape
        step = max(_CHUNK // terms, 1)

        def multiply(start: int) -> torch.Tensor:
            return inputs @ _widened(weight[start : start + step]).float().T

        result = torch.cat([*self._pool.map(multiply, range(0, count, step))], -1)
        return result if bias is None else result + bias


def _rows(table: Weight, indices: torch.Tensor) -> torch.Tensor:
    if indices.min() < 0:  # Indexing would count it from the end.
        raise IndexError("a table is read at a negative index")
    return _widened(table[indices.flatten().numpy()]).float().reshape(*indices.shape, *table.shape[1:])


def _widened(weight: Weight) -> torch.Tensor:
    return weight if isinstance(weight, torch.Tensor) else torch.from_numpy(weight.dequantize())
