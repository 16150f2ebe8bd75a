"""Loading models and running them."""

import functools
import math
import operator
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from . import _arrays, _native
from ._progress import bar
from .device import Device, Tensor, resolve_options
from .errors import DeadlineError, InputError
from .info import (
    Dispatch,
    KernelTime,
    ModelInfo,
    ModelSource,
    ParsedModel,
    Plan,
    Shapes,
    TensorInfo,
    TuneReport,
    open_model,
)

# Python acts on Ctrl-C only between native calls, so a wait is cut into slices of this many seconds.
_WAIT_SLICE = 0.05


def load(
    source: ModelSource,
    device: Device | str | int | None = None,
    *,
    without: str | Iterable[str] | None = None,
    cache: bool | str | os.PathLike[str] = True,
    target: str | None = None,
    dtype: object = None,
    shapes: Shapes | None = None,
    share: "Model | None" = None,
) -> "Model":
    """Loads a .tosa or .onnx file, or its bytes, and compiles it for a device.

    `device` is a Device, or a choice of one. `without` and `cache` go with a choice, as in Device, and
    models that are loaded with the same three share a device. `target`, such as "TOSA-1.0+INT", limits
    what the graph may use.

    For an ONNX model, `dtype` "float16" or "bfloat16" converts its FP32. `shapes` maps the names of inputs
    to shapes, or those of axes to sizes. With sizes left open, each shape is compiled on its first run.

    With `share`, it goes on that model's device, and their variables with the same names are the same.
    """
    if share and device not in (None, share.device):
        raise InputError("models that share variables must be on one Device")
    device = share.device if share else device
    if isinstance(device, Device) and (without is not None or cache is not True):
        raise InputError("`without` and `cache` cannot change an open Device; give them when opening it")
    parse = functools.partial(open_model, target=target, dtype=dtype, keep_types=True)
    parsed = parse(source, shapes=shapes)
    if not isinstance(device, Device):
        device = _shared_device(*resolve_options(device, without, cache))
    native = share._native.load_sharing(parsed._native) if share else device._native.load(parsed._native)
    if isinstance(source, str | os.PathLike):
        reread = _rereader(Path(source), functools.partial(parse, shapes=dict(shapes or {})))
        return Model(device, parsed.info, native, reread)
    return Model(device, parsed.info, native, lambda: parsed)


def _rereader(path: Path, parse: Callable[[Path], ParsedModel]) -> Callable[[], ParsedModel]:
    """Only tuning needs the graph again, which is no reason to keep a copy of the file in memory."""
    path = path.absolute()
    stamp = operator.attrgetter("st_ino", "st_size", "st_mtime_ns")
    loaded = stamp(path.stat())

    def reread() -> ParsedModel:
        if stamp(path.stat()) != loaded:
            raise InputError(f"{path} has changed since it was loaded; load it again to tune it")
        return parse(path)

    return reread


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


class _Program:
    """A model that is compiled for one shape of each input."""

    def __init__(self, native: _native.Session) -> None:
        self.native = native
        self.inputs, self.outputs = native.ports()
        self.shapes = [TensorInfo.of(port).shape for port in self.inputs]
        self.scaled = [TensorInfo.of(port).quantization is not None for port in self.outputs]
        self.spares: list[dict[int, Tensor]] = []  # The tensors of finished calls to `run`, by slot.

    def take_spares(self) -> dict[int, Tensor]:
        try:
            return self.spares.pop()
        except IndexError:
            return {}


class Model:
    """A model on a device, from `load`. Any thread may use it.

    Its methods take inputs in graph order or by name: NumPy arrays, CPU tensors that offer DLPack, or
    Tensors of the same device.
    """

    def __init__(
        self, device: Device, info: ModelInfo, native: _native.Session, recall: Callable[[], ParsedModel]
    ) -> None:
        self.device = device
        self.info = info
        self.inputs = info.inputs
        self.outputs = info.outputs
        self._native = native
        self._recall = recall
        self._ports = dict(zip((tensor.name for tensor in info.inputs), native.ports()[0], strict=True))
        self._is_open = any(not isinstance(size, int) for tensor in info.inputs for size in tensor.shape)
        self._program = None if self._is_open else _Program(native)  # The one last used.

    def __repr__(self) -> str:
        def listed(tensors: list[TensorInfo], ports: list[_native.Port]) -> str:
            return ", ".join(f"{tensor.name!r}: {port}" for tensor, port in zip(tensors, ports, strict=True))

        inputs, outputs = self._native.ports()
        return f"<tosavk.Model ({listed(self.inputs, inputs)}) -> ({listed(self.outputs, outputs)})>"

    @property
    def plan(self) -> Plan:
        """If sizes are open, for the shapes of the last run."""
        if not self._program:
            raise InputError("the model has open sizes, so it has no plan until it has run; or give `shapes`")
        dispatches, *sizes = self._program.native.plan()
        return Plan([Dispatch(*fields) for fields in dispatches], *sizes)

    def run(self, /, *arrays: Any, timeout: float | None = None, **by_name: Any) -> list[_arrays.Array]:
        """Runs once and gives the outputs in graph order. Raises DeadlineError after `timeout` seconds.

        A model with INT8 scales takes floats and gives floats. If one of its scaled inputs is given as
        int8, the outputs stay int8 too.
        """
        values = self._arrange(arrays, by_name)
        program = self._program_for(values)
        tensors = program.take_spares()
        outputs = self._submit(program, values, tensors, timeout).wait(timeout)
        floats = any(program.scaled) and program.native.dequantizes(
            [_arrays.type_name(v.dtype) for v in values]
        )
        results = [
            _arrays.read(t._native, t._port, np.dtype(np.float32) if floats and scaled else t.dtype, t.shape)
            for t, scaled in zip(outputs, program.scaled, strict=True)
        ]
        program.spares.append(tensors)
        return results

    def submit(self, /, *arrays: Any, timeout: float | None = None, **by_name: Any) -> Submission:
        """Starts a run and returns at once. A run that is still going after `timeout` seconds may fail."""
        values = self._arrange(arrays, by_name)
        return self._submit(self._program_for(values), values, {}, timeout)

    def profile(self, /, *arrays: Any, **by_name: Any) -> list[KernelTime]:
        """Runs once, and gives the time of each dispatch in running order."""
        values = self._arrange(arrays, by_name)
        program = self._program_for(values)
        inputs, outputs = self._bind(program, values, {})
        times = program.native.profile([t._native for t in inputs], [t._native for t in outputs])
        dispatches = program.native.plan()[0]
        return [KernelTime(*dispatches[index], nanoseconds / 1e3) for index, nanoseconds in times]

    def tune(self, /, *arrays: Any, seconds: float = 30, **by_name: Any) -> TuneReport:
        """Times other configs of the costly kernels, for at most about `seconds`, and stores the winners.

        This model, and later loads on this device and driver, then use them. It runs on seeded inputs unless
        it is given some, which also fix any open sizes. Variables get their initial values.
        """
        parsed, inputs = self._recall(), list[Tensor]()
        if arrays or by_name:
            values = self._arrange(arrays, by_name)
            inputs, _ = self._bind(self._program_for(values), values, {})
        with bar("tuning") as show:
            found = self.device._native.tune(parsed._native, [t._native for t in inputs], seconds, show)
        report = TuneReport(*found[:5], Path(os.fsdecode(found[5])))
        if self.info.variables:
            native = self._native.load_sharing(parsed._native)  # Other models may share them too.
            native.reset()
        else:
            native = self.device._native.load(parsed._native)
        self._native, self._program = native, None if self._is_open else _Program(native)
        return report

    def reset(self) -> None:
        """Gives the model's variables their initial values."""
        self._native.reset()

    @contextmanager
    def _running(self, *arrays: _arrays.Array) -> Iterator[list[Tensor]]:
        """Runs once, and lends the outputs, for a caller who reads only some."""
        values = self._arrange(arrays, {})
        program = self._program_for(values)
        tensors = program.take_spares()
        yield self._submit(program, values, tensors, None).wait()
        program.spares.append(tensors)

    def _arrange(self, arrays: Sequence[Any], by_name: dict[str, Any]) -> list[Tensor | _arrays.Array]:
        """The inputs in graph order. Those without a name fill the places that are left."""
        for name in by_name:
            if name not in self._ports:
                raise InputError(f"the model has no input {name!r}; it has {list(self._ports)}")
        unnamed = [name for name in self._ports if name not in by_name]
        if len(arrays) < len(unnamed):
            raise InputError(f"input {unnamed[len(arrays)]!r} is missing")
        if len(arrays) > len(unnamed):
            raise InputError(f"too many inputs: {len(arrays) + len(by_name)} given for {list(self._ports)}")
        given = by_name | dict(zip(unnamed, arrays, strict=True))
        values = []
        for name, port in self._ports.items():
            if not isinstance(value := given[name], Tensor):
                value = _arrays.as_array(value, f"input {name!r}")
                _arrays.require_fit(port, value, f"input {name!r}")
            values.append(value)
        return values

    def _program_for(self, values: list[Tensor | _arrays.Array]) -> _Program:
        program = self._program
        if not program or (self._is_open and program.shapes != [value.shape for value in values]):
            program = self._program = _Program(self._native.for_shapes([value.shape for value in values]))
        return program

    def _bind(
        self, program: _Program, values: list[Tensor | _arrays.Array], tensors: dict[int, Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Copies arrays to the device. Takes the tensors that it needs from `tensors`, or adds them."""

        def tensor_for(slot: int, port: _native.Port) -> Tensor:
            if slot not in tensors:
                tensors[slot] = Tensor(self.device, port)
            return tensors[slot]

        def upload(slot: int, array: _arrays.Array) -> Tensor:
            tensor = tensor_for(slot, program.inputs[slot])
            _arrays.write(tensor._native, tensor._port, array, f"input {self.inputs[slot].name!r}")
            return tensor

        inputs = [v if isinstance(v, Tensor) else upload(slot, v) for slot, v in enumerate(values)]
        return inputs, [tensor_for(slot, port) for slot, port in enumerate(program.outputs, len(inputs))]

    def _submit(
        self,
        program: _Program,
        values: list[Tensor | _arrays.Array],
        tensors: dict[int, Tensor],
        timeout: float | None,
    ) -> Submission:
        inputs, outputs = self._bind(program, values, tensors)
        natives = [t._native for t in inputs], [t._native for t in outputs]
        return Submission(program.native.submit(*natives, _nanoseconds(timeout)), outputs)
