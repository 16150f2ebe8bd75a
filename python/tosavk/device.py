"""Devices, and the tensors that live on them."""

import asyncio
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _native
from .errors import InputError
from .info import Limits, TensorInfo, listed_limits

# Of a device's 64 places for runs in flight, those that one event loop takes. Further runs wait their turn.
_ASYNC_PLACES = 16


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    driver: str
    type: str  # "discrete", "integrated", "virtual", "software" or "other".
    features: list[str]  # Those in use, named as in `without`.


def devices() -> list[DeviceInfo]:
    """Every device that can run models. Raises NoDeviceError if there is none."""
    return [DeviceInfo(*fields) for fields in _native.devices(_native.environment()[1])]


class Device:
    """An open device, which holds any number of models and tensors.

    `choice` is "auto", "gpu", "software", an index or part of a name. `without` lists features to leave
    unused. `cache` is the folder for compiled kernels, True for the user's own or False for none. They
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
        self._native = _native.Device.open(choice, without, folder, validate, poison, self._limits)
        self._places = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]()
        self.info = DeviceInfo(*self._native.describe())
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
        """Copies an array to the device. `tosa_type` is needed only for "int4" and "int48"."""
        array = _arrays.as_array(value, "the tensor")
        tosa_type = tosa_type or _arrays.default_type(array, "the tensor")
        if tosa_type not in _arrays.NUMPY_TYPES:
            raise InputError(f"tosa_type must be one of {', '.join(_arrays.NUMPY_TYPES)}, not {tosa_type!r}")
        port = _native.Port(tosa_type, array.shape)
        _arrays.require_fit(port, array, "the tensor")
        tensor = Tensor(self, port)
        _arrays.write(tensor._native, port, array, "the tensor")
        return tensor

    def _async_places(self) -> asyncio.Semaphore:
        return self._places.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_ASYNC_PLACES))


def resolve_options(
    choice: str | int | None, without: str | Iterable[str] | None, cache: bool | str | os.PathLike[str]
) -> tuple[str, str, bytes]:
    default_choice, default_without, default_folder = _native.environment()
    if without is None:
        without = default_without
    folder = (default_folder if cache else b"") if isinstance(cache, bool) else os.fsencode(cache)
    return (
        default_choice if choice is None else str(choice),
        without if isinstance(without, str) else ",".join(without),
        folder,
    )


class Tensor:
    """A tensor in device memory, from `Device.tensor` or `Submission.wait`."""

    def __init__(self, device: Device, port: _native.Port) -> None:
        info = TensorInfo.of(port)
        self.device = device
        self.tosa_type = info.tosa_type
        self.dtype = info.dtype
        self.shape: tuple[int, ...] = info.shape
        self._port = port
        # TOSA has no empty tensor, so one element stands in.
        self._native = device._native.allocate(self.tosa_type, (1,) if 0 in self.shape else self.shape)

    def __repr__(self) -> str:
        return f"<tosavk.Tensor {self._port} on {self.device.info.name}>"

    def numpy(self) -> _arrays.Array:
        """A copy in host memory."""
        return _arrays.read(self._native, self._port, self.dtype, self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> _arrays.Array:
        if copy is False:
            raise ValueError("a tensor on a device cannot be viewed without a copy")
        return np.asarray(self.numpy(), dtype)
