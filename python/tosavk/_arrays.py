"""Between the caller's arrays and the native module, which converts their values."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import InputError

Array: TypeAlias = NDArray[Any]

# NumPy's type for each of ours. The first of two with the same one is the default.
NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    **{f"{kind}{bits}": np.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    "int4": np.dtype(np.int8),
    "int48": np.dtype(np.int64),
    "fp64": np.dtype(np.float64),
    "fp32": np.dtype(np.float32),
    "fp16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp8e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
_NAMES = {dtype: name for name, dtype in reversed(NUMPY_TYPES.items())}
_NARROWED = {"fp64": "fp32", "int64": "int32"}

_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
_DLPACK_TYPES = {4: "bf16", 10: "fp8e4m3", 12: "fp8e5m2"}


class _Lender:
    """nanobind looks for `__dlpack__` on the type alone, where a proxy does not have it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __dlpack__(self, **options: Any) -> Any:
        return self._value.__dlpack__(**options)


def as_array(value: Any, what: str) -> Array:
    """`value` as a NumPy array, without a copy where it offers DLPack."""
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        # PyTorch lends no tensor that records gradients.
        view, code = _native.view_dlpack(_Lender(value.detach() if hasattr(value, "detach") else value))
        if code in _DLPACK_TYPES:
            return view.view(NUMPY_TYPES[_DLPACK_TYPES[code]])
        return view.view(f"{_DLPACK_KINDS[code]}{view.itemsize}")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array of numbers in host memory") from error


def type_name(dtype: np.dtype[Any]) -> str:
    """Empty if we have no such type."""
    return _NAMES.get(dtype.newbyteorder("=") if dtype.byteorder == ">" else dtype, "")


def default_type(array: Array, what: str) -> str:
    """The type that `array` takes when no graph says."""
    if name := type_name(array.dtype):
        return _NARROWED.get(name, name)
    raise InputError(f"{what} is {array.dtype.name}, which TOSA does not have")


def format_type(name: str, shape: Sequence[object]) -> str:
    return f"{name}[{','.join(map(str, shape))}]"


def require_fit(port: _native.Port, array: Array, what: str) -> None:
    if not port.accepts(type_name(array.dtype), array.shape):
        raise InputError(f"{what} must be {port}, not {format_type(array.dtype.name, array.shape)}")


def write(tensor: _native.Tensor, port: _native.Port, array: Array, what: str) -> None:
    name = type_name(array.dtype)
    data = np.ascontiguousarray(array, NUMPY_TYPES[name]).reshape(-1).view(np.uint8)
    tensor.write(port, name, array.shape, data, what)


def read(tensor: _native.Tensor, port: _native.Port, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    array = np.empty(shape, dtype)
    tensor.read(port, type_name(dtype), array.reshape(-1).view(np.uint8))
    return array
