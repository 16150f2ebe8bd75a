"""A model's parameters from a GGUF file's tensors, with what llama.cpp's converter did to them undone."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import gguf
import numpy as np
import torch

from ..._runtime.arrays import Array
from ...errors import InvalidModelError, UnsupportedError
from .._sources.blocks import Blocks
from .blocks import TYPES, repack

_FLOATS = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
# Their norms multiply by one more than their weights, and the file has that sum.
_ADDS_ONE = ("gemma2", "gemma3", "qwen35", "qwen35moe")


class Tensors:
    def __init__(self, architecture: str, config: Any, tensors: dict[str, gguf.ReaderTensor]) -> None:
        self._architecture, self._config, self._tensors = architecture, config, tensors
        (number,) = (number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
        self._names = gguf.get_tensor_name_map(number, config.num_hidden_layers)

    def parts(self, name: str) -> list[gguf.ReaderTensor]:
        """The tensors whose rows make up a parameter: usually one, and none if the file lacks it."""
        found = self._names.get_name(name.replace(".dt_bias", ".dt_proj.bias"), (".weight", ".bias"))
        for spelling in (found, f"{found}.weight"):
            if spelling in self._tensors:
                return [self._tensors[spelling]]
        if not name.endswith(".gate_up_proj"):
            return []
        halves = [part for half in ("gate", "up") for part in self.parts(name.replace("gate_up", half))]
        if len({(half.tensor_type, *half.shape) for half in halves}) > 1:
            raise UnsupportedError(f"{halves[0].name} and {halves[1].name} differ in their types or shapes")
        return halves

    def others(self, used: Iterable[list[gguf.ReaderTensor]]) -> list[str]:
        """The names of the rest, but for the layer that drafts a further token, which nothing needs."""
        names = self._tensors.keys() - {part.name for parts in used for part in parts}
        draft = f"blk.{self._config.num_hidden_layers}."
        has_draft = any(name.startswith(f"{draft}nextn.") for name in names)
        return [name for name in names if not (has_draft and name.startswith(draft))]

    def reader(self, name: str, shape: tuple[int, ...]) -> Callable[[], torch.Tensor | Blocks]:
        parts = self.parts(name)
        if (kind := parts[0].tensor_type.name) not in (*_FLOATS, *TYPES):
            known = ", ".join([*_FLOATS, *TYPES])
            raise UnsupportedError(f"{parts[0].name} is of the type {kind}, which is none of {known}")
        return partial(self._read, name, shape, parts)

    def _read(
        self, name: str, shape: tuple[int, ...], parts: list[gguf.ReaderTensor]
    ) -> torch.Tensor | Blocks:
        kind = parts[0].tensor_type.name
        data = np.asarray(parts[0].data) if len(parts) == 1 else np.concatenate([x.data for x in parts], -2)
        if (order := self._row_order(name, shape[0])) is not None:
            data = data[order]
        if kind in _FLOATS:
            # A copy, since PyTorch has no read-only tensors.
            data = np.require(data, requirements="W")
            weight = torch.from_numpy(self._order_columns(name, data)).view(_FLOATS[kind]).reshape(shape)
            if name.endswith(".A_log"):
                return weight.float().neg().log()
            adds_one = name.endswith("norm.weight") and not name.endswith("linear_attn.norm.weight")
            return weight.float() - 1 if adds_one and self._architecture in _ADDS_ONE else weight
        try:
            blocks = repack(data.reshape(*shape[:-1], -1), kind)
        except ValueError as error:
            raise InvalidModelError(f"the GGUF tensor {parts[0].name} is damaged: {error}") from error
        return blocks.map(partial(self._order_columns, name))

    def _row_order(self, name: str, rows: int) -> Array | None:
        """Where in the file each row of the parameter is, if it has moved."""
        config = self._config
        if self._architecture == "llama" and (".q_proj." in name or ".k_proj." in name):
            # llama.cpp rotates neighbours together, and transformers the two halves of a head.
            return np.arange(rows).reshape(-1, config.head_dim // 2, 2).swapaxes(1, 2).ravel()
        _, is_linear, part = name.removesuffix(".weight").partition(".linear_attn.")
        if not is_linear or part in ("norm", "out_proj"):
            return None
        keys = 2 * config.linear_num_key_heads * config.linear_key_head_dim
        first = keys if part in ("in_proj_qkv", "conv1d") else 0
        values = np.arange(first, rows).reshape(config.linear_num_value_heads, -1)
        return np.concatenate([np.arange(first), values[self._value_heads()].ravel()])

    def _order_columns(self, name: str, array: Array) -> Array:
        if not name.endswith(".linear_attn.out_proj.weight"):
            return array
        order = self._value_heads()
        # A scale that serves several heads is first repeated for each.
        array = array.repeat(len(order) // math.gcd(len(order), array.shape[1]), 1)
        return array.reshape(len(array), len(order), -1)[:, order].reshape(array.shape)

    def _value_heads(self) -> Array:
        """The file has the first value head of each key head, then the second of each, and so on."""
        heads = np.arange(self._config.linear_num_value_heads)
        return heads.reshape(-1, self._config.linear_num_key_heads).T.ravel()
