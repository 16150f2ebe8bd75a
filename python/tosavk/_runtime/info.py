"""Descriptions of models and of how they run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import index
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .. import _native
from ..errors import InputError
from . import arrays
from .scales import Quantization, Scales

ModelSource: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | ParsedModel"
Shapes: TypeAlias = Mapping[str, int | Sequence[int]]
Limits: TypeAlias = Mapping[str, int]

_FLOATS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


@dataclass(frozen=True)
class TensorInfo:
    name: str
    tosa_type: str  # What the device holds: "fp32", "int8", and so on.
    # A dynamic size of an ONNX model is its name, or None. If even the rank is unknown, the shape is (...,).
    shape: tuple[Any, ...]
    quantization: Quantization | None = None  # For an INT8 tensor of a model from `export`.
    _own_type: str | None = field(default=None, repr=False)  # One that TOSA lacks, such as "int64".

    @classmethod
    def of(cls, port: _native.Port) -> "TensorInfo":
        fields = port.describe()
        return cls(
            name=fields["name"],
            tosa_type=fields["device_type"],
            shape=(...,) if fields["shape"] is None else tuple(fields["shape"]),
            quantization=Quantization(*fields["scale"]) if fields["scale"] else None,
            _own_type=None if fields["host_type"] == fields["device_type"] else fields["host_type"],
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the caller's array."""
        return arrays.NUMPY_TYPES[self._own_type or self.tosa_type]


@dataclass(frozen=True)
class ModelInfo:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    # Of the TOSA graph, and so empty while sizes are dynamic.
    operators: dict[str, int]  # How many there are of each.
    target: str  # The least one under which the graph is valid.
    variables: list[TensorInfo] = field(default_factory=list)  # State that lasts across runs.
    # Of an ONNX model: the inputs that have a default value, and its metadata_props.
    optional_inputs: list[TensorInfo] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Dispatch:
    kernel: int  # Dispatches with the same number share a pipeline.
    family: str
    matrix_units: bool
    label: str  # The operators that it runs.


@dataclass(frozen=True)
class Dimension:
    """A dynamic size of one input, and the values that a plan takes for it."""

    symbol: str  # "s0", as guards call it.
    name: str  # Such as 'input_ids[1] "sequence"'.
    least: int
    most: int
    equals: str  # A number or an expression of other dimensions, if the plan needs it to be that. Else empty.
    cause: str  # What needs that.


@dataclass(frozen=True)
class Guard:
    """A further condition on the shapes that a plan serves."""

    condition: str
    cause: str  # The node or the stage that needs it.


@dataclass(frozen=True)
class Plan:
    """How a model runs on its device. The figures may change with any release."""

    dispatches: list[Dispatch]
    arena_bytes: int
    peak_live_bytes: int
    constant_bytes: int
    kernels_compiled: int
    kernels_from_cache: int
    shared_bytes: int = 0  # Of `constant_bytes`: what other models on the device had already.
    uploaded_bytes: int = 0  # The constants that loading copied to the device.
    # The class of shapes that it serves. Empty for a plan of fixed sizes.
    dimensions: list[Dimension] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    fallbacks: list[str] = field(default_factory=list)  # Each faster way that was given up, and why.


@dataclass(frozen=True)
class CompileCounts:
    """What a model has done since it was loaded or tuned, to serve the shapes that it was given."""

    classes: int  # Compilations for a class of shapes.
    fixed_shapes: int  # Compilations for one shape: a fixed model's, or one that no class took.
    evaluations: int  # Shapes that were served by a class that was compiled already.
    kernels_compiled: int
    kernels_from_cache: int


@dataclass(frozen=True)
class KernelTime(Dispatch):
    """One dispatch, with its time on the device's own clock."""

    gpu_us: float


@dataclass(frozen=True)
class TuneReport:
    candidates: int  # That were timed.
    rejected: int  # Candidates that were dropped because a run with them gave other results.
    improved: int  # Kernels whose choice was stored.
    before_us: float  # The median run.
    after_us: float  # The same as before if nothing was improved.
    store: Path  # The file that holds this device's choices, once there are any.


class ParsedModel:
    """A model that has been read and checked, from `open_model`."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        inputs, outputs = ([TensorInfo.of(port) for port in side] for side in native.ports())
        graph = native.describe()
        self.info = ModelInfo(
            inputs=inputs,
            outputs=outputs,
            operators=graph["operators"],
            target=graph["target"],
            variables=[TensorInfo.of(port) for port in graph["variables"]],
            optional_inputs=[TensorInfo.of(port) for port in native.optional_inputs()],
            metadata=native.metadata(),
        )

    def with_scales(self, inputs: Scales, outputs: Scales) -> "ParsedModel":
        sides = ([(q.scale, q.zero_point) if q else None for q in side] for side in (inputs, outputs))
        return ParsedModel(_native.with_scales(self._native, *sides))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the graph to `path`, and beside it any weights and scales."""
        _native.save(self._native, os.fsencode(path))


def open_model(
    source: ModelSource,
    *,
    target: str | None = None,
    dtype: object = None,
    shapes: Shapes | None = None,
    keep_types: bool = False,
    split: bool = False,
    weights: str | None = None,
    state: Sequence[tuple[str, str]] = (),
    limits: Limits | None = None,
    seed: int | None = None,
    overrides: Sequence[str] = (),
    only_loads: bool = False,
) -> ParsedModel:
    """The inputs and outputs of an ONNX model have the types of its TOSA file, unless `keep_types`.

    Without `split`, only a model that is too large for one file is split. `state` has the pairs of an ONNX
    model's inputs and outputs that are variables, and `overrides` the optional inputs that runs will give.
    With `only_loads` its external data stays in its file, and it must not be saved.
    """
    if isinstance(source, ParsedModel):
        return source
    # NumPy's and PyTorch's types are taken by their names.
    name = str(getattr(dtype, "__name__", "float32" if dtype is None else dtype)).removeprefix("torch.")
    if name not in _FLOATS:
        raise InputError(f"dtype must be one of {', '.join(_FLOATS)}, not {dtype!r}")
    try:
        sizes = [(key, [*map(index, np.atleast_1d(shape))]) for key, shape in (shapes or {}).items()]
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"shapes must map names to sizes, as {{'ids': (1, 128)}} does, not {shapes!r}"
        ) from None
    if isinstance(source, str | os.PathLike):
        path, data = os.fsencode(source), None
    else:
        path, data = b"", np.frombuffer(source, np.uint8)
    require_weights(weights)
    if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**64):
        raise InputError(f"seed must be an integer from 0 to 2**64 - 1, not {seed!r}")
    native = _native.Model.open(
        path=path,
        data=data,
        target=target,
        dtype=_FLOATS[name],
        keep_types=keep_types,
        shapes=sizes,
        split=bool(split),
        weights=weights or "",
        state=state,
        limits=listed_limits(limits),
        seed=seed,
        overrides=overrides,
        only_loads=only_loads,
    )
    return ParsedModel(native)


def listed_limits(limits: Limits | None) -> tuple[tuple[str, int], ...]:
    wrong = InputError(
        f"limits must map names to positive integers, as {{'max_work': 2**50}} does, not {limits!r}"
    )
    try:
        pairs = sorted((str(name), index(value)) for name, value in (limits or {}).items())
    except (AttributeError, TypeError):
        raise wrong from None
    if not all(0 < value < 2**64 for _, value in pairs):
        raise wrong
    return tuple(pairs)


def require_weights(weights: str | None) -> None:
    if weights not in (None, "int8", "int4"):
        raise InputError(f'weights must be "int8", "int4" or None, not {weights!r}')


def inspect(
    source: ModelSource,
    *,
    target: str | None = None,
    dtype: object = None,
    shapes: Shapes | None = None,
    limits: Limits | None = None,
) -> ModelInfo:
    """Checks and describes a .tosa or .onnx file, or its bytes. Needs no device. The options are `load`'s."""
    return open_model(source, target=target, dtype=dtype, shapes=shapes, keep_types=True, limits=limits).info
