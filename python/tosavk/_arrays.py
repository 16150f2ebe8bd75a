"""Between the caller's arrays and the bytes of a tensor."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import InputError

Array: TypeAlias = NDArray[Any]

# NumPy's type for each of TOSA's. The first of two with the same one is the default.
NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    "int8": np.dtype(np.int8),
    "int4": np.dtype(np.int8),
    "int16": np.dtype(np.int16),
    "int32": np.dtype(np.int32),
    "int48": np.dtype(np.int64),
    "fp32": np.dtype(np.float32),
    "fp16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp8e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
_INTEGER_BITS = {"int4": 4, "int32": 32, "int48": 48}  # Those that a wider array may hold.
_NARROWED = {"float64": "fp32", "int64": "int32"}

_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
_DLPACK_TYPES = {4: "bf16", 10: "fp8e4m3", 12: "fp8e5m2"}


def as_array(value: Any, what: str) -> Array:
    """`value` as a NumPy array, without a copy where it offers DLPack."""
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        # PyTorch lends no tensor that records gradients.
        view, code = _native.view_dlpack(value.detach() if hasattr(value, "detach") else value)
        if code in _DLPACK_TYPES:
            return view.view(NUMPY_TYPES[_DLPACK_TYPES[code]])
        return view.view(f"{_DLPACK_KINDS[code]}{view.itemsize}")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array of numbers in host memory") from error


def default_type(array: Array, what: str) -> str:
    """The TOSA type that `array` takes when no graph says."""
    names = [name for name, dtype in NUMPY_TYPES.items() if dtype.name == array.dtype.name]
    if name := _NARROWED.get(array.dtype.name, names[0] if names else None):
        return name
    raise InputError(f"{what} is {array.dtype.name}, which TOSA does not have")


def format_type(name: str, shape: tuple[int, ...]) -> str:
    return f"{name}[{','.join(map(str, shape))}]"


def pack(array: Array, tosa_type: str, shape: tuple[int, ...], what: str) -> NDArray[np.uint8]:
    """The bytes of `array` as a tensor. Only float64 and int64 are converted, and only if they fit."""
    dtype = NUMPY_TYPES[tosa_type]
    given = array.dtype.newbyteorder("=") if array.dtype.byteorder == ">" else array.dtype
    if array.shape != shape or not (given == dtype or _NARROWED.get(given.name) == tosa_type):
        raise InputError(
            f"{what} must be {format_type(tosa_type, shape)}, not {format_type(given.name, array.shape)}"
        )
    if (bits := _INTEGER_BITS.get(tosa_type, 64)) < 8 * array.itemsize and dtype.kind == "i":
        for extreme in (int(array.min(initial=0)), int(array.max(initial=0))):
            if not -(1 << bits - 1) <= extreme < 1 << bits - 1:
                raise InputError(f"{what} must be {tosa_type}, but holds {extreme}, which does not fit")
    if given != dtype:
        with np.errstate(over="raise"):
            try:
                array = array.astype(dtype)
            except FloatingPointError:
                raise InputError(f"{what} must be {tosa_type}, but holds a value that does not fit") from None
    data = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
    if tosa_type != "int4":
        return data
    nibbles = np.pad(data & 0xF, (0, data.size % 2))
    return np.asarray(nibbles[0::2] | nibbles[1::2] << 4, np.uint8)


def read(tensor: _native.Tensor, tosa_type: str, shape: tuple[int, ...]) -> Array:
    array = np.empty(shape, NUMPY_TYPES[tosa_type])
    flat = array.reshape(-1)
    if tosa_type != "int4":
        tensor.read(flat.view(np.uint8))
        return array
    pairs = np.empty((flat.size + 1) // 2, np.int8)
    tensor.read(pairs.view(np.uint8))
    flat[0::2] = pairs << 4 >> 4
    flat[1::2] = pairs[: flat.size // 2] >> 4
    return array
