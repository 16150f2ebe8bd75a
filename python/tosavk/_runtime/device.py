"""Devices, and the tensors that live on them."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _native
from ..errors import InputError
from . import arrays
from .info import Limits, TensorInfo, listed_limits

# For `run_async`. They are the device's own, so that long runs do not starve an event loop's executor.
_ASYNC_THREADS = 16


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    driver: str
    type: str  # "discrete", "integrated", "virtual", "software" or "other".
    features: list[str]  # Those in use, named as in `without`.


def devices() -> list[DeviceInfo]:
    """Every device that can run models. Raises NoDeviceError if there is none."""
    return [DeviceInfo(**fields) for fields in _native.devices(_native.environment()["without"])]


class Device:
    """An open device, which holds any number of models and tensors.

    `choice` is "auto", "gpu", "software", "virtio", an index or part of a name. `without` lists features to
    leave unused. `cache` is the folder for compiled kernels, True for the user's own or False for none. They
    default to TOSAVK_DEVICE, TOSAVK_WITHOUT and TOSAVK_CACHE. `validate` turns Vulkan validation on, and
    `poison` fills unwritten memory with NaNs. `limits` changes limits on its models, by the names that
    refusals give.
    """

    def __init__(
        self,
        choice: str | int | None = None,
        *,
        without: str | Iterable[str] | None = None,
        cache: bool | str | os.PathLike[str] = True,
        validate: bool = False,
        poison: bool = False,
        limits: Limits | None = None,
    ) -> None:
        choice, without, folder = resolve_options(choice, without, cache)
        self._limits = listed_limits(limits)
        self._native = _native.Device.open(
            choice, without, folder, validate=validate, poison=poison, limits=self._limits
        )
        self._executors = defaultdict[int, Executor](lambda: ThreadPoolExecutor(_ASYNC_THREADS, "tosavk"))
        self.info = DeviceInfo(**self._native.describe())
        if choice.lower() in ("", "auto") and self.info.type == "software":
            logging.getLogger("tosavk").warning(
                "tosavk: no GPU found; using the software driver %s", self.info.name
            )

    def __repr__(self) -> str:
        return f"<tosavk.Device {self.info.name}>"

    @property
    def validation_messages(self) -> list[str]:
        """What validation has reported so far. Each report also goes to standard error."""
        return self._native.validation_messages()

    @property
    def memory_bytes(self) -> int:
        """What its models and tensors hold, where a weight that several models share counts once."""
        return self._native.memory_bytes()[0]

    @property
    def peak_memory_bytes(self) -> int:
        """The most that it has held, with what loads took on the way."""
        return self._native.memory_bytes()[1]

    def tensor(self, value: Any, tosa_type: str | None = None) -> "Tensor":
        """Copies an array to the device.

        float64 becomes 32 bits, and so does int64 if every value fits. `tosa_type` is for "int4" and "int48",
        and "int64" keeps all 64 bits, which spares an ONNX model's int64 input a conversion at each run.
        """
        array = arrays.as_array(value, "the tensor")
        tosa_type = tosa_type or arrays.default_type(array, "the tensor")
        if tosa_type not in arrays.NUMPY_TYPES:
            raise InputError(f"tosa_type must be one of {', '.join(arrays.NUMPY_TYPES)}, not {tosa_type!r}")
        native = self._native.allocate(_native.Port(tosa_type, array.shape))
        native.write(arrays.to_native(array, "the tensor"), "the tensor")
        return Tensor(self, native)

    def _executor(self) -> Executor:
        """A forked child lacks its parent's threads, and would wait for them."""
        return self._executors[os.getpid()]


def resolve_options(
    choice: str | int | None, without: str | Iterable[str] | None, cache: bool | str | os.PathLike[str]
) -> tuple[str, str, bytes]:
    defaults = _native.environment()
    if without is None:
        without = defaults["without"]
    folder = (defaults["cache"] if cache else b"") if isinstance(cache, bool) else os.fsencode(cache)
    return (
        defaults["device"] if choice is None else str(choice),
        without if isinstance(without, str) else ",".join(without),
        folder,
    )


class Tensor:
    """A tensor in device memory, from `Device.tensor` or `Submission.wait`."""

    def __init__(self, device: Device, native: _native.Tensor) -> None:
        info = TensorInfo.of(native.port())
        self.device = device
        self.tosa_type = info.tosa_type
        self.dtype = info.dtype
        self.shape: tuple[int, ...] = info.shape
        self._native = native

    def __repr__(self) -> str:
        return f"<tosavk.Tensor {self._native.port()} on {self.device.info.name}>"

    def numpy(self) -> arrays.Array:
        """A copy in host memory."""
        return arrays.read(self._native.read, self.dtype, self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> arrays.Array:
        if copy is False:
            raise ValueError("a tensor on a device cannot be viewed without a copy")
        return np.asarray(self.numpy(), dtype)
