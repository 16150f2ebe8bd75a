"""Loading models and running them."""

import functools
import math
import os
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _arrays, _native
from .device import Device, Tensor, resolve_options
from .errors import DeadlineError, InputError
from .info import Dispatch, KernelTime, ModelInfo, ModelSource, Plan, TensorInfo, inspect, open_source

# Python acts on Ctrl-C only between native calls, so a wait is cut into slices of this many seconds.
_WAIT_SLICE = 0.05


def load(
    source: ModelSource,
    device: Device | str | int | None = None,
    *,
    without: str | Iterable[str] | None = None,
    cache: bool | str | os.PathLike[str] = True,
    target: str | None = None,
) -> "Model":
    """Loads a .tosa file, or its bytes, and compiles it for a device.

    `device` is a Device, or a choice of one. `without` and `cache` go with a choice, as in Device, and
    models that are loaded with the same three share a device. `target`, such as "TOSA-1.0+INT", limits
    what the graph may use.
    """
    if isinstance(device, Device) and (without is not None or cache is not True):
        raise InputError("`without` and `cache` cannot change an open Device; give them when opening it")
    info = inspect(source, target=target)
    if not isinstance(device, Device):
        device = _shared_device(*resolve_options(device, without, cache))
    return Model(device, info, device._native.load(open_source(source), target or info.target))


@functools.cache
def _shared_device(choice: str, without: str, folder: bytes) -> Device:
    return Device(choice, without=without, cache=os.fsdecode(folder))


def _nanoseconds(timeout: float | None) -> int:
    """In the native form, where zero is no timeout."""
    if timeout is None:
        return 0
    if not timeout >= 0:
        raise InputError(f"a timeout must be zero or more seconds, not {timeout}")
    return max(1, math.ceil(min(timeout, 1e9) * 1e9))


class Submission:
    """A run that `Model.submit` has started."""

    def __init__(self, native: _native.Submission, outputs: list[Tensor]) -> None:
        self._native: _native.Submission | None = native
        self._outputs = outputs

    def done(self) -> bool:
        """Whether the run is complete. Does not block, and raises the error of a failed run."""
        return self._completes_within(0)

    def wait(self, timeout: float | None = None) -> list[Tensor]:
        """The outputs, in graph order and still on the device.

        After `timeout` seconds it raises DeadlineError; the run goes on, and may be waited for again.
        """
        end = time.monotonic() + (_nanoseconds(timeout) / 1e9 or math.inf)
        while not self._completes_within(min(_WAIT_SLICE, max(0, end - time.monotonic()))):
            if time.monotonic() >= end:
                raise DeadlineError(f"the run did not end within {timeout} seconds")
        return list(self._outputs)

    def _completes_within(self, seconds: float) -> bool:
        # Letting go of a complete run frees its place among those in flight.
        if (native := self._native) and native.wait(_nanoseconds(seconds)):
            self._native = None
        return self._native is None


class Model:
    """A model on a device, from `load`. Any thread may use it.

    Its methods take inputs in graph order or by name: NumPy arrays, CPU tensors that offer DLPack, or
    Tensors of the same device.
    """

    def __init__(self, device: Device, info: ModelInfo, native: _native.Session) -> None:
        self.device = device
        self.info = info
        self.inputs = info.inputs
        self.outputs = info.outputs
        self._native = native
        self._slots = {tensor.name: slot for slot, tensor in enumerate(info.inputs)}
        self._spares: list[dict[int, Tensor]] = []  # The tensors of finished calls to `run`, by slot.

    def __repr__(self) -> str:
        def listed(tensors: list[TensorInfo]) -> str:
            return ", ".join(f"{t.name!r}: {_arrays.format_type(t.tosa_type, t.shape)}" for t in tensors)

        return f"<tosavk.Model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"

    @property
    def plan(self) -> Plan:
        dispatches, *sizes = self._native.plan()
        return Plan([Dispatch(*fields) for fields in dispatches], *sizes)

    def run(self, /, *arrays: Any, timeout: float | None = None, **by_name: Any) -> list[_arrays.Array]:
        """Runs once and gives the outputs in graph order. Raises DeadlineError after `timeout` seconds.

        A model with INT8 scales takes floats and gives floats. If one of its scaled inputs is given as
        int8, the outputs stay int8 too.
        """
        values = self._arrange(arrays, by_name)
        try:
            tensors = self._spares.pop()
        except IndexError:
            tensors = {}
        outputs = self._submit(values, tensors, timeout).wait(timeout)
        results = [output.numpy() for output in outputs]
        self._spares.append(tensors)
        if any(
            info.quantization and value.dtype == np.int8
            for info, value in zip(self.inputs, values, strict=True)
        ):
            return results
        pairs = zip(self.outputs, results, strict=True)
        return [info.quantization.dequantize(array) if info.quantization else array for info, array in pairs]

    def submit(self, /, *arrays: Any, timeout: float | None = None, **by_name: Any) -> Submission:
        """Starts a run and returns at once. A run that is still going after `timeout` seconds may fail."""
        return self._submit(self._arrange(arrays, by_name), {}, timeout)

    def profile(self, /, *arrays: Any, **by_name: Any) -> list[KernelTime]:
        """Runs once, and gives the time of each dispatch in running order."""
        inputs, outputs = self._bind(self._arrange(arrays, by_name), {})
        times = self._native.profile([t._native for t in inputs], [t._native for t in outputs])
        dispatches = self._native.plan()[0]
        return [KernelTime(*dispatches[index], nanoseconds / 1e3) for index, nanoseconds in times]

    def reset(self) -> None:
        """Gives the model's variables their initial values."""
        self._native.reset()

    def _arrange(self, arrays: Sequence[Any], by_name: dict[str, Any]) -> list[Tensor | _arrays.Array]:
        """The inputs in graph order. Those without a name fill the places that are left."""
        for name in by_name:
            if name not in self._slots:
                raise InputError(f"the model has no input {name!r}; it has {list(self._slots)}")
        unnamed = [name for name in self._slots if name not in by_name]
        if len(arrays) < len(unnamed):
            raise InputError(f"input {unnamed[len(arrays)]!r} is missing")
        if len(arrays) > len(unnamed):
            raise InputError(f"too many inputs: {len(arrays) + len(by_name)} given for {list(self._slots)}")
        given = by_name | dict(zip(unnamed, arrays, strict=True))
        pairs = ((name, given[name]) for name in self._slots)
        return [v if isinstance(v, Tensor) else _arrays.as_array(v, f"input {name!r}") for name, v in pairs]

    def _bind(
        self, values: list[Tensor | _arrays.Array], tensors: dict[int, Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Copies arrays to the device. Takes the tensors that it needs from `tensors`, or adds them."""

        def tensor_for(slot: int, info: TensorInfo) -> Tensor:
            if slot not in tensors:
                tensors[slot] = Tensor(self.device, info.tosa_type, info.shape)
            return tensors[slot]

        def upload(slot: int, info: TensorInfo, array: _arrays.Array) -> Tensor:
            what = f"input {info.name!r}"
            if info.quantization and "float" in array.dtype.name and array.shape == info.shape:
                if np.isnan(array).any():
                    raise InputError(f"{what} holds a NaN, which INT8 cannot stand for")
                array = info.quantization.quantize(array)
            tensor = tensor_for(slot, info)
            tensor._native.write(_arrays.pack(array, info.tosa_type, info.shape, what))
            return tensor

        inputs = [v if isinstance(v, Tensor) else upload(i, self.inputs[i], v) for i, v in enumerate(values)]
        return inputs, [tensor_for(slot, info) for slot, info in enumerate(self.outputs, len(inputs))]

    def _submit(
        self, values: list[Tensor | _arrays.Array], tensors: dict[int, Tensor], timeout: float | None
    ) -> Submission:
        inputs, outputs = self._bind(values, tensors)
        natives = [t._native for t in inputs], [t._native for t in outputs]
        return Submission(self._native.submit(*natives, _nanoseconds(timeout)), outputs)
