"""GGUF's blocks as Blocks. Their bits only move, so each weight keeps its value exactly."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from ... import _native
from ..._runtime.arrays import Array
from .._sources.blocks import Blocks

# Of the rows that are repacked at once. Their codes, one to a byte, then stay in the processor's cache.
_BYTES_PER_TASK = 1 << 18


def repack(data: Array, kind: str) -> Blocks:
    """`data` is [..., rows, bytes]. Raises ValueError if a scale is not finite, or absurdly large."""
    size, read = TYPES[kind]
    rows = data.reshape(-1, data.shape[-1])
    step = -(-_BYTES_PER_TASK // rows.shape[1])
    whole = read(rows[0].reshape(-1, size)).map(lambda x: np.empty((len(rows), x.size), x.dtype))

    def fill(start: int) -> None:
        for name, part in read(rows[start : start + step].reshape(-1, size)).arrays.items():
            array = whole.arrays[name]
            array[start : start + step] = part.reshape(-1, array.shape[1])

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(0, len(rows), step)))
    return whole.map(lambda x: x.reshape(*data.shape[:-1], -1))


# Each reader takes blocks as [blocks, bytes], and gives them as rows.


def _read_q8_0(data: Array) -> Blocks:
    return Blocks(data[:, 2:].view(np.int8), _half(data, 0))


def _read_short(data: Array, has_offset: bool) -> Blocks:
    """32 weights: a scale, perhaps an offset, perhaps the fifth bits in order, and the nibbles."""
    high = data[:, 4 if has_offset else 2 : -16]
    codes = _pack(_fields(data[:, -16:], 4, 16), 4)
    return Blocks(
        codes, _half(data, 0), _half(data, 2) if has_offset else None, high=high if high.size else None
    )


def _read_q4_k_or_q5_k(data: Array) -> Blocks:
    """256 weights: a scale, a negated offset, 16 multipliers of 6 bits, any fifth bits, the nibbles."""
    # The first eight multipliers have a byte each. The others have a nibble, and those bytes' top bits.
    first, high = data[:, 4:12], data[:, 16:-128]
    last = _fields(data[:, 12:16], 4, 4) | first >> 6 << 4
    for_scales, for_offsets = (np.hstack([first[:, x] & 63, last[:, x]]) for x in (slice(4), slice(4, 8)))
    return Blocks(
        codes=_pack(_fields(data[:, -128:], 4, 32), 4),
        scales=_half(data, 0),
        offsets=-_half(data, 2),
        multipliers=for_offsets.astype(np.int16) << 8 | for_scales,
        high=_pack(_fields(high, 1, 32), 1) if high.size else None,
    )


def _read_q6_k(data: Array) -> Blocks:
    """256 weights: the nibbles, the pairs of high bits, 16 multipliers, and a scale."""
    return Blocks(
        codes=_pack(_fields(data[:, :128], 4, 64), 4),
        scales=_half(data, 208),
        multipliers=data[:, 192:208].view(np.int8),
        high=_pack(_fields(data[:, 128:192], 2, 32), 2),
    )


def _half(data: Array, at: int) -> Array:
    numbers = data[:, at : at + 2].view(np.float16).astype(np.float32) / np.float32(_native.SCALE_UNIT)
    if not (np.abs(numbers) <= np.finfo(np.float16).max).all():
        raise ValueError("it has a scale that is not finite, or far too large")
    return numbers.astype(np.float16)


def _fields(packed: Array, bits: int, run: int) -> Array:
    """In the weights' order. A `run` of bytes has that many in its lowest fields, and so on up."""
    runs = packed.reshape(len(packed), -1, run)
    return np.stack([runs >> at & 2**bits - 1 for at in range(0, 8, bits)], 2).reshape(len(packed), -1)


def _pack(fields: Array, bits: int) -> Array:
    while bits < 8:
        pairs = fields.view(np.uint16)
        fields, bits = (pairs | pairs >> 8 - bits).astype(np.uint8), 2 * bits
    return fields


# The bytes of a block, and its reader.
TYPES: dict[str, tuple[int, Callable[[Array], Blocks]]] = {
    "Q8_0": (34, _read_q8_0),
    "Q4_0": (18, partial(_read_short, has_offset=False)),
    "Q4_1": (20, partial(_read_short, has_offset=True)),
    "Q5_0": (22, partial(_read_short, has_offset=False)),
    "Q5_1": (24, partial(_read_short, has_offset=True)),
    "Q4_K": (144, _read_q4_k_or_q5_k),
    "Q5_K": (176, _read_q4_k_or_q5_k),
    "Q6_K": (210, _read_q6_k),
}
