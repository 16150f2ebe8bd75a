"""Loading models and running them."""

import asyncio
import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from . import _arrays, _native
from ._progress import bar
from .device import Device, Tensor, resolve_options
from .errors import InputError
from .info import (
    Dispatch,
    KernelTime,
    Limits,
    ModelInfo,
    ModelSource,
    ParsedModel,
    Plan,
    Shapes,
    TensorInfo,
    TuneReport,
    listed_limits,
    open_model,
)
from .submission import Submission, nanoseconds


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
    limits: Limits | None = None,
) -> "Model":
    """Loads a .tosa or .onnx file, or its bytes, and compiles it for a device.

    `device` is a Device, or a choice of one. `without`, `cache` and `limits` go with a choice, as in
    Device, and models that are loaded with the same four share a device. `target`, such as "TOSA-1.0+INT",
    limits what the graph may use.

    For an ONNX model, `dtype` "float16" or "bfloat16" converts its FP32. `shapes` maps the names of inputs
    to shapes, or those of axes to sizes. With sizes left open, each shape is compiled on its first run.

    With `share`, it goes on that model's device, and their variables with the same names are the same.
    """
    if share and device not in (None, share.device):
        raise InputError("models that share variables must be on one Device")
    device = share.device if share else device
    if isinstance(device, Device) and (without is not None or cache is not True or limits):
        raise InputError(
            "`without`, `cache` and `limits` cannot change an open Device; give them when opening it"
        )
    listed = device._limits if isinstance(device, Device) else listed_limits(limits)
    parse = functools.partial(open_model, target=target, dtype=dtype, keep_types=True, limits=dict(listed))
    parsed = parse(source, shapes=shapes)
    if not isinstance(device, Device):
        device = _shared_device(*resolve_options(device, without, cache), listed)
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
def _shared_device(choice: str, without: str, folder: bytes, limits: tuple[tuple[str, int], ...]) -> Device:
    return Device(choice, without=without, cache=os.fsdecode(folder), limits=dict(limits))


# A child cannot use its parent's devices.
os.register_at_fork(after_in_child=_shared_device.cache_clear)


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

    def start(self, inputs: list[Tensor], outputs: list[Tensor], timeout: float | None) -> Submission:
        natives = [t._native for t in inputs], [t._native for t in outputs]
        return Submission(self.native.submit(*natives, nanoseconds(timeout)), outputs)

    def read(self, outputs: list[Tensor], inputs: list[Tensor | _arrays.Array]) -> list[_arrays.Array]:
        """Scaled outputs become floats if the scaled inputs were."""
        floats = any(self.scaled) and self.native.dequantizes([_arrays.type_name(v.dtype) for v in inputs])
        return [
            _arrays.read(t._native, t._port, np.dtype(np.float32) if floats and scaled else t.dtype, t.shape)
            for t, scaled in zip(outputs, self.scaled, strict=True)
        ]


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
        results = program.read(self._submit(program, values, tensors, timeout).wait(timeout), values)
        program.spares.append(tensors)
        return results

    async def run_async(
        self, /, *arrays: Any, timeout: float | None = None, **by_name: Any
    ) -> list[_arrays.Array]:
        """As `run`, but compiles, copies and waits off the event loop. Cancelling it stops the run."""
        values = self._arrange(arrays, by_name)
        async with self.device._async_places():
            program = await asyncio.to_thread(self._program_for, values)
            tensors = program.take_spares()
            bound = await asyncio.to_thread(self._bind, program, values, tensors)
            # On the loop, so that no cancellation can come between the start and the wait.
            outputs = await program.start(*bound, timeout)._wait_async(timeout)
            results = await asyncio.to_thread(program.read, outputs, values)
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
        return [KernelTime(*dispatches[index], time_ns / 1e3) for index, time_ns in times]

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
        return program.start(*self._bind(program, values, tensors), timeout)
