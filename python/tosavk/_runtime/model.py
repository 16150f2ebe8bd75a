"""Loading models and running them."""

import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import _native, _system
from .._progress import bar
from ..errors import InputError
from .arrays import NUMPY_TYPES, Array, NativeArray, read, results, to_native
from .device import Device, Tensor, resolve_options
from .info import (
    CompileCounts,
    Dimension,
    Dispatch,
    Guard,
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
from .submission import Submission, in_thread, nanoseconds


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
    seed: int | None = None,
) -> "Model":
    """Loads a .tosa or .onnx file, or its bytes, and compiles it for a device.

    `device` is a Device, or a choice of one. `without`, `cache` and `limits` go with a choice, as in
    Device, and models that are loaded with the same four share a device. `target`, such as "TOSA-1.0+INT",
    limits what the graph may use.

    For an ONNX model, `dtype` "float16" or "bfloat16" converts its FP32. `shapes` maps the names of inputs
    to shapes, or those of axes to sizes. With sizes left open, a class of shapes is compiled when the first
    of them is run. Random operators draw new numbers in each run; with a `seed`, each load draws the same
    series of them.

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
    parse = functools.partial(
        open_model, target=target, dtype=dtype, keep_types=True, limits=dict(listed), seed=seed
    )
    parsed = parse(source, shapes=shapes)
    if not isinstance(device, Device):
        device = _shared_device(*resolve_options(device, without, cache), listed)
    native = share._native.load_sharing(parsed._native) if share else device._native.load(parsed._native)
    parse = functools.partial(parse, shapes=dict(shapes or {}))
    if isinstance(source, str | os.PathLike):
        return Model(device, parsed.info, native, _rereader(_system.unlimited(source), parse))
    if parsed.info.optional_inputs and not isinstance(source, ParsedModel):
        return Model(device, parsed.info, native, functools.partial(parse, bytes(source)))
    return Model(device, parsed.info, native, lambda **_: parsed)


def _rereader(path: Path, parse: Callable[..., ParsedModel]) -> Callable[..., ParsedModel]:
    """Only tuning and optional inputs need the graph again, which is no reason to keep the file in memory."""
    path = path.absolute()
    stamp = operator.attrgetter("st_ino", "st_size", "st_mtime_ns")
    loaded = stamp(path.stat())

    def reread(**options: Any) -> ParsedModel:
        if stamp(path.stat()) != loaded:
            raise InputError(f"{path} has changed since it was loaded; load it again")
        return parse(path, **options)

    return reread


@functools.cache
def _shared_device(choice: str, without: str, folder: bytes, limits: tuple[tuple[str, int], ...]) -> Device:
    return Device(choice, without=without, cache=os.fsdecode(folder), limits=dict(limits))


# A child cannot use its parent's devices.
_system.after_fork(_shared_device.cache_clear)


def _native_input(value: Any, what: str) -> NativeArray | _native.Tensor:
    return value._native if isinstance(value, Tensor) else to_native(value, what)


def _native_inputs(
    arrays: Sequence[Any], by_name: dict[str, Any]
) -> list[tuple[str, NativeArray | _native.Tensor]]:
    """Each with its name, which is empty if it goes by its order."""
    try:
        inputs = [("", _native_input(value, f"argument {place}")) for place, value in enumerate(arrays, 1)]
    except InputError:
        if any(isinstance(value, Mapping) for value in arrays):
            raise InputError("inputs are arrays, not a dict; give those of a dict as run(**inputs)") from None
        raise
    for name, value in by_name.items():
        inputs.append((name, _native_input(value, f"input {name!r}")))
    return inputs


def _shape(value: NativeArray | _native.Tensor) -> tuple[int, ...]:
    return TensorInfo.of(value.port()).shape if isinstance(value, _native.Tensor) else tuple(value[1])


class Outputs:
    """Those of a complete run, which are copied to the host only if they are asked for."""

    def __init__(self, run: _native.Submission) -> None:
        self._run = run

    def first(self) -> Array:
        dtype, shape = self._run.result_types()[0]
        return read(functools.partial(self._run.read, 0), NUMPY_TYPES[dtype], shape)

    def all(self) -> list[Array]:
        """In one transfer."""
        return results(self._run)


class Model:
    """A model on a device, from `load`. Any thread may use it.

    Its methods take inputs in graph order or by name: NumPy arrays, CPU tensors that offer DLPack, or
    Tensors of the same device. Those of `info.optional_inputs` may be given by name, and each new set of
    them compiles the model once more.
    """

    def __init__(
        self, device: Device, info: ModelInfo, native: _native.Session, recall: Callable[..., ParsedModel]
    ) -> None:
        self.device = device
        self.info = info
        self.inputs = info.inputs
        self.outputs = info.outputs
        self._native = native
        self._recall = recall
        self._optional = frozenset(each.name for each in info.optional_inputs)
        self._overridden: dict[frozenset[str], _native.Session] = {}
        self._require_shapes: Callable[[list[tuple[int, ...]]], None] | None = None  # Set by `compile`.

    def _session(self, by_name: dict[str, Any]) -> _native.Session:
        if not (names := self._optional.intersection(by_name)):
            return self._native
        if names not in self._overridden:
            self._overridden[names] = self.device._native.load(self._recall(overrides=sorted(names))._native)
        return self._overridden[names]

    def _inputs(
        self, arrays: Sequence[Any], by_name: dict[str, Any]
    ) -> list[tuple[str, NativeArray | _native.Tensor]]:
        inputs = _native_inputs(arrays, by_name)
        if self._require_shapes:
            unnamed = [info.name for info in self.inputs if info.name not in by_name]
            # Inputs that are missing or unknown are left for the run to report.
            if len(unnamed) == len(arrays):
                given = dict(zip([*unnamed, *by_name], (value for _, value in inputs), strict=True))
                self._require_shapes([_shape(given[info.name]) for info in self.inputs])
        return inputs

    def __repr__(self) -> str:
        def listed(tensors: list[TensorInfo], ports: list[_native.Port]) -> str:
            return ", ".join(f"{tensor.name!r}: {port}" for tensor, port in zip(tensors, ports, strict=True))

        inputs, outputs = self._native.ports()
        return f"<tosavk.Model ({listed(self.inputs, inputs)}) -> ({listed(self.outputs, outputs)})>"

    @property
    def plan(self) -> Plan:
        """If sizes are dynamic, for the shapes of the last run."""
        if not (plan := self._native.plan()):
            raise InputError(
                "the model has dynamic dimensions, so it has no plan until it has run or is given `shapes`"
            )
        fields: dict[str, Any] = {
            **plan,
            "dispatches": [Dispatch(**each) for each in plan["dispatches"]],
            "dimensions": [Dimension(**each) for each in plan["dimensions"]],
            "guards": [Guard(**each) for each in plan["guards"]],
        }
        return Plan(**fields)

    @property
    def compile_counts(self) -> CompileCounts:
        return CompileCounts(**self._native.compile_counts())

    def run(self, /, *arrays: Any, timeout: float | None = None, **by_name: Any) -> list[Array]:
        """Runs once and gives the outputs in graph order. Raises DeadlineError after `timeout` seconds.

        A model with INT8 scales takes floats and gives floats. If one of its scaled inputs is given as
        int8, the outputs stay int8 too.
        """
        return results(self._session(by_name).execute(self._inputs(arrays, by_name), nanoseconds(timeout)))

    async def run_async(self, /, *arrays: Any, timeout: float | None = None, **by_name: Any) -> list[Array]:
        """As `run`, but compiles, copies and waits off the event loop. Cancelling it stops the run."""

        def run(limit: int, is_cancelled: Callable[[], bool]) -> list[Array]:
            return results(self._session(by_name).execute(self._inputs(arrays, by_name), limit, is_cancelled))

        return await in_thread(self.device._executor(), run, timeout)

    def submit(self, /, *arrays: Any, timeout: float | None = None, **by_name: Any) -> Submission:
        """Starts a run, and returns at once unless the device is at its limit of runs in flight.

        If shapes depend on data, it waits for all stages but the last. A run that is still going after
        `timeout` seconds may fail.
        """
        return Submission(
            self.device, self._session(by_name).start(self._inputs(arrays, by_name), nanoseconds(timeout))
        )

    def profile(self, /, *arrays: Any, **by_name: Any) -> list[KernelTime]:
        """Runs once, and gives the time of each dispatch in running order."""
        plan, times = self._session(by_name).profile(self._inputs(arrays, by_name))
        return [KernelTime(**plan["dispatches"][index], gpu_us=time_ns / 1e3) for index, time_ns in times]

    def tune(self, /, *arrays: Any, seconds: float = 30, **by_name: Any) -> TuneReport:
        """Times other configs of the costly kernels, for at most about `seconds`, and stores the winners.

        This model, and later loads on this device and driver, then use them. It runs on seeded inputs unless
        it is given some. With dynamic sizes, it tunes their shape class. Variables keep their values.
        """
        model = self._recall()._native
        with bar("tuning") as show:
            found = self._native.tune(model, self._inputs(arrays, by_name), seconds, show)
        load = self._native.load_sharing if self.info.variables else self.device._native.load
        self._native = load(model)
        fields: dict[str, Any] = {**found, "store": Path(os.fsdecode(found["store"]))}
        return TuneReport(**fields)

    def reset(self) -> None:
        """Gives the model's variables their initial values."""
        self._native.reset()

    @contextmanager
    def _running(self, *arrays: Array) -> Iterator[Outputs]:
        """Runs once, and lends the outputs, for a caller who reads only some."""
        yield Outputs(self._native.execute(self._inputs(arrays, {}), 0))
