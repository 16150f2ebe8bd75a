"""Seeded values, the same wherever they are made, so that each process can make its own."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def bits(name: str, shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """NumPy promises that a raw stream, unlike its distributions, stays the same in every release."""
    count = math.prod(shape)
    words = np.random.PCG64(zlib.crc32(name.encode())).random_raw(count * np.dtype(dtype).itemsize // 8 + 1)
    return words.view(dtype)[:count].reshape(shape)


def uniform(name: str, shape: Sequence[int], deviation: float = 1.0) -> NDArray[np.float32]:
    values = bits(name, shape, np.int16).astype(np.float32)
    values *= np.float32(deviation * 3**0.5 / 2**15)
    return values
