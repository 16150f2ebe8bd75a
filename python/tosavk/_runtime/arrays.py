"""Between the caller's arrays and the native module, which converts their values."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..errors import InputError

Array: TypeAlias = NDArray[Any]
NativeArray: TypeAlias = tuple[str, Sequence[int], NDArray[np.uint8]]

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


def type_name(dtype: np.dtype[Any], what: str) -> str:
    if name := _NAMES.get(dtype.newbyteorder("=") if dtype.byteorder == ">" else dtype):
        return name
    raise InputError(f"{what} is {dtype.name}, which TOSA does not have")


def default_type(array: Array, what: str) -> str:
    """The type that `array` takes when no graph says."""
    name = type_name(array.dtype, what)
    if name == "int64" and np.array_equal(array, array.astype(np.int32)):
        return "int32"
    return "fp32" if name == "fp64" else name


def to_native(value: Any, what: str) -> NativeArray:
    """With no copy, if it is dense and little-endian."""
    array = as_array(value, what)
    name = type_name(array.dtype, what)
    return name, array.shape, _bytes_of(np.ascontiguousarray(array, NUMPY_TYPES[name]))


def read(fill: Callable[[str, NDArray[np.uint8]], None], dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    """A new array. `fill` gets the name of its type, and its bytes."""
    array = np.empty(shape, dtype)
    fill(_NAMES[dtype], _bytes_of(array))
    return array


def results(run: _native.Submission) -> list[Array]:
    """The outputs of a complete run, as new arrays."""
    arrays = [np.empty(shape, NUMPY_TYPES[name]) for name, shape in run.result_types()]
    run.read_all([(_NAMES[array.dtype], _bytes_of(array)) for array in arrays])
    return arrays


def _bytes_of(array: Array) -> NDArray[np.uint8]:
    return array.ravel().view(np.uint8)
